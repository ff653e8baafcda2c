import asyncio

import pytest
from click.testing import CliRunner

from cutonce.cli import main


@pytest.fixture
def command():
    """Runs `cutonce` in a thread of this process, which leaves the loop free to serve the fakes."""

    async def command(*args):
        return await asyncio.to_thread(CliRunner().invoke, main, list(map(str, args)), catch_exceptions=False)

    return command
