"""A forked command must be indistinguishable from the executable, or every test of a command proves less."""

import os
import subprocess

import psutil
import pytest

from tests.support.harness import ADS
from tests.support.processes import CUTONCE, cutonce, eventually, run


@pytest.mark.parametrize("args", [["check"], ["pending", "--json"], ["undo", "né"], ["rewind"], ["--bogus"]], ids=str)
async def test_a_fork_answers_as_the_executable_does(ads, guard, args):
    proxy = await guard(ADS)
    options = {"cwd": proxy.path.parent, "env": os.environ | {"CUTONCE_POLICY": proxy.path.name}}
    forked, real = await cutonce(*args, **options), await run(CUTONCE, *args, **options)
    assert (forked.returncode, forked.stdout, forked.stderr) == (real.returncode, real.stdout, real.stderr)


async def test_a_fork_ends_when_the_test_gives_up_on_it(ads, guard):
    await guard(ADS)
    await cutonce("--version")
    servers = [each for each in psutil.Process().children() if "fork_server" in " ".join(each.cmdline())]
    with pytest.raises(subprocess.TimeoutExpired):
        await cutonce("pending", "--watch", timeout=1)
    assert servers and await eventually(lambda: not any(each.children() for each in servers))
