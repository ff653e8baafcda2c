"""What commands that start things say when those do not start."""

from urllib.parse import urlsplit

from tests.support.harness import STORE
from tests.support.processes import cutonce


async def test_a_port_that_is_taken_is_one_line(store, write_policy):
    done = await cutonce("serve", "-c", write_policy(STORE), "--listen", urlsplit(store.url).netloc)
    [line] = done.stderr.splitlines()
    assert (done.returncode, "Choose another with --listen" in line) == (1, True)


async def test_check_says_once_that_a_backend_is_down(write_policy):
    done = await cutonce("check", "-c", write_policy("{version: 1, backends: {s: {command: no-such-program}}}"))
    assert (done.returncode, done.stderr.count("is down")) == (1, 1)
