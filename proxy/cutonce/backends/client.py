"""The backend `client`. The client runs its tools itself, so to send it a write is to take a checkpoint for it."""

import asyncio
import functools
import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from cutonce.backends.rating import Rater, Rating
from cutonce.calls.answers import of_value
from cutonce.checkpoints.changeset import Change
from cutonce.checkpoints.project import Project
from cutonce.checkpoints.store import Store
from cutonce.errors import UserError
from cutonce.files.paths import printable
from cutonce.files.places import checkpoints_folder
from cutonce.policy.client import AGENT_TOOLS, OWN_TOOLS
from cutonce.policy.fields import Risk
from cutonce.policy.model import CLIENT
from cutonce.shell.losses import would_lose
from cutonce.shell.programs import Programs
from cutonce.shell.rating import rate
from cutonce.values.text import first_few
from cutonce_adapters.base import Backend, Json, NotSent, Peer, Relay, Unanswered
from cutonce_adapters.hooks.clients import CLIENTS
from cutonce_adapters.wire import whole_characters

_MOST_NAMED = 5


class ClientBackend(Backend):
    def __init__(self, programs: Programs) -> None:
        super().__init__(CLIENT)
        self.tools, self.problem = [*AGENT_TOOLS, *OWN_TOOLS], None
        self.store = Store(checkpoints_folder())
        self.raters: dict[str, Rater] = {
            "shell": functools.partial(_rate_command, programs=programs),
            "read": lambda args: Rating(Risk.READ, "It only reads.", kinds=[f"`{args['path']}`"]),
            "write": _rate_files,
            "edit": _rate_files,
            "other": lambda args: Rating(Risk.REVERSIBLE, "The tool is not known.", kinds=[f"`{args['name']}`"]),
        }
        self.settled.set()

    def start(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def read(self, tool: str, args: Json, peer: Peer | None, relay: Relay) -> Json:
        return of_value({}) if tool in self.raters else await self.call(tool, args, peer, relay)

    async def call(self, tool: str, args: Json, peer: Peer | None, relay: Relay) -> Json:
        own = {"conflicts": self._conflicts, "prepare": self._prepare, "revert": self._revert}
        try:
            return of_value(await asyncio.to_thread(own.get(tool) or functools.partial(self._open, tool), args))
        except UserError as error:
            raise (Unanswered(str(error).rstrip(".")) if tool == "revert" else NotSent(str(error))) from None

    def _open(self, tool: str, args: Json) -> Json:
        """The checkpoint before a call, and what is needed to take the one after it."""
        rating, project = self.raters[tool](args), project_of(args)
        paths = list(rating.paths or ())
        if rating.risk is Risk.DESTRUCTIVE:
            leaves = rating.reason
        else:
            outside = [each for each in paths if not project.contains(each)]
            # What such a call takes away out there is scratch, and nothing need stay in its place.
            paths = [each for each in paths if Path(each).is_relative_to(project.root) or project.contains(each)]
            leaves = f"It wrote outside the project: {_some(outside)}." if outside else ""
        before = self.store.take(project, paths, ignored=rating.takes_ignored)
        if tool == "shell" and (unseen := [*rating.away, *self.store.unseen(before)]):
            leaves += f" No checkpoint looks into {_some(unseen)}, so a change there that it does not name is not seen."
        opening = {"project": args["project"], "before": before, "paths": list(map(whole_characters, paths))}
        return opening | {"leaves": leaves.strip(), "only": tool in ("write", "edit"), "ignored": rating.takes_ignored}

    def _conflicts(self, args: Json) -> Json:
        conflicts, _ = self.store.conflicts(project_of(args), args["spans"], force=args.get("force", False))
        return {"conflicts": conflicts, "reason": _reason(conflicts)}

    def _prepare(self, args: Json) -> Json:
        return {"before": self.store.prepare(project_of(args), args["spans"])}

    def _revert(self, args: Json) -> Json:
        skips, force = args.get("skipChanged", False), args.get("force", False)
        done = self.store.revert(project_of(args), args["spans"], skips, before=args.get("before"), force=force)
        if done["span"] is None:
            raise NotSent(_reason(done["conflicts"]))
        return {"project": args["project"], **done, "changes": self.store.states(done["span"], args["project"])}


def project_of(args: Json) -> Project:
    return Project.rooted(Path(args["project"]))


def _rate_command(args: Json, programs: Programs | None = None) -> Rating:
    project = project_of(args)
    found = rate(args["command"], Path(args["cwd"]), project, programs)
    if found.runs_cutonce:
        reason = f"`cutonce {found.runs_cutonce}` is for a person to run, not an agent. Ask the user."
        return Rating(Risk.DESTRUCTIVE, reason, forbidden=True)
    # Such a path says where a program works, as in `ruff format .` or `cp a ~`.
    workplaces = (project.root, Path(os.path.realpath(Path.home())))
    paths = [str(each) for each in found.paths if each not in workplaces or each in found.lost]
    shapes = (found.shape if all(found.shape) else ()) or [args["command"]]
    kinds = [f"`{each}` (run from {args['project']}, on paths in or outside it)" for each in shapes]
    losses = would_lose(found) if found.risk == "destructive" else {}
    away = [each for each in found.folders if os.path.isdir(each) and not project.watches(each)]
    return Rating(Risk(found.risk), found.reason, paths, losses, kinds, takes_ignored=found.takes_ignored, away=away)


def _rate_files(args: Json) -> Rating:
    """A change to files is rated as the command that would make it."""
    paths, deletes = args.get("paths") or [args["path"]], args.get("deletes", ())
    notes = [os.path.realpath(each) for client in CLIENTS.values() for each in client.notes()]
    work = [each for each in paths if not any(fnmatchcase(os.path.realpath(each), f"{note}/*") for note in notes)]
    command = "\n".join(f"{'rm' if each in deletes else _writer(each)} {shlex.quote(each)}" for each in work)
    rating = _rate_command({**args, "command": command}) if work else Rating(Risk.REVERSIBLE, "It is the agent's note.")
    return replace(rating, risk=max(rating.risk, Risk.REVERSIBLE), paths=paths, kinds=[f"`{each}`" for each in paths])


def _writer(path: str) -> str:
    """Unlike a shell, a file tool makes the folder that a new file is in."""
    return "echo text >" if os.path.lexists(os.path.dirname(path)) else "echo text >>"


def _reason(conflicts: Sequence[Change]) -> str:
    if not conflicts:
        return ""
    names = _some([each["name"] for each in conflicts])
    return f"It would overwrite later changes to {names}. Take those back first."


def _some(names: Sequence[str]) -> str:
    return ", ".join(first_few([f"`{printable(each)}`" for each in names], _MOST_NAMED))
