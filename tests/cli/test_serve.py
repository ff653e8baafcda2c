"""What commands that start things say when those do not start."""

import sys
from urllib.parse import urlsplit

import pytest

from tests.support.harness import STORE
from tests.support.processes import cutonce, run


async def test_a_port_that_is_taken_is_one_line(store, write_policy):
    done = await cutonce("serve", "-c", write_policy(STORE), "--listen", urlsplit(store.url).netloc)
    [line] = done.stderr.splitlines()
    assert (done.returncode, "Choose another address" in line) == (1, True)


async def test_check_says_once_that_a_backend_is_down(write_policy):
    done = await cutonce("check", "-c", write_policy("{version: 1, backends: {s: {command: no-such-program}}}"))
    assert (done.returncode, done.stderr.count("is down")) == (1, 1)


@pytest.mark.parametrize(
    ("args", "first_line"),
    [
        (["wrap", "--pack", "filesytem", "--", "cat"], "`filesytem` is neither a pack nor a file. Did you mean"),
        (["wrap", "--", "no-such-program"], "There is no program 'no-such-program'."),
        (["undo", "abc"], "There is no ledger at"),
        (["log", "--status", "aplied"], "There is no status `aplied`. Did you mean `applied`?"),
    ],
)
async def test_a_slip_on_the_command_line_is_named(args, first_line):
    assert (await cutonce(*args)).stderr.startswith(first_line)


async def test_the_demo_backend_names_a_bad_address(store):
    for address in ("nonsense", urlsplit(store.url).netloc):
        done = await run(sys.executable, "-m", "cutonce.demo.backend", address)
        assert done.stderr.splitlines()[-1].startswith("Error: ")
