"""Compares how logged calls were decided with how another policy would decide them."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cutonce.answers import Status
from cutonce.approvals.approvers import in_words
from cutonce.authoring.mocks import MockLauncher
from cutonce.authoring.sandbox import sandboxed
from cutonce.caller import Caller
from cutonce.catalog.routes import ReplacedRoute, Route, ToolRoute
from cutonce.catalog.snapshots import Snapshot
from cutonce.engine.runtime import Runtime
from cutonce.engine.standing import signature
from cutonce.insight.history import History
from cutonce.insight.verdict import Verdict, redecide
from cutonce.policy.fields import Gate
from cutonce.policy.loading import PolicyFile
from cutonce.policy.model import Approvers
from cutonce_adapters.base import Json, NotSent
from cutonce_adapters.wire import decode

KINDS = ("loosened", "tightened", "changed", "undecided")
_NO_GATE = "invalid, empty or cut short, so no gate was met"
_UNDECIDABLE = {
    "undo": "an undo passes the gate of its run",
    "apply": "`apply` passes the gate of its plan",
    "script": "a script's calls are known only by running it",
    "find": "`find` meets no gate",
}


class Change(NamedTuple):
    kind: str
    tool: str
    before: str
    after: str
    note: str
    place: str | None
    may_loosen: bool


@dataclass
class Replay:
    unchanged: int = 0
    changes: Counter[Change] = field(default_factory=Counter)
    examples: dict[Change, Json] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)

    def as_json(self) -> Json:
        ordered = sorted(self.changes, key=lambda each: (not each.may_loosen, -self.changes[each], each.tool))
        listed = {kind: [self._entry(each) for each in ordered if each.kind == kind] for kind in KINDS}
        skipped = [{"calls": calls, "reason": reason} for reason, calls in self.skipped.most_common()]
        total = self.unchanged + self.changes.total() + self.skipped.total()
        return {"calls": total, **listed, "unchanged": self.unchanged, "skipped": skipped}

    def _entry(self, change: Change) -> Json:
        entry = {"tool": change.tool, "calls": self.changes[change], "before": change.before, "after": change.after}
        entry |= {"mayLoosen": change.may_loosen} if change.kind == "undecided" else {}
        return entry | {"reason": change.note, "place": change.place, "example": self.examples[change]}


async def replay_calls(history: History, file: PolicyFile, advance: Callable[[int], object] = int) -> Replay:
    snapshots, report = await history.snapshots(), Replay()
    async with contextlib.AsyncExitStack() as stack:
        runtimes: dict[str, Runtime] = {}
        async for page in await stack.enter_async_context(history.distinct()):
            for row in page:
                snapshot = snapshots.get(row.catalog)
                if reason := _left_out(row, snapshot, file):
                    report.skipped[reason] += row.n
                    continue
                if row.catalog not in runtimes:
                    launcher = MockLauncher(answer=_refuse, catalogs=_tools(file, [snapshot, *snapshots.values()]))
                    offline = dataclasses.replace(file, policy=file.policy.model_copy(update={"opa": None}))
                    runtimes[row.catalog] = (await stack.enter_async_context(sandboxed(offline, launcher))).runtime
                if change := await _compare(row, runtimes[row.catalog], file):
                    report.changes[change] += row.n
                    report.examples.setdefault(change, {"caller": row.caller, "args": decode(row.args or "null")})
                else:
                    report.unchanged += row.n
            advance(sum(row.n for row in page))
    return report


async def _refuse(tool: str, args: Json) -> Json:
    raise NotSent("a replay calls no tool")


def _tools(file: PolicyFile, snapshots: list[Snapshot | None]) -> dict[str, list[Json]]:
    """Each backend's tools, from the first snapshot that has them."""
    listings = [snapshot.backends for snapshot in snapshots if snapshot]
    return {name: next((each[name] for each in listings if each.get(name)), []) for name in file.policy.backends}


