"""Mistakes that show only across entries: unknown names, clashes, and intents that could not roll back."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from cutonce.errors import did_you_mean
from cutonce.policy.expressions import RESERVED, Expression
from cutonce.policy.fields import Model, Risk
from cutonce.policy.model import CLIENT, Intent, Matcher, Merge, Policy, ToolSpec, backend_of
from cutonce.policy.resources import Resource
from cutonce.policy.settings import BackendSpec
from cutonce.policy.steps import ApplyStep, Reversal, Step, UndoStep, expressions_of
from cutonce.policy.templates import Location

Findings = Iterator[tuple[Location, str]]

Names = dict[str, tuple[str, ...] | None]
"""What is in scope, each with its fields where those are fixed."""

_RESULT = ("text", "data", "ok", "status", "headers")
_RESULTS = ("",)
"""A list of results, which has no fields."""
_BASE: Names = {"args": None, "vars": None, "caller": ("id", "roles"), "session": None}
_TIMED: Names = _BASE | {"now": None}
_IN_HEADERS: Names = {"caller": ("id", "roles", "claims"), "vars": None}
_GIVEN = {*_BASE, "tool", "item", "result", "planId", "preview"}
_SHADOWED = {"session", "now"}
"""Names that a step may take for itself."""

SPLIT_IT_OFF = "A destructive call must be the only write of its intent. Split it off into a tool of its own."
NOTHING_COVERS = "`undo: covered` needs an earlier write that has an undo of its own."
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
            yield from _names(
                backend, ("backends", name), {"result": _RESULT, "args": None, "vars": None}, "error_when"
            )
            yield from self._identity(backend, ("backends", name))
        for section, matchers in (("rules", policy.rules), ("deny", policy.deny)):
            for i, matcher in enumerate(matchers):
                yield from self._matcher(matcher, (section, i))
        for name, budget in policy.budgets.items():
            yield from self._matcher(budget, ("budgets", name))
            yield from _names(budget, ("budgets", name), _TIMED | {"tool": None}, "amount")
        for name, resource in policy.resources.items():
            yield from self._resource(resource, ("resources", name))
        for name, tool in policy.tools.items():
            yield from self._tool(name, tool, ("tools", name))
        for name, intent in policy.intents.items():
            yield from self._intent(intent, ("intents", name))
        for name, merge in policy.merges.items():
            yield from self._merge(merge, ("merges", name))
        slack, approvers = policy.approvals.slack, policy.auth.approvers
        for user, name in slack.users.items() if slack and approvers else ():
            if name not in approvers:
                hint = did_you_mean(name, approvers)
                yield ("approvals", "slack", "users", user), f"`auth.approvers` has no `{name}`.{hint}"
        yield from self._clashes()

    def _identity(self, backend: BackendSpec, at: Location) -> Findings:
        for name, template in backend.header_templates.items():
            for _, hole in template.holes:
                yield from (((*at, "headers", name), problem) for problem in _problems(hole, _IN_HEADERS))

    def _matcher(self, matcher: Matcher, at: Location) -> Findings:
        yield from _names(
            matcher, at, _TIMED | dict.fromkeys(["tool", "risk"] if at[0] == "deny" else ["tool"]), "when"
        )
        if not matcher.tools and "tools" in matcher.model_fields_set:
            yield (*at, "tools"), '`tools` is empty, so this matches nothing. For every tool, write `"*"`.'
        backends = [*self._backends, CLIENT]
        for i, glob in enumerate(matcher.tools):
            if re.search(r",\s|,[\w-]+\.", glob):
                yield (*at, "tools", i), f"This is one name with commas in it. For a list, write `[{glob}]`."
            elif glob in self._policy.intents or glob in self._policy.merges:
                if at[0] == "rules":
                    yield (
                        (*at, "tools", i),
                        f"Rules are for backends' tools, and `{glob}` takes its risk from those it calls.",
                    )
                elif at[0] == "budgets":
                    yield (*at, "tools", i), f"Budgets count calls to backends' tools. Name those that `{glob}` calls."
            elif not fnmatch.filter(backends, backend_of(glob)) and not ("." not in glob and "*" in glob[:1]):
                yield from self._reference(glob, (*at, "tools", i))
            elif not glob.partition(".")[2] and "*" not in glob:
                everything = f"{backend_of(glob)}.*"
                yield (*at, "tools", i), f"`{glob}` matches no tool. For all of this backend's, write `{everything}`."

    def _reference(self, tool: str, at: Location) -> Findings:
        backend, _, name = tool.partition(".")
        if not name:
            hint = did_you_mean(tool, callable_intents(self._policy, at))
            yield (
                at,
                f"There is no intent `{tool}`.{hint}"
                if hint
                else f"`{tool}` lacks its backend. A tool is written `backend.tool`.",
            )
        elif backend not in self._backends:
            yield at, f"There is no backend `{backend}`.{did_you_mean(backend, self._backends)}"
        elif "*" in name:
            yield at, f"`{tool}` is a glob, and only `rules` and `deny` take those. Name one tool."

    def _tool(self, name: str, tool: ToolSpec, at: Location) -> Findings:
        yield from self._reference(name, at)
        if name in self._planning_reach(name, tool):
            yield (*at, "plan"), f"The plan of `{name}` leads back to `{name}` itself."
        for key, value in tool.fixed.items():
            for below, hole in value.holes:
                yield from (((*at, "fixed", key, *below), problem) for problem in _problems(hole, _BASE))
        yield from _names(tool, at, _BASE, "redact_values")
        yield from self._steps(tool.plan, (*at, "plan"), _TIMED, reads_only=True)
        scope = _TIMED | _outcomes(tool.plan)
        if read := tool.planned_read:
            yield from self._steps(read.plan, (*at, "plannedRead", "plan"), _TIMED, reads_only=True)
            names = _TIMED | _outcomes(read.plan)
            yield from _names(read, (*at, "plannedRead"), names, "resource")
            yield from _names(read, (*at, "plannedRead"), names | {"state": None}, "data", "text")
        if tool.native_dry_run:
            yield from _names(tool.native_dry_run, (*at, "nativeDryRun"), scope, "with_", "when")
            scope = scope | {"preview": _RESULT}
        if name in self._policy.resource_writes:
            scope = dict.fromkeys(["key", "before", "found", "after"]) | scope
        if tool.sql:
            scope |= dict.fromkeys(["noUndo", "hasTriggers"])
            yield from _names(tool.sql, (*at, "sql"), {"result": _RESULT}, "rows", "error")
        yield from _names(tool, at, scope, "impact", "pin", "destructive_when", "touches")
        yield from _names(tool, at, scope | {"result": _RESULT}, "returns")
        yield from _names(tool, at, scope | {"result": _RESULT} | _outcomes(tool.after), "changes")
        yield from self._reversal(tool, at, scope)
        if tool.covered:
            yield (*at, "undo"), "`covered` is for a step of an intent, where an earlier write's undo covers it."

    def _resource(self, resource: Resource, at: Location) -> Findings:
        keyed: Names = {"vars": None, "key": tuple(resource.key)}
        yield from self._steps(resource.read, (*at, "read"), keyed, reads_only=True)
        yield from _names(resource, at, keyed | _outcomes(resource.read) | {"result": _RESULT}, "value", "absent")
        for verb, i, write in resource.writes():
            here, own = (*at, verb, i), self._policy.tools.get(write.call)
            yield from self._reference(write.call, (*here, "call"))
            if backend_of(write.call) != backend_of(str(resource.read[-1].call)):
                yield (*here, "call"), "The tools of one resource must be on one backend."
            for part in write.key.keys() - set(resource.key):
                yield (*here, "key", part), f"The resource's `key` has no `{part}`.{did_you_mean(part, resource.key)}"
            scope = _TIMED | _outcomes(own.plan if own else []) | {"preview": _RESULT}
            yield from _names(write, here, {"args": None, "vars": None}, "when")
            yield from _names(write, here, scope | {"result": _RESULT} if verb == "create" else scope, "key")
            yield from _names(write, here, keyed, "with_")
            yield from self._steps(write.listed_by, (*here, "listedBy"), _TIMED, reads_only=True)
            scope |= keyed | dict.fromkeys(["before", "found"])
            yield from _names(write, here, scope, "after")
            yield from _names(write, here, scope | {"after": None}, "no_undo")
            scope |= dict.fromkeys(["current", "target", "patch"])
            yield from self._steps(write.undo, (*here, "undo"), scope, reads_only=False)

    def _planning_reach(self, own: str, tool: ToolSpec) -> set[str]:
        found: set[str] = set()
        # A server with one tool for all SQL plans a write by reading through that same tool.
        waiting = [step for step in tool.plan if not (step.call == own and step.when)]
        while waiting:
            if (name := waiting.pop().call) and name not in found:
                found.add(name)
                waiting += self._policy.tools[name].plan if name in self._policy.tools else ()
        return found

    def _intent(self, intent: Intent, at: Location) -> Findings:
        for i, replaced in enumerate(intent.replaces):
            yield from self._reference(replaced.tool, (*at, "replaces", i))
            yield from _names(replaced, (*at, "replaces", i), _BASE, "when", "with_")
        yield from self._steps(intent.plan, (*at, "plan"), _TIMED, reads_only=True, nests=True)
        scope = _TIMED | _outcomes(intent.plan)
        yield from _names(intent, at, scope, "impact", "pin", "destructive_when", "touches")
        yield from self._steps(intent.apply, (*at, "apply"), scope, reads_only=False, nests=True)
        yield from _names(intent, at, scope | _outcomes(intent.apply), "returns")
        yield from atomicity(self._policy, intent.apply, (*at, "apply"), self._certain_risk)

    def _merge(self, merge: Merge, at: Location) -> Findings:
        for i, route in enumerate(merge.routes):
            yield from _names(route, (*at, "routes", i), _BASE, "when", "with_", "error")
            if route.call:
                yield from self._reference(route.call, (*at, "routes", i, "call"))

    def _steps(
        self, steps: Sequence[Step], at: Location, scope: Names, *, reads_only: bool, nests: bool = False
    ) -> Findings:
        for i, step in enumerate(steps):
            here = (*at, i)
            local = scope | {"item": None} if step.for_each else scope
            yield from _names(step, here, scope, "for_each")
            yield from _names(step, here, local, "when", "value", "require", "message")
            attempts: Names = {"attempt": None, "last": _RESULT} | local if step.repeat else local
            yield from _names(step, here, attempts, "with_")
            if step.repeat:
                yield from _names(step.repeat, (*here, "repeat"), attempts | {"result": _RESULT}, "until")
                if isinstance(step, UndoStep):
                    yield (*here, "repeat"), "An undo cannot `repeat`. Read what it needs in `after`."
            if step.call in self._policy.intents:
                yield from self._inner(step, here, reads_only=reads_only, nests=nests)
            elif step.call:
                yield from self._reference(step.call, (*here, "call"))
                yield from misused(step, here, self._certain_risk(step.call), reads_only=reads_only)
            if isinstance(step, ApplyStep):
                yield from _names(step, here, local, "show")
                yield from self._reversal(step, here, local)
            if step.id in {*scope, *_GIVEN, *RESERVED} - (_SHADOWED - {each.id for each in steps[:i]}):
                yield (*here, "id"), f"The name `{step.id}` is already taken. Give this step another `id`."
            scope = scope | _outcomes([step])

    def _inner(self, step: Step, at: Location, *, reads_only: bool, nests: bool) -> Findings:
        name = str(step.call)
        if not nests:
            yield (*at, "call"), f"`{name}` is an intent, which only another intent's `plan` or `apply` can call."
        elif name in self._policy.inner_intents(name):
            yield (*at, "call"), f"`{name}` leads back to itself. Intents cannot call each other in a circle."
        elif reads_only and self._policy.intents[name].apply:
            yield (*at, "call"), f"`{name}` has `apply`, and only reads can be called here. Move this step to `apply`."
        own = step.model_fields_set & {"repeat", "allow_error", "show", "undo", "after", "leaves"}
        for key in sorted(own - {"undo"} if isinstance(step, ApplyStep) and step.covered else own):
            alias = str(type(step).model_fields[key].alias)
            yield (*at, alias), f"A call to an intent cannot have `{alias}`. Put it on the steps of `{name}`."

    def _reversal(self, write: Reversal, at: Location, scope: Names) -> Findings:
        yield from _names(write, at, scope, "leaves")
        if write.after and not write.undo:
            yield (*at, "after"), "`after` keeps reads for an `undo`, and there is none beside it."
        yield from self._steps(write.after, (*at, "after"), scope | {"result": _RESULT}, reads_only=True)
        scope = scope | {"result": _RESULT, "planId": None} | _outcomes(write.after)
        yield from self._steps(write.undo, (*at, "undo"), scope, reads_only=False)

    def _certain_risk(self, tool: str) -> Risk | None:
        """The tool's risk, if it depends on neither the arguments nor a guess."""
        risks = set()
        for rule in self._policy.rules:
            if not rule.tools:  # It has a mistake of its own, and might have decided.
                return None
            if rule.risk and rule.covers(tool):
                risks.add(rule.risk)
                if rule.when is None:
                    return rule.risk if len(risks) == 1 else None
        unlisted = self._policy.unlisted if tool not in self._policy.resource_writes else None
        return Risk.DESTRUCTIVE if unlisted == "destructive" and risks <= {Risk.DESTRUCTIVE} else None

    def _clashes(self) -> Findings:
        policy = self._policy
        declared: list[tuple[str, Location]] = [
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


def callable_intents(policy: Policy, at: Location) -> list[str]:
    """Those that the `call` at this place could name."""
    if at[0] != "intents" or len(at) != 5 or at[-1] != "call" or at[2] not in ("plan", "apply"):
        return []
    return [
        name
        for name, intent in policy.intents.items()
        if at[1] not in (name, *policy.inner_intents(name)) and (at[2] == "apply" or not intent.apply)
    ]


def misused(step: Step, at: Location, risk: Risk | None, *, reads_only: bool) -> Findings:
    """A call that writes, where only a read will do."""
    if step.dry_run:
        yield from () if reads_only else [((*at, "dryRun"), "`dryRun` is for a step of a `plan`.")]
        return
    if risk and risk > Risk.READ and reads_only:
        advice = "If it only reads, give it a rule with `risk: read`."
        yield (*at, "call"), f"`{step.call}` is {risk}, and only reads can be called here. {advice}"
    if risk and risk > Risk.READ and step.allow_error:
        yield (*at, "allowError"), f"`allowError` is for reads, and `{step.call}` is {risk}."
    if risk and risk > Risk.READ and step.repeat:
        yield (*at, "repeat"), f"`repeat` is for reads, and `{step.call}` is {risk}."


def atomicity(policy: Policy, steps: list[ApplyStep], at: Location, risk_of: Callable[[str], Risk | None]) -> Findings:
    """Reports mistakes that hold for any arguments. Planning checks again with the real ones."""
    for i, step in enumerate(steps):
        if step.covered and not any(each.call and not each.covered for each in steps[:i]):
            yield (*at, i, "undo"), NOTHING_COVERS
    risks = [risk_of(step.call) if step.call and not step.calls_intent else None for step in steps]
    writes = [(i, risk) for i, risk in enumerate(risks) if risk and risk > Risk.READ]
    for i, risk in writes:
        step = steps[i]
        own = policy.tools.get(str(step.call))
        covered = (
            step.undo
            or step.leaves
            or (own and (own.undo or own.leaves or own.sql))
            or step.call in policy.resource_writes
        )
        if risk is Risk.DESTRUCTIVE and len(writes) > 1:
            yield (*at, i, "call"), f"`{step.call}` is destructive. {SPLIT_IT_OFF}"
        elif risk is Risk.REVERSIBLE and not covered and (step.for_each or i != writes[-1][0]):
            yield (*at, i, "call"), f"`{step.call}` could not be rolled back. {NEEDS_UNDO}"


def _outcomes(steps: Sequence[Step]) -> Names:
    return {
        step.id: _RESULTS if step.repeat else _RESULT if step.call and not step.for_each else None
        for step in steps
        if step.id
    }


def _names(model: Model, at: Location, scope: Names, *fields: str) -> Findings:
    if "when" in fields and "when" in model.model_fields_set and getattr(model, "when", None) is None:
        yield (*at, "when"), "`when` is empty, and would hold for every call. Give it a condition, or remove it."
    for below, expression in expressions_of(model, *fields):
        yield from (((*at, *below), problem) for problem in _problems(expression, scope))


def _problems(expression: Expression, scope: Names) -> Iterator[str]:
    yield from expression.problems(scope)
    for name, fields in scope.items():
        for used in expression.fields_of(name):
            if fields is _RESULTS:
                yield f"`{name}` is a list, with a result for each repeat. Write `{name}.map(each, each.{used})`."
            elif fields and used not in fields:
                hint = did_you_mean(used, fields) or (f" Write `{name}.data.{used}`." if fields is _RESULT else "")
                yield f"`{name}` has no `{used}`, only {', '.join(f'`{each}`' for each in fields)}.{hint}"
