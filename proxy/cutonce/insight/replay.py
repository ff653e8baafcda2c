"""Compares how logged calls were decided with how another policy would decide them."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cutonce.approvals.approvers import in_words
from cutonce.authoring.mocks import MockLauncher
from cutonce.authoring.sandbox import sandboxed
from cutonce.calls.answers import Status
from cutonce.catalog.routes import Route
from cutonce.catalog.snapshots import Snapshot
from cutonce.engine.runtime import Runtime
from cutonce.insight.history import History
from cutonce.insight.spending import Spending
from cutonce.insight.verdict import Verdict, logged_caller, redecide
from cutonce.policy.fields import Gate
from cutonce.policy.loading import PolicyFile
from cutonce.policy.model import Approvers
from cutonce.values.scrubbing import scrubbed
from cutonce_adapters.base import Json, NotSent
from cutonce_adapters.wire import decode

KINDS = ("loosened", "tightened", "changed", "undecided")
_NO_DEFINITIONS = "the ledger no longer has the tool definitions of that time"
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
    # Alike calls are decided together, unless a budget makes their order count.
    window = max((budget.window for budget in file.policy.budgets.values()), default=0)
    spending = Spending(await history.resets()) if window else None
    async with contextlib.AsyncExitStack() as stack:
        replayer = _Replayer(file, await history.snapshots(), spending, stack)
        async for page in await stack.enter_async_context(history.in_order(window) if window else history.distinct()):
            for row in page:
                await replayer.take(await history.whole(row) if window else row)
            advance(sum(row.n for row in page))
    return replayer.report


@dataclass
class _Replayer:
    file: PolicyFile
    snapshots: dict[str, Snapshot]
    spending: Spending | None
    stack: contextlib.AsyncExitStack
    runtimes: dict[str, Runtime] = field(default_factory=dict)
    report: Replay = field(default_factory=Replay)

    async def take(self, row: Any) -> None:
        if row.catalog not in self.snapshots:
            self.report.skipped += Counter({_NO_DEFINITIONS: row.n})
            return
        runtime, standing = await self._runtime(row.catalog), decode(row.standing or "{}")
        caller = logged_caller(row.caller, decode(row.roles or "[]"), row.session or "")
        # If the tool has been renamed, an agent would use its new name.
        route = runtime.catalog.routes.get(row.tool) or runtime.catalog.route_to(row.target)
        # A freeze or a grant is no part of a policy.
        before = Gate(standing["rules"] if standing and not standing["budgets"] else row.gate or Gate.DENY)
        if left_out := _left_out(row, self.snapshots[row.catalog], self.file):
            verdict = Verdict()
        elif route is None:
            verdict = Verdict(Gate.DENY, Gate.DENY, None, reason="This policy has no such tool.", invalid=True)
        else:
            verdict = await redecide(runtime, route, decode(row.args or "null"), caller)
        if self.spending:  # A script or an `apply` is left out, and still spends.
            was_held = not left_out and before is not Gate.ALLOW
            self.spending.weigh(row, runtime.catalog, caller, verdict, standing, was_held=was_held)
        if not row.n:
            return
        if left_out:
            self.report.skipped[left_out] += row.n
        elif change := _compare(row, route, standing, before, verdict, self.file):
            self.report.changes[change] += row.n
            self.report.examples.setdefault(
                change, {"caller": row.caller, "args": scrubbed(decode(row.args or "null"))}
            )
        else:
            self.report.unchanged += row.n

    async def _runtime(self, catalog: str) -> Runtime:
        """The policy, over the tools that each backend had then, or else last had."""
        if catalog not in self.runtimes:
            policy = self.file.policy
            listings = [each.backends for each in (self.snapshots[catalog], *self.snapshots.values())]
            tools = {name: next((each[name] for each in listings if each.get(name)), []) for name in policy.backends}
            offline = dataclasses.replace(self.file, policy=policy.model_copy(update={"opa": None}))
            proxy = sandboxed(offline, MockLauncher(answer=_refuse, catalogs=tools))
            self.runtimes[catalog] = (await self.stack.enter_async_context(proxy)).runtime
        return self.runtimes[catalog]


async def _refuse(tool: str, args: Json) -> Json:
    raise NotSent("a replay calls no tool")


def _left_out(row: Any, snapshot: Snapshot, file: PolicyFile) -> str | None:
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


def _compare(
    row: Any, route: Route | None, standing: Json, before: Gate, verdict: Verdict, file: PolicyFile
) -> Change | None:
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