def _left_out(row: Any, snapshot: Snapshot | None, file: PolicyFile) -> str | None:
    if snapshot is None:
        return "the ledger no longer has the tool definitions of that time"
    if snapshot.backends and not snapshot.backends.keys() & file.policy.backends.keys():
        return f"this policy has no backend named {' or '.join(f'`{name}`' for name in snapshot.backends)}"
    # A call of `apply` is logged with the target of its plan, and without that plan's arguments.
    for name in (row.tool, row.target or ""):
        listed = snapshot.listed.get(name)
        if listed and listed.kind == "builtin" and (reason := _UNDECIDABLE.get(name.removeprefix("cutonce_"))):
            return reason
    if row.target == "undo" and "undo" not in file.policy.intents:
        return _UNDECIDABLE["undo"]
    return _NO_GATE if row.status == Status.UNCHANGED or not (row.gate or row.status == Status.DENIED) else None


async def _compare(row: Any, runtime: Runtime, file: PolicyFile) -> Change | None:
    standing = decode(row.standing or "{}")
    before = _before(row, standing, file)
    route = runtime.catalog.routes.get(row.tool) or _renamed(runtime, row.target)
    if route is None:
        verdict = Verdict(Gate.DENY, Gate.DENY, None, reason="This policy has no such tool.", invalid=True)
    else:
        caller = Caller(row.caller, tuple(decode(row.roles or "[]")), row.session or "")
        verdict = await redecide(runtime, route, decode(row.args or "null"), caller)
    if file.policy.opa and verdict.least < before:
        verdict.doubt([Gate.DENY], "OPA is not asked, and may be stricter")
    place = file.written_at(verdict.source)
    if verdict.least is before is Gate.APPROVE and (change := _other_approvers(row, standing, verdict, place)):
        return change
    if verdict.least < verdict.most:
        # Even if the new gate is uncertain, it has changed if every possibility is stricter, or every one looser.
        kind = "loosened" if verdict.most < before else "tightened" if verdict.least > before else "undecided"
        after, note = f"{verdict.least} to {verdict.most}", "; ".join(verdict.doubts)
        return Change(kind, row.tool, before, after, note, place, verdict.least < before)
    after = "invalid" if verdict.invalid else verdict.least.value
    notes = [f"It is now called `{route.name}`."] if route and route.name != row.tool else []
    if verdict.least is not Gate.DENY:
        if row.target not in (None, verdict.target):
            notes.append(f"It now leads to `{verdict.target}`.")
        if before is not Gate.DENY and row.risk and verdict.risk not in (None, row.risk):
            notes.append(f"Its risk goes from {row.risk} to {verdict.risk}.")
    if verdict.least is before:
        return Change("changed", row.tool, before, after, " ".join(notes), place, False) if notes else None
    kind, note = "loosened" if verdict.least < before else "tightened", " ".join([*notes, verdict.reason]).strip()
    return Change(kind, row.tool, before, after, note, place, verdict.least < before)


def _before(row: Any, standing: Json, file: PolicyFile) -> Gate:
    """The gate to compare with. A freeze or a grant is no part of a policy, and a budget that stays is no change."""
    kept = {signature(name, budget) for name, budget in file.policy.budgets.items()}
    if standing and kept.issuperset(standing["budgets"]):
        return Gate(standing["rules"])
    return Gate(row.gate or Gate.DENY)


def _other_approvers(row: Any, standing: Json, verdict: Verdict, place: str | None) -> Change | None:
    old, new = {Approvers(**each) for each in standing.get("approvers", ())}, verdict.approvers
    loosened = not _imply(new, old)
    # Only a held call is known to have met all of its rules, and only a plain tool to meet them again.
    certain = row.status == Status.NEEDS_APPROVAL and "." in (verdict.target or "") and not verdict.doubts
    if not (loosened or (certain and not _imply(old, new))):
        return None
    was, now = (
        in_words(sorted((each.model_dump() for each in needs), key=str)) or "any approver" for needs in (old, new)
    )
    note = f"It needed {was}, and would need {now}."
    return Change("loosened" if loosened else "tightened", row.tool, Gate.APPROVE, Gate.APPROVE, note, place, loosened)


def _imply(met: set[Approvers], needs: set[Approvers]) -> bool:
    """Whether the people who meet the first terms always meet the second."""
    met = met or {Approvers.model_validate({})}
    return all(any(need.role in (None, each.role) and need.count <= each.count for each in met) for need in needs)


def _renamed(runtime: Runtime, target: str | None) -> Route | None:
    """An agent would use the new name, so the call is still decided."""
    routes = (each for each in runtime.catalog.routes.values() if isinstance(each, ToolRoute | ReplacedRoute))
    return next((each for each in routes if each.tool.id == target), None)
