"""What is wrong with a policy, given the tools that its backends really have."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from cutonce.backends.launcher import BackendHandle
from cutonce.catalog.arguments import Parameters
from cutonce.catalog.catalog import Catalog
from cutonce.catalog.controls import DRY_RUN
from cutonce.catalog.coverage import Coverage, unknown_reads
from cutonce.catalog.resources import ResourceWrite
from cutonce.catalog.rules import Denials
from cutonce.errors import did_you_mean
from cutonce.policy.checks import Findings, atomicity, callable_intents, misused
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.loading import PolicyFile
from cutonce.policy.model import Intent, Merge, Policy, ToolSpec, backend_of
from cutonce.policy.resources import Resource
from cutonce.policy.source import Problem, locate
from cutonce.policy.steps import Reversal, Step
from cutonce.policy.templates import Location, Template

_MOST_TOOLS = {"OpenAI's Chat Completions": 128, "Gemini": 512}


def clashes(file: PolicyFile, catalog: Catalog) -> list[Problem]:
    return [
        Problem(
            file.place("backends", tool.backend),
            f"The name `{tool.exposed}` of `{tool.id}` clashes with {holder}. "
            f"Give this backend `prefix: {tool.backend}_`, or rename or hide the tool under `tools`.",
        )
        for tool, holder in catalog.clashes
    ]


def review(
    file: PolicyFile, catalog: Catalog, handles: Mapping[str, BackendHandle]
) -> tuple[list[Problem], list[Problem]]:
    """Errors and warnings. Nothing is said of the tools of a backend that has yet to list them."""
    listed = {name for name, handle in handles.items() if handle.backend.tools or not handle.backend.problem}
    withheld = catalog.withheld | {
        f"{name}.{tool}": reason for name, handle in handles.items() for tool, reason in handle.backend.withheld.items()
    }
    errors = _Calls(catalog, listed, withheld).everything()
    warnings = [
        *_missed(file.policy, withheld),
        *((("backends", name), text) for name, handle in handles.items() for text in sorted(handle.backend.warnings)),
        *Coverage(file, catalog, listed, withheld).everything(),
        *unknown_reads(catalog),
        *_too_many(catalog),
        *_about_callers(file.policy),
    ]
    return (
        sorted({*clashes(file, catalog), *(Problem(locate(file.document, at), text) for at, text in errors)}),
        sorted({Problem(file.place(*at), text) for at, text in warnings}),
    )


def _about_callers(policy: Policy) -> Findings:
    for name, spec in policy.backends.items():
        for header in (each for each, value in spec.fixed_headers.items() if "${{" in value):
            yield ("backends", name, "headers", header), "This header does not use `caller`, so it is sent as written."
        if spec.exchanges and policy.auth.jwt is None:
            yield ("backends", name, "oauth"), "`flow: exchange` needs callers with a JWT. Set `auth.jwt`."


def _too_many(catalog: Catalog) -> Findings:
    count = len(catalog.definitions)
    if vendors := [f"{vendor} takes at most {most}" for vendor, most in _MOST_TOOLS.items() if count > most]:
        advice = "Add `find` and `script` to `builtins`, so that agents look tools up instead."
        if "find" in catalog.builtin_names:
            advice = "Mark fewer tools `listed`, and leave the rest to `find`."
        yield ("backends",), f"Agents are shown {count:,} tools, and {', and '.join(vendors)}. {advice}"


def _missed(policy: Policy, withheld: Mapping[str, str]) -> Findings:
    """The withheld tools, except those that the policy keeps from agents anyway and does not call itself."""
    entries: list[ToolSpec | Intent] = [*policy.tools.values(), *policy.intents.values()]
    called = policy.reach(step for entry in entries for step in entry.steps())
    called.update(route.call for merge in policy.merges.values() for route in merge.routes if route.call)
    for name, reason in withheld.items():
        first = next((rule for rule in policy.rules if rule.covers(name)), None)
        by_rule = first.gate is Gate.DENY and first.when is None if first else policy.unlisted == "deny"
        hidden = name in policy.tools and policy.tools[name].hidden
        if name in called or not (by_rule or hidden or Denials(policy, name, by_glob=True).always):
            yield ("backends", backend_of(name)), f"`{name}` is withheld. {reason}"


class _Calls:
    """The calls that the policy itself makes, and that could never work."""

    def __init__(self, catalog: Catalog, listed: Collection[str], withheld: Mapping[str, str]) -> None:
        self._catalog = catalog
        self._listed = listed
        self._withheld = withheld

    def everything(self) -> Findings:
        policy = self._catalog.policy
        for name, resource in policy.resources.items():
            yield from self._resource(name, resource, ("resources", name))
        for name, spec in policy.tools.items():
            yield from self._tool(name, spec, ("tools", name))
        for name, intent in policy.intents.items():
            yield from self._intent(name, intent, ("intents", name))
        for name, merge in policy.merges.items():
            yield from self._merge(name, merge, ("merges", name))

    def _resource(self, name: str, resource: Resource, at: Location) -> Findings:
        key = Template(dict.fromkeys(resource.key))
        reads = [
            step if "with_" in step.model_fields_set else step.model_copy(update={"with_": key})
            for step in resource.read
        ]
        yield from self._steps(reads, (*at, "read"), reads_only=True)
        for verb, i, spec in resource.writes():
            here, write = (*at, verb, i), ResourceWrite(name, resource, verb, i, spec)
            yield from self._exists(spec.call, (*here, "call"))
            yield from self._steps(spec.undo, (*here, "undo"), reads_only=False)
            yield from self._steps(spec.listed_by, (*here, "listedBy"), reads_only=True)
            if tool := self._catalog.tools.get(spec.call):
                fields = [spec.fields] if isinstance(spec.fields, str) else spec.fields
                parts = [each for each in write.key_arguments.values() if each]
                for key_name, names in (("key", parts), ("fields", fields), ("with", spec.with_)):
                    yield from _unknown(tool.id, tool.parameters, names, (*here, key_name))

    def _tool(self, name: str, spec: ToolSpec, at: Location) -> Findings:
        yield from self._exists(name, at)
        yield from self._steps(spec.plan, (*at, "plan"), reads_only=True)
        yield from self._reversal(spec, at)
        if tool := self._catalog.tools.get(name):
            yield from _unknown(name, tool.parameters, spec.fixed, (*at, "fixed"))
            # The backend would ignore an argument that it does not know, and write.
            if spec.native_dry_run and isinstance(previewing := spec.native_dry_run.with_.source, dict):
                yield from _unknown(name, tool.parameters, previewing, (*at, "nativeDryRun", "with"))

    def _intent(self, name: str, intent: Intent, at: Location) -> Findings:
        for i, replaced in enumerate(intent.replaces):
            here = (*at, "replaces", i)
            yield from self._exists(replaced.tool, here)
            if replaced.with_:
                yield from _arguments(name, self._catalog.routes[name].parameters, replaced.with_, here)
        yield from self._steps(intent.plan, (*at, "plan"), reads_only=True)
        yield from self._steps(intent.apply, (*at, "apply"), reads_only=False)
        for i, step in enumerate(intent.apply):
            yield from self._reversal(step, (*at, "apply", i))
        yield from atomicity(self._catalog.policy, intent.apply, (*at, "apply"), self._least_risk)

    def _merge(self, name: str, merge: Merge, at: Location) -> Findings:
        declared = self._catalog.routes[name].parameters.names
        for i, route in enumerate(merge.routes):
            here = (*at, "routes", i)
            if route.call is None:
                continue
            yield from self._exists(route.call, (*here, "call"))
            if (tool := self._catalog.tools.get(route.call)) and route.with_:
                yield from _arguments(tool.id, tool.parameters, route.with_, here, tool.spec.fixed)
            elif tool and declared is not None:
                for missing in _missing(tool.parameters, {*declared, *tool.spec.fixed}):
                    advice = "Add it to `input`, or give this route a `with`."
                    yield (*here, "call"), f"`{tool.id}` needs `{missing}`, which `{name}` does not take. {advice}"

    def _reversal(self, write: Reversal, at: Location) -> Findings:
        yield from self._steps(write.after, (*at, "after"), reads_only=True)
        yield from self._steps(write.undo, (*at, "undo"), reads_only=False)

    def _steps(self, steps: Sequence[Step], at: Location, *, reads_only: bool) -> Findings:
        for i, step in enumerate(steps):
            here = (*at, i)
            if step.call is None:
                continue
            if step.calls_intent:
                yield from _arguments(step.call, self._catalog.routes[step.call].parameters, step.with_, here)
                continue
            yield from self._exists(step.call, (*here, "call"), reads_only=reads_only)
            yield from misused(step, here, self._least_risk(step.call), reads_only=reads_only)
            if tool := self._catalog.tools.get(step.call):
                yield from _arguments(tool.id, tool.parameters, step.with_, here, tool.spec.fixed)
                if reads_only and not (tool.gates or step.dry_run or self._catalog.read_only):
                    hide = "To keep it only from agents, make it `hidden` and do not deny it."
                    yield (*here, "call"), f"`{tool.id}` is always denied. Give it a rule with `risk: read`. {hide}"

    def _exists(self, name: str, at: Location, *, reads_only: bool = False) -> Findings:
        if backend_of(name) in self._listed and name not in self._catalog.tools and name not in self._withheld:
            policy, (backend, _, bare) = self._catalog.policy, name.partition(".")
            tools = [each for each in self._catalog.tools.values() if each.gates]
            usable = [each.id for each in tools if not reads_only or Risk.READ in each.risks]
            # An intent is called without a backend's name, and a pack's has its backend's prefix.
            meant = {bare, policy.backends[backend].prefix + bare}.intersection(callable_intents(policy, at))
            yield (
                at,
                f"There is no tool `{name}`.{did_you_mean(min(meant), meant) if meant else did_you_mean(name, usable)}",
            )

    def _least_risk(self, name: str) -> Risk | None:
        tool = self._catalog.tools.get(name)
        return min(tool.risks, default=None) if tool else None


def _arguments(name: str, takes: Parameters, given: Template, at: Location, fixed: Collection[str] = ()) -> Findings:
    if isinstance(given.source, dict):
        yield from _unknown(name, takes, given.source, (*at, "with"))
        for missing in _missing(takes, {*given.source, *fixed}):
            yield (*at, "with"), f"`{name}` needs `{missing}`. Add it under `with`."


def _unknown(name: str, takes: Parameters, given: Collection[str], at: Location) -> Findings:
    for each in takes.unknown(given):
        hint = did_you_mean(each, takes.properties) or f" It takes: {', '.join(takes.properties) or 'none'}."
        yield (*at, each), f"`{name}` has no argument `{each}`.{hint}"


def _missing(takes: Parameters, given: Collection[str]) -> Iterator[str]:
    return (name for name in takes.required if name not in (*given, DRY_RUN))
