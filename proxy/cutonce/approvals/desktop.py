"""`approvals.desktop`: shows a notice with the system's own program."""

import asyncio
import contextlib
import sys
from asyncio.subprocess import DEVNULL

from cutonce.approvals.notice import Notice, sentence
from cutonce_adapters.base import Failure

_APPLESCRIPT = 'on run argv\ndisplay notification (item 1 of argv) with title "Cutonce"\nend run'


async def show(notice: Notice) -> None:
    program, *args = _command(notice)
    try:
        # The proxy's own standard streams may be carrying MCP.
        process = await asyncio.create_subprocess_exec(program, *args, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
    except OSError as error:
        raise Failure(f"cannot run `{program}`: {error.strerror}") from None
    try:
        if code := await process.wait():
            raise Failure(f"`{program}` exited with {code}. Is there a desktop session?")
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()


def _command(notice: Notice) -> list[str]:
    """The text is an argument of its own, and never part of a script."""
    if sys.platform == "darwin":
        return ["osascript", "-e", _APPLESCRIPT, sentence(notice.kind, notice.details)]
    # It reads a backslash as the start of an escape, which could spell a `<`.
    return ["notify-send", "--app-name=Cutonce", "--", "Cutonce", notice.markup.replace("\\", "\\\\")]
