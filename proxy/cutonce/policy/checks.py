"""Mistakes that show only across entries: unknown names, clashes, and intents that could not roll back."""

import fnmatch
from collections.abc import Collection, Iterator, Sequence

from cutonce.errors import did_you_mean
from cutonce.policy.expressions import RESERVED
from cutonce.policy.fields import Model, Risk
from cutonce.policy.model import Intent, Matcher, Merge, Policy, ToolSpec, backend_of
from cutonce.policy.steps import ApplyStep, Reversal, Step, expressions_of, ids
from cutonce.policy.templates import Location

Findings = Iterator[tuple[Location, str]]

_BASE = frozenset(["args", "vars", "caller"])
_GIVEN = _BASE | {"tool", "item", "result", "planId", "preview"}

SPLIT_IT_OFF = "A destructive call must be the only write of its intent. Split it off into a tool of its own."
NEEDS_UNDO = "Every write but the very last needs `undo`, or `leaves` to say what stays behind."


def check(policy: Policy, backends: Collection[str]) -> Findings:
    """`backends` also names those that were left out of `policy` for mistakes of their own."""
    return _Checker(policy, backends).everything()


class _Checker:
    def __init__(self, policy: Policy, backends: Collection[str]) -> None:
        self._policy = policy
        self._backends = backends

    def everything(self) -> Findings:
        policy = self._policy
        for name, backend in policy.backends.items():
            yield from _names(backend, ("backends", name), {"result", "args", "vars"}, "error_when")
        for section, matchers in (("rules", policy.rules), ("deny", policy.deny)):
            for i, matcher in enumerate(matchers):
                yield from self._matcher(matcher, (section, i))
        for name, tool in policy.tools.items():
            yield from self._tool(name, tool, ("tools", name))
        for name, intent in policy.intents.items():
            yield from self._intent(intent, ("intents", name))
        for name, merge in policy.merges.items():
            yield from self._merge(merge, ("merges", name))
        yield from self._clashes()

    def _matcher(self, matcher: Matcher, at: Location) -> Findings:
        yield from _names(matcher, at, _BASE | {"tool"}, "when")
        for i, glob in enumerate(matcher.tools):
            if glob in self._policy.intents or glob in self._policy.merges:
                if at[0] == "rules":
                    yield (
                        (*at, "tools", i),
                        f"Rules are for backends' tools, and `{glob}` takes its risk from those it calls.",
                    )
            elif not fnmatch.filter(self._backends, backend_of(glob)) and not ("." not in glob and "*" in glob[:1]):
                yield from self._reference(glob, (*at, "tools", i))
            elif "." not in glob and "*" not in glob:
                yield (
                    (*at, "tools", i),
                    f"`{glob}` matches no tool. For all of this backend's, write `{glob}.*`.",
                )

    def _reference(self, tool: str, at: Location) -> Findings:
        backend, _, name = tool.partition(".")
        if not name:
            yield (
                at,
                f"A tool is written `backend.tool`, like `{next(iter(self._backends), 'backend')}.{tool}`.",
            )
        elif backend not in self._backends:
            yield at, f"There is no backend `{backend}`.{did_you_mean(backend, self._backends)}"

    def _tool(self, name: str, tool: ToolSpec, at: Location) -> Findings:
        yield from self._reference(name, at)
        if name in self._planning_reach(tool):
            yield (*at, "plan"), f"The plan of `{name}` leads back to `{name}` itself."
        for key, value in tool.fixed.items():
            for below, hole in value.holes:
                yield from (((*at, "fixed", key, *below), problem) for problem in hole.problems(_BASE))
        yield from self._steps(tool.plan, (*at, "plan"), _BASE, reads_only=True)
        scope = _BASE | ids(tool.plan)
        if tool.native_dry_run:
            yield from _names(tool.native_dry_run, (*at, "nativeDryRun"), scope, "with_", "when")
            scope |= {"preview"}
        yield from _names(tool, at, scope, "impact", "pin", "destructive_when")
        yield from _names(tool, at, scope | {"result"}, "returns")
        yield from self._reversal(tool, at, scope)

    def _planning_reach(self, tool: ToolSpec) -> set[str]:
        found: set[str] = set()
        waiting = list(tool.plan)
        while waiting:
            if (name := waiting.pop().call) and name not in found:
                found.add(name)
                waiting += self._policy.tools[name].plan if name in self._policy.tools else ()
        return found

    def _intent(self, intent: Intent, at: Location) -> Findings:
        for i, replaced in enumerate(intent.replaces):
            yield from self._reference(replaced.tool, (*at, "replaces", i))
            yield from _names(replaced, (*at, "replaces", i), _BASE, "when", "with_")
        yield from self._steps(intent.plan, (*at, "plan"), _BASE, reads_only=True)
        scope = _BASE | ids(intent.plan)
        yield from _names(intent, at, scope, "impact", "pin", "destructive_when")
        yield from self._steps(intent.apply, (*at, "apply"), scope, reads_only=False)
        yield from _names(intent, at, scope | ids(intent.apply), "returns")
        yield from self._atomicity(intent.apply, (*at, "apply"))

    def _merge(self, merge: Merge, at: Location) -> Findings:
        for i, route in enumerate(merge.routes):
            yield from _names(route, (*at, "routes", i), _BASE, "when", "with_", "error")
            if route.call:
                yield from self._reference(route.call, (*at, "routes", i, "call"))

    def _steps(self, steps: Sequence[Step], at: Location, scope: frozenset[str], *, reads_only: bool) -> Findings:
        for i, step in enumerate(steps):
            here = (*at, i)
            local = scope | {"item"} if step.for_each else scope
            yield from _names(step, here, scope, "for_each")
            yield from _names(step, here, local, "when", "with_", "value", "require", "message")
            if step.call:
                yield from self._reference(step.call, (*here, "call"))
                risk = self._certain_risk(step.call)
                if risk and risk > Risk.READ and reads_only:
                    yield (*here, "call"), f"`{step.call}` is {risk}, and only reads can be called here."
                if risk and risk > Risk.READ and step.allow_error:
                    yield (*here, "allowError"), f"`allowError` is for reads, and `{step.call}` is {risk}."
            if isinstance(step, ApplyStep):
                yield from _names(step, here, local, "show")
                yield from self._reversal(step, here, local)
            if step.id in scope | _GIVEN | RESERVED:
                yield (*here, "id"), f"The name `{step.id}` is already taken. Give this step another `id`."
            scope |= ids([step])

    def _reversal(self, write: Reversal, at: Location, scope: frozenset[str]) -> Findings:
        yield from _names(write, at, scope, "leaves")
        if write.after and not write.undo:
            yield (*at, "after"), "`after` keeps reads for an `undo`, and there is none beside it."
        yield from self._steps(write.after, (*at, "after"), scope | {"result"}, reads_only=True)
        scope |= {"result", "planId"} | ids(write.after)
        yield from self._steps(write.undo, (*at, "undo"), scope, reads_only=False)

    def _atomicity(self, steps: list[ApplyStep], at: Location) -> Findings:
        """What the rules already make certain. Planning checks the same again, with the real arguments."""
        risks = [self._certain_risk(step.call) if step.call else None for step in steps]
        writes = [(i, risk) for i, risk in enumerate(risks) if risk and risk > Risk.READ]
        for i, risk in writes:
            step = steps[i]
            own = self._policy.tools.get(str(step.call))
            covered = step.undo or step.leaves or (own and (own.undo or own.leaves))
            if risk is Risk.DESTRUCTIVE and len(writes) > 1:
                yield (*at, i, "call"), f"`{step.call}` is destructive. {SPLIT_IT_OFF}"
            elif risk is Risk.REVERSIBLE and not covered and (step.for_each or i != writes[-1][0]):
                yield (*at, i, "call"), f"`{step.call}` could not be rolled back. {NEEDS_UNDO}"

    def _certain_risk(self, tool: str) -> Risk | None:
        """The tool's risk, if no arguments and no guess could make it another."""
        risks = set()
        for rule in self._policy.rules:
            if rule.risk and rule.covers(tool):
                risks.add(rule.risk)
                if rule.when is None:
                    return rule.risk if len(risks) == 1 else None
        return Risk.DESTRUCTIVE if self._policy.unlisted == "destructive" and risks <= {Risk.DESTRUCTIVE} else None

    def _clashes(self) -> Findings:
        policy = self._policy
        declared: list[tuple[str, Location]] = [
            *((name, ("builtins", i)) for i, name in enumerate(policy.builtins)),
            *((name, (kind, name)) for kind in ("intents", "merges", "tripwires") for name in getattr(policy, kind)),
            *(
                (tool.name, ("tools", name, "name"))
                for name, tool in policy.tools.items()
                if tool.name and not tool.hidden
            ),
        ]
        first: dict[str, Location] = {}
        for name, at in declared:
            if first.setdefault(name, at) != at:
                yield at, f"The name `{name}` is already used under `{first[name][0]}`. Rename one of them."


def _names(model: Model, at: Location, scope: Collection[str], *fields: str) -> Findings:
    for below, expression in expressions_of(model, *fields):
        yield from (((*at, *below), problem) for problem in expression.problems(scope))
