"""A call that a client ran itself, in the journal.

Its run is applied once the checkpoint before it is taken, and its one step is completed when the client reports the
call's end. A step that changed the project then has those two checkpoints as its undo. `leaves` says what that
does not take back, or that the end was never reported. A step with neither changed nothing.
"""

import asyncio
import re
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, cast

from cutonce.calls.answers import Answer, Result
from cutonce.calls.changes import masked
from cutonce.checkpoints.project import Project
from cutonce.checkpoints.store import Store
from cutonce.engine.runtime import Runtime
from cutonce.engine.undoing.stored import Checkpoints, calls_of
from cutonce.files.paths import printable
from cutonce.policy.model import CLIENT
from cutonce.values.masking import Mask
from cutonce_adapters.base import Json

if TYPE_CHECKING:
    from cutonce.backends.client import ClientBackend

NEVER_ENDED = "The client has not reported this call's end."
GOES_ON = "It went on in the background."
PROBABLY = "These are probably the agent's, and only `rewind --all` takes them back"
_PUSH = re.compile(r"\bgit(\s+-\S+(\s+[^-\s]\S*)?)*\s+push\b")
_MOST_NAMES = 20


async def open_span(runtime: Runtime, key: str, applied: Answer, command: str = "") -> None:
    """`key` is what the call's closing event will be known by."""
    opening = Result(applied.result).data
    if _PUSH.search(command):
        opening = opening | {"leaves": f"{opening['leaves']} What it pushed stays on the remote.".strip()}
    leaves = Mask(runtime.file.credentials)(f"{opening['leaves']} {NEVER_ENDED}".strip())
    await runtime.ledger.open_calls.add(key, str(applied.plan_id), opening, leaves)


async def close_span(runtime: Runtime, key: str, *, goes_on: bool = False) -> None:
    """Takes the checkpoint after a call, and gives its step an undo. It does nothing unless the call is open."""
    if (call := await runtime.ledger.open_calls.get(key)) is None:
        return
    store, opening, mask = store_of(runtime), call.opening, Mask(runtime.file.credentials)
    after = await asyncio.to_thread(take_after, store, opening)
    span = [opening["before"], after]
    changes = await asyncio.to_thread(store.changes, [span]) if span[0] != after else []
    held = list(dict.fromkeys(each["name"] for each in changes if not each["problem"]))
    unheld = [f"`{each['name']}` was {each['action']}, and {each['problem']}." for each in changes if each["problem"]]
    recorded = Checkpoints(project=opening["project"], checkpoints=span, ended=runtime.ledger.clock())
    undo = dict(recorded) | authored(opening) if held else None
    states = await asyncio.to_thread(store.states, span, opening["project"]) if held else None
    await runtime.ledger.open_calls.close(
        call,
        changes=masked(states, mask),
        undo=undo,
        undo_calls=mask(await calls_of(undo, runtime.catalog)) or None,
        leaves=mask(" ".join([opening["leaves"], *unheld[:_MOST_NAMES], GOES_ON * goes_on]).strip()) or None,
        subject=mask(held),
        goes_on=goes_on,
    )


def take_after(store: Store, opening: Json) -> str:
    options = {name: opening[name] for name in ("before", "only", "ignored")}
    return store.take(Project.rooted(Path(opening["project"])), opening["paths"], **options)


def authored(opening: Json) -> Json:
    """The part of a call's undo that says which files the call named."""
    names = Project.rooted(Path(opening["project"])).names(opening["paths"])
    return {"named": sorted(printable(each.removeprefix("./")) for each in names)}


async def prune_checkpoints(runtime: Runtime) -> None:
    await asyncio.to_thread(store_of(runtime).prune, timedelta(seconds=runtime.catalog.policy.audit.retention))


def store_of(runtime: Runtime) -> Store:
    return cast("ClientBackend", runtime.handles[CLIENT].backend).store
