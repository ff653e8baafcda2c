"""Makes an event a call to the backend `client`, and its answer a refusal or nothing."""

import asyncio
import os
import shlex
import time
import weakref
from pathlib import Path
from typing import NamedTuple

from cutonce.answers import Answer, Result, Status
from cutonce.caller import LOCAL
from cutonce.catalog.controls import TOKEN
from cutonce.checkpoints.project import Project
from cutonce.digests import digest
from cutonce.engine.offers import console_link
from cutonce.engine.spans import close_span, open_span
from cutonce.policy.model import CLIENT
from cutonce.proxy.proxy import Proxy
from cutonce_adapters.base import Json
from cutonce_adapters.hooks.events import Event
from cutonce_adapters.wire import to_text

_DUPLICATE_WITHIN = 10.0
"""After this, a repeat of a call that has not ended is a new call, as the user may have declined the first."""
_REMEMBERED = 1000
_HELD = (Status.NEEDS_APPROVAL, Status.NEEDS_CONFIRMATION, Status.STALE)


class Origin(NamedTuple):
    """What the hook's command knows, and the event does not say."""

    client: str
    parent: int
    """The process that ran the command."""
    folder: str
    """Where the client was started, if it says."""


class _Verdict(NamedTuple):
    at: float
    refusal: str | None
    writes: bool


class HookFront:
    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy
        self._verdicts: dict[str, _Verdict] = {}
        self._turns = weakref.WeakValueDictionary[str, asyncio.Lock]()

    async def open(self, event: Event, origin: Origin) -> str | None:
        """Returns why the call is refused, if it is."""
        key, arrived = _key(event), time.monotonic()
        # Equal calls go one at a time, or two that waited for the same approval would both get its answer.
        async with self._turns.setdefault(digest([event.session, *event.call]), asyncio.Lock()):
            if not ((verdict := self._verdicts.get(key)) and _is_duplicate(event, verdict, arrived)):
                verdict = await self._decide(key, event, origin)
                self._verdicts.pop(key, None)
                self._verdicts[key] = verdict
                if len(self._verdicts) > _REMEMBERED:
                    del self._verdicts[next(iter(self._verdicts))]
        return verdict.refusal

    async def close(self, event: Event) -> None:
        verdict = self._verdicts.pop(key := _key(event), None)
        if verdict is None or verdict.writes:
            await close_span(self._proxy.runtime, key)

    async def _decide(self, key: str, event: Event, origin: Origin) -> _Verdict:
        proxy, name = self._proxy, f"{CLIENT}.{event.call.tool}"
        args = event.call.args | {"project": _project(event.cwd, origin.folder)}
        answer = await proxy.call(name, args, LOCAL)
        if answer.status in _HELD:
            answer = await proxy.call(name, args | {TOKEN: answer.plan_id}, LOCAL)
        if answer.status not in (Status.PASSED, Status.APPLIED):
            return _Verdict(time.monotonic(), self._refusal(answer), writes=False)
        if writes := "before" in Result(answer.result).data:
            await open_span(proxy.runtime, key, answer)
        return _Verdict(time.monotonic(), None, writes)

    def _refusal(self, answer: Answer) -> str:
        if answer.status is Status.REJECTED:
            return f"The user rejected this call in Cutonce, and it has not run. {answer.reason} Do not retry it."
        if answer.status is Status.DENIED:
            return f"Cutonce denies this call, and it has not run. {answer.reason}"
        if answer.status not in _HELD:
            mend = "Tell the user: `cutonce hook check` tests the hook, and `cutonce hook uninstall` removes it."
            return f"Cutonce could not guard this call, so it has not run. {answer.reason} {mend}"
        file, impact = self._proxy.file, Result(answer.result).data.get("impact", {})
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


def _key(event: Event) -> str:
    """The same for the events before and after a call. Between them, the call may have changed the client's folder."""
    if event.call_id:
        return digest([event.session, event.call_id, event.call.tool])
    return digest([event.session, event.call.tool, {**event.call.args, "cwd": None}])


def _is_duplicate(event: Event, earlier: _Verdict, arrived: float) -> bool:
    if earlier.refusal:
        return earlier.at > arrived
    return arrived - earlier.at < _DUPLICATE_WITHIN or event.call_id is not None


def _project(cwd: str, started_in: str) -> str:
    """With no repository to tell, a folder that the agent has stepped into is part of the one that it began in."""
    root = Project.at(cwd).root
    if started_in and not os.path.lexists(root / ".git"):
        outer = Project.at(started_in).root
        if root.is_relative_to(outer) and not Path.home().resolve().is_relative_to(outer):
            return str(outer)
    return str(root)


def _losses(impact: Json) -> str:
    lost = {name: each for name, each in impact.items() if name != "reason"}
    return f"It would lose: {to_text(lost)}." if lost else ""
