"""The rating of a shell command."""

import functools
from dataclasses import dataclass
from pathlib import Path

from cutonce.shell.files import Files
from cutonce.shell.findings import UNKNOWN, Findings, Project, Push, Risk, Unreadable
from cutonce.shell.programs import Programs, built_in
from cutonce.shell.script import Walker


@dataclass(frozen=True)
class Rating:
    risk: Risk
    reason: str
    """One sentence. It quotes the command, so it is the agent's text."""
    paths: tuple[Path, ...]
    """The absolute paths that the command is known to write or delete. A program may write others."""
    runs_cutonce: str | None
    """The first of Cutonce's own commands that it runs and an agent may not, such as `approve`."""
    shape: tuple[str, ...]
    """The program, subcommand and flags of each destructive part. Empty if a part cannot be read."""
    lost: tuple[Path, ...]
    """Those of `paths` whose loss no checkpoint takes back."""
    pushes: tuple[Push, ...]
    takes_ignored: bool
    """It may delete or replace files that git now ignores, and that it does not name."""
    folders: tuple[str, ...]
    """Where on this machine it runs a program that does more than read."""


def rate(command: str, cwd: Path | None, project: Project | None, programs: Programs | None = None) -> Rating:
    """Without a project there is no checkpoint, so every deletion or overwrite is destructive, and no file is read."""
    findings = Findings()
    shell = Walker(
        findings, Files(findings, project), programs or built_in(), (str(cwd.absolute()) if cwd else UNKNOWN,)
    )
    try:
        shell.run(command)
    except Unreadable as error:
        findings.add_unreadable(str(error))
    except RecursionError:
        findings.add_unreadable("it is nested too deeply")
    return Rating(
        findings.risk,
        findings.reason,
        tuple(map(Path, findings.paths)),
        findings.runs_cutonce,
        tuple(findings.shapes) if findings.readable else (),
        tuple(map(Path, findings.lost)),
        tuple(findings.pushes),
        findings.takes_ignored,
        tuple(sorted(findings.folders)),
    )


@functools.lru_cache(maxsize=16)  # Several rules ask about the same command.
def risk(command: str) -> str:
    """The risk of a command that runs in an unknown place."""
    return rate(command, None, None).risk
