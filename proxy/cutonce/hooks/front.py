"""Makes an event a call to the backend `client`, and its answer a refusal or nothing."""

import asyncio
import os
import shlex
import time
import weakref
from typing import NamedTuple

from cachetools import LRUCache

from cutonce.calls.answers import Answer, Status
from cutonce.calls.caller import Caller
from cutonce.catalog.controls import TOKEN
from cutonce.checkpoints.project import Project
from cutonce.engine.reporting.offers import console_link
from cutonce.engine.undoing.spans import close_span, open_span
from cutonce.files.paths import holds_home
from cutonce.hooks.command import CHECK
from cutonce.policy.model import CLIENT
from cutonce.proxy.executor import Executor
from cutonce.proxy.sessions import hook_caller
from cutonce.shell.syntax import has_background_job
from cutonce.values.digests import digest
from cutonce.values.text import counted
from cutonce_adapters.base import Json
from cutonce_adapters.hooks.events import Call, Event

_DUPLICATE_WITHIN = 10.0
"""After this, a repeat of a call that has not ended is a new call, as the user may have declined the first."""
_REMEMBERED = 1000
_HELD = (Status.NEEDS_APPROVAL, Status.NEEDS_CONFIRMATION, Status.STALE)


class Origin(NamedTuple):
    """What the hook's command knows, and the event does not say."""

    client: str
    pid: int
    folder: str
    """Where the client was started, if it says."""


class _Verdict(NamedTuple):
    call_id: str | None
    at: float
    refusal: str | None
    writes: bool

    def covers(self, event: Event, arrived: float) -> bool:
        """Whether an event with the same content is a duplicate of the one that this answered."""
        if self.call_id and event.call_id and self.call_id != event.call_id:
            return False
        if self.refusal:
            return self.at > arrived
        return arrived - self.at < _DUPLICATE_WITHIN or bool(self.call_id and event.call_id)


class HookFront:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._verdicts = LRUCache[str, _Verdict](_REMEMBERED)
        """By content, for the latest calls that have not ended."""
        self._callers = LRUCache[str, Caller](_REMEMBERED)
        self._turns = weakref.WeakValueDictionary[str, asyncio.Lock]()

    async def open(self, event: Event, origin: Origin) -> str | None:
        """Returns why the call is refused, if it is."""
        if event.session == CHECK:
            await self._executor.ledger.locks.probe()
            return CHECK
        content, arrived = _content(event), time.monotonic()
        if event.takes_over:
            await close_span(self._executor.runtime, _key(event._replace(call_id=event.takes_over)))
        # Equal calls go one at a time, or two that waited for the same approval would both get its answer.
        async with self._turns.setdefault(content, asyncio.Lock()):
            if not ((verdict := self._verdicts.get(content)) and verdict.covers(event, arrived)):
                for call in _parts(event.call):
                    verdict = self._verdicts[content] = await self._decide(event._replace(call=call), origin)
                    if verdict.refusal:
                        break
        return verdict.refusal if verdict else None

    async def close(self, event: Event) -> None:
        verdict = self._verdicts.pop(_content(event), None)
        if verdict is None or verdict.writes or verdict.call_id != event.call_id:
            goes_on = event.goes_on or has_background_job(event.call.args.get("command", ""))
            await close_span(self._executor.runtime, _key(event), goes_on=goes_on)

    async def _decide(self, event: Event, origin: Origin) -> _Verdict:
        executor, name = self._executor, f"{CLIENT}.{event.call.tool}"
        project = _project(event.cwd, origin.folder)
        args, caller = event.call.args | {"project": project}, self._callers.get(event.session)
        if caller is None:
            # A session is of the folder that it was started in, wherever the agent has stepped since.
            start = Project.at(origin.folder).root if origin.folder else None
            folder = str(start) if start and not holds_home(start) else None
            caller = await hook_caller(
                executor.ledger, event.session, origin.pid, origin.client, folder or project, moves=bool(folder)
            )
            self._callers[event.session] = caller
        answer = await executor.call(name, args, caller)
        if answer.status in _HELD:
            answer = await executor.call(name, args | {TOKEN: answer.plan_id}, caller)
        if answer.status is Status.FAILED:
            await executor.ledger.locks.probe()  # An answer does not say why a ledger failed, and this error does.
        if answer.status not in (Status.PASSED, Status.APPLIED):
            return _Verdict(event.call_id, time.monotonic(), await self._refusal(answer), writes=False)
        if writes := answer.plan_id is not None:
            await open_span(executor.runtime, _key(event), answer, event.call.args.get("command", ""))
        return _Verdict(event.call_id, time.monotonic(), None, writes)

    async def _refusal(self, answer: Answer) -> str:
        if answer.status is Status.REJECTED:
            return f"The user rejected this call in Cutonce, and it has not run. {answer.reason} Do not retry it."
        if answer.status is Status.DENIED:
            return f"Cutonce denies this call, and it has not run. {answer.reason}"
        if answer.status not in _HELD:
            mend = "Tell the user: `cutonce hook check` tests the hook, and `cutonce hook uninstall` removes it."
            return f"Cutonce could not guard this call, so it has not run. {answer.reason} {mend}"
        file, plan = self._executor.file, await self._executor.ledger.plans.get(str(answer.plan_id))
        impact = (plan and plan.impact) or {}  # The answer's may be cut.
        named = f" -c {shlex.quote(str(file.path))}" if file.policy.ledger else ""
        link = console_link(file.policy, str(answer.plan_id))
        how = (
            f"approve it at {link}" if link else f"run `cutonce approve {answer.plan_id}{named}` in their own terminal"
        )
        parts = [
            "Cutonce holds this call for a person, and it has not run.",
            impact.get("reason"),
            _losses(impact),
            f"Do not try another way. Ask the user to {how}, and then repeat the same call.",
        ]
        return " ".join(filter(None, parts))


def _parts(call: Call) -> list[Call]:
    """A read of several paths is a read of each, so that a rule on `path` sees them all."""
    paths = call.args.get("paths", ()) if call.tool == "read" else ()
    return [Call("read", {"path": each, "cwd": call.args["cwd"]}) for each in paths] or [call]


def _content(event: Event) -> str:
    return digest([event.session, *event.call])


def _key(event: Event) -> str:
    """The same for the events before and after a call."""
    return digest([event.session, event.call_id]) if event.call_id else _content(event)


def _project(cwd: str, started_in: str) -> str:
    """A folder that the agent has stepped into is another project only in another repository, and never in `~/.*`."""
    root, first = Project.at(cwd).root, Project.at(started_in or cwd).root
    is_hidden = str(root).startswith(f"{os.path.realpath(os.path.expanduser('~'))}/.")
    if holds_home(first):
        return str(first if is_hidden else root)
    is_other = os.path.lexists(root / ".git") and (root.is_relative_to(first) or not is_hidden)
    return str(root if is_other else first)


def _losses(impact: Json) -> str:
    lost = [f"{counted(each['count'], 'commit')} of `{each['branch']}`" for each in impact.get("commits", ())]
    if files := impact.get("files"):
        least = "" if files["complete"] else "at least "
        lost.append(f"{least}{counted(files['count'], 'file')} ({counted(files['bytes'], 'byte')})")
    return f"It would lose {' and '.join(lost)}." if lost else ""
