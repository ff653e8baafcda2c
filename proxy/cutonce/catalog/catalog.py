"""The table of names."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

from cutonce.backends.rating import Rater
from cutonce.calls.caller import Caller
from cutonce.catalog.arguments import Parameters
from cutonce.catalog.audience import denied_names
from cutonce.catalog.controls import DRY_RUN, Controls, without
from cutonce.catalog.routes import (
    BUILTINS,
    BuiltinRoute,
    ClosedRoute,
    DeclaredRoute,
    IntentRoute,
    MergedRoute,
    ReplacedRoute,
    Route,
    ToolRoute,
)
from cutonce.catalog.rules import READ_ONLY, Decision, Denials, combine
from cutonce.catalog.search import LONGEST_QUERY, ToolIndex, overview
from cutonce.catalog.secrets import secret_inputs
from cutonce.catalog.signatures import signature
from cutonce.catalog.terse import terse
from cutonce.catalog.tools import Objection, Tool, digested
from cutonce.policy.fields import NAME, Gate, Risk
from cutonce.policy.model import Declared, Intent, Merge, Policy, backend_of
from cutonce.policy.pins import Pins
from cutonce.policy.steps import Step
from cutonce_adapters.base import Json
from cutonce_adapters.mcp.apps import is_for_model
from cutonce_adapters.wire import member

_FOUND = 8
_MOST_CALLERS, _MOST_LISTS = 1000, 64
_PASSABLE = {Gate.ALLOW, Gate.PREVIEW, Gate.CONFIRM, Gate.APPROVE}


class Catalog:
    def __init__(
        self,
        policy: Policy,
        listed: Mapping[str, list[Any]],
        *,
        objections: Mapping[str, Objection] | None = None,
        raters: Mapping[str, Mapping[str, Rater]] | None = None,
        pins: Pins | None = None,
        read_only: bool = False,
        previous: "Catalog | None" = None,
    ) -> None:
        """`listed` has each backend's tool definitions. In a clash, `previous` keeps a name where it was."""
        self.policy = policy
        self.read_only = read_only
        self._raters = raters or {}
        self.tools: dict[str, Tool] = {}
        self.withheld: dict[str, str] = {}
        """Tools that cannot be called at all, each with the reason."""
        self.clashes: list[tuple[Tool, str]] = []
        """Tools that lost their name, each with what holds it."""
        self.routes: dict[str, Route] = {}
        for backend in policy.backends:
            self._admit(backend, listed.get(backend, []), objections.get(backend) if objections else None)
        unpinned = list(self._withhold_unpinned(pins)) if pins else []
        self._terse = "apply" in policy.builtins and not read_only
        """Plans are applied by their id, so the list need not say everything."""
        hidden = self._hidden()
        taken = {*policy.intents, *policy.merges, *policy.tripwires}
        taken.update(tool.exposed for tool in self.tools.values() if tool.gates and tool.id not in hidden)
        self.builtin_names = {kind: f"cutonce_{kind}" if kind in taken else kind for kind in policy.builtins}
        declared = {route.name: route for route in self._declared()}
        self._name_tools([tool for tool in self.tools.values() if tool.id not in hidden], declared, previous)
        self.routes |= declared
        for tool_id, route in hidden.items():
            self.routes.setdefault(self.tools[tool_id].exposed, route)
        for route in unpinned:
            self.routes.setdefault(route.name, route)
        shown = [route.definition for route in self.routes.values() if route.definition and self._lists(route)]
        self._shown = [each | {"inputSchema": terse(each["inputSchema"])} if self._terse else each for each in shown]
        self._denied = lru_cache(_MOST_CALLERS)(self._denied_to)
        self._without = lru_cache(_MOST_LISTS)(self._listed_without)
        self.definitions = self._without(frozenset())

    def _listed_without(self, denied: frozenset[str]) -> list[Json]:
        listed = {each["name"]: each for each in self._shown if each["name"] not in denied}
        if find := listed.get(self.builtin_names.get("find")):
            unlisted = [name for name in self._searched if name not in listed and name not in denied]
            listed[find["name"]] = find | {"description": f"{find['description']} {overview(unlisted)}".strip()}
        return list(listed.values())

    def denied_to(self, caller: Caller) -> frozenset[str]:
        """The names that are kept out of this caller's list."""
        return self._denied(caller.id, caller.roles) if self.policy.auth.list_by_caller else frozenset()

    def definitions_for(self, caller: Caller) -> list[Json]:
        """Callers who see the same tools get the same list."""
        return self._without(denied) if (denied := self.denied_to(caller)) else self.definitions

    def _denied_to(self, caller_id: str, roles: tuple[str, ...]) -> frozenset[str]:
        shown = [route for route in self.routes.values() if route.definition]
        return denied_names(self.policy, self.tools, shown, Caller(caller_id, roles))

    @cached_property
    def functions(self) -> frozenset[str]:
        """The names that a script can call. A tripwire, or a tool that is always denied, is there to refuse."""
        return frozenset(
            name
            for name, route in self.routes.items()
            if isinstance(route, ToolRoute | DeclaredRoute) or (isinstance(route, ClosedRoute) and route.tripwire)
            if is_for_model(route.definition or {})
        )

    @cached_property
    def writes(self) -> frozenset[str]:
        """The functions that no arguments make a read."""
        routes = self.routes.items()
        return frozenset(
            name for name, each in routes if isinstance(each, ToolRoute) and Risk.READ not in each.tool.risks
        )

    def find(self, query: str, denied: frozenset[str] = frozenset()) -> list[tuple[Route, bool]]:
        """The tools that match best, each with whether to show it whole. A query of names alone gets only those."""
        words = dict.fromkeys(re.findall(r"[\w-]+", query[:LONGEST_QUERY]))
        named = [each for each in words if each in self._searched and each not in denied]
        ranked = [] if len(named) == len(words) else self._index.search(query, _FOUND + len(denied))
        ranked = [name for name in ranked if name not in denied][:_FOUND]
        return [(self.routes[name], name in named + ranked[:1]) for name in dict.fromkeys(ranked + named)]

    @cached_property
    def _index(self) -> ToolIndex:
        return ToolIndex(self._searched.values())

    @cached_property
    def _searched(self) -> dict[str, Json]:
        routes = [each for each in self.routes.values() if not isinstance(each, BuiltinRoute | ClosedRoute)]
        return {each.name: each.definition for each in routes if each.definition and is_for_model(each.definition)}

    def signature(self, route: Route, output: Json | None = None, outline: Any = None, *, whole: bool = False) -> str:
        assert route.definition
        controls = [DRY_RUN, route.controls.token_name] if route.controls.gated else []
        schema = without(route.definition["inputSchema"], controls)
        return signature(route.definition | {"inputSchema": schema, "outputSchema": output}, outline, whole=whole)

    def _lists(self, route: Route) -> bool:
        if "find" not in self.builtin_names or not isinstance(route, ToolRoute):
            return True
        return route.tool.spec.listed or not is_for_model(route.tool.definition)  # An app cannot use `find`.

    def _admit(self, backend: str, definitions: list[Any], objection: Objection | None) -> None:
        raters = self._raters.get(backend)
        for i, definition in enumerate(definitions):
            try:
                tool = Tool(
                    self.policy, backend, definition, read_only=self.read_only, objection=objection, raters=raters
                )
                self.tools.setdefault(tool.id, tool)
            except ValueError as error:
                name = definition.get("name") if isinstance(definition, dict) else None
                self.withheld[f"{backend}.{name or f'#{i + 1}'}"] = str(error)

    def _withhold_unpinned(self, pins: Pins) -> Iterator[Route]:
        for tool in list(self.tools.values()):
            if not tool.is_clients and (objection := pins.objection(tool.id, tool.definition)):
                del self.tools[tool.id]
                self.withheld[tool.id] = objection
                yield ClosedRoute(reason=f"This tool is withheld. {objection}", **_unlisted(tool))

    def _name_tools(self, tools: list[Tool], declared: dict[str, Route], previous: "Catalog | None") -> None:
        wanted = Counter((tool.backend, tool.exposed) for tool in tools)
        routes = previous.routes.values() if previous else ()
        incumbents = {route.tool.id for route in routes if isinstance(route, ToolRoute) and route.definition}
        holders: dict[str, Tool] = {}
        for tool in sorted(tools, key=lambda tool: (not tool.gates, not tool.spec.name, tool.id not in incumbents)):
            name = tool.exposed
            if wanted[tool.backend, name] > 1 and not tool.spec.name and not re.fullmatch(NAME, tool.name):
                name = digested(self.policy.backends[tool.backend].prefix + tool.name)  # `a.b` beside `a_b`.
            if name not in declared and name not in holders:
                holders[name] = tool
            elif tool.gates:
                self.clashes.append((tool, f"`{holders[name].id}`" if name in holders else "a name in the policy"))
        names = {tool.id: name for name, tool in holders.items()}
        self.routes = {names[tool.id]: self._tool_route(names[tool.id], tool) for tool in tools if tool.id in names}

    def _tool_route(self, name: str, tool: Tool) -> ToolRoute:
        spec = tool.spec
        reach = self.policy.reach(spec.steps())
        controls = Controls(self._gates_of(tool), tool.parameters.properties, writes=tool.risks != {Risk.READ})
        definition = {key: value for key, value in tool.definition.items() if value is not None and key != "execution"}
        definition |= {
            "name": name,
            "inputSchema": controls.advertise(without(tool.parameters.schema, spec.fixed), by_id=self._terse),
        }
        if spec.description is not None:
            definition["description"] = spec.description
        if controls.may_plan or spec.returns or spec.redact_result or self.policy.limits.result_bytes:
            definition.pop("outputSchema", None)  # Clients would reject a plan, or any result that we reshape.
        if tool.risks != {Risk.READ} and member(definition, "annotations").get("readOnlyHint"):
            definition["annotations"] = {**definition["annotations"], "readOnlyHint": False}
        return ToolRoute(
            name=name,
            tool=tool,
            parameters=tool.parameters,
            controls=controls,
            backends=frozenset([tool.backend, *map(backend_of, reach)]),
            redact=tuple(spec.redact),
            definition=definition if tool.gates else None,
        )

    def _hidden(self) -> dict[str, Route]:
        """By tool, what becomes of a call to its old name."""
        reasons = {name: "This tool is not available." for name, spec in self.policy.tools.items() if spec.hidden}
        for name, merge in self.policy.merges.items():
            reasons |= {route.call: f"Call `{name}` instead." for route in merge.routes if route.call}
        hidden: dict[str, Route] = {}
        for tool in self.tools.values():
            replacements = [
                (name, each)
                for name, intent in self.policy.intents.items()
                for each in intent.replaces
                if each.tool == tool.id
            ]
            if not replacements and tool.id not in reasons:
                continue
            if replacements:
                hidden[tool.id] = ReplacedRoute(tool=tool, replacements=replacements, **_unlisted(tool))
            else:
                hidden[tool.id] = ClosedRoute(reason=reasons[tool.id], **_unlisted(tool))
        return hidden

    def _declared(self) -> Iterator[Route]:
        policy = self.policy
        for name, intent in policy.intents.items():
            yield self._intent_route(name, intent)
        for name, merge in policy.merges.items():
            yield self._merged_route(name, merge)
        for name, tripwire in policy.tripwires.items():
            yield ClosedRoute(reason=tripwire.message, tripwire=True, **self._listing(name, tripwire, {Gate.ALLOW}))
        for kind in self.builtin_names:
            yield self.builtin(kind)

    def route_to(self, tool_id: str | None) -> Route | None:
        """The name by which an agent reaches a backend's tool, if it has one."""
        routes = (each for each in self.routes.values() if isinstance(each, ToolRoute | ReplacedRoute))
        return next((each for each in routes if each.tool.id == tool_id), None)

    def listed_builtin(self, kind: Any) -> str | None:
        """The name by which an agent can call it, if it can."""
        name = self.builtin_names.get(kind)
        return name if name and self.routes[name].definition else None

    def builtin(self, kind: Any) -> BuiltinRoute:
        description, few = BUILTINS[kind]["description"], self.policy.limits.unpreviewed_writes
        description += f" Up to {few} undoable writes may run with no preview." if few and kind == "script" else ""
        declared = Declared.model_construct(description=description, input=BUILTINS[kind]["inputSchema"])
        reads = kind == "find" or (self.read_only and kind in ("batch", "script"))
        gates = {Gate.ALLOW} if reads else set() if self.read_only else {Gate.ALLOW} if kind == "apply" else _PASSABLE
        redact = tuple({f"calls.args.{name}" for spec in self.policy.tools.values() for name in spec.redact})
        return BuiltinRoute(
            kind=kind,
            backends=frozenset(self.policy.backends),
            redact=redact,
            **self._listing(self.builtin_names.get(kind, kind), declared, gates, reads=kind == "find"),
        )

    def _intent_route(self, name: str, intent: Intent) -> Route:
        policy = self.policy
        reach = policy.reach(intent.steps())
        applied = [self.tools.get(step.call) for step in policy.flatten(intent.apply, "apply") if step.call]
        redact = secret_inputs(policy, intent.steps())
        if self.read_only and any(tool is None or Risk.READ not in tool.risks for tool in applied):
            return ClosedRoute(reason=READ_ONLY, redact=redact, **self._listing(name, intent, set()))
        return IntentRoute(
            intent=intent,
            vars=policy.vars_for(reach),
            denials=Denials(policy, name, by_glob=False),
            backends=frozenset(map(backend_of, reach)),
            redact=redact,
            **self._listing(name, intent, self._intent_gates(intent), reads=not intent.apply),
        )

    def _intent_gates(self, intent: Intent) -> set[Gate]:
        """An intent meets the strictest gate among the calls that it turns out to make."""

        def of(step: Step, unlisted: set[Gate]) -> set[Gate]:
            if inner := self.policy.intents.get(str(step.call)):
                # A call that turns out to have nothing to do meets no gate of its own.
                return self._intent_gates(inner) | {Gate.ALLOW}
            if (tool := self.tools.get(str(step.call))) is None:
                return unlisted
            return {
                combine(self.policy.gates, [Decision(risk, gate)], bundled=True, undoable=undoable).gate
                for risk, gate, undoable in product(tool.risks, self._gates_of(tool), (False, True))
            } or {Gate.DENY}

        reads = [of(step, {self.policy.gates.read}) for step in intent.plan if step.call]
        calls = [step for step in intent.apply if step.call]
        writes = [of(step, _PASSABLE) for step in calls]
        certain = [min(gates) for gates, step in zip(writes, calls, strict=True) if not (step.when or step.for_each)]
        # A plan that is not empty makes at least one of the calls in `apply`, and all that have no condition.
        floor = max([intent.own_gate or Gate.ALLOW, min(map(min, writes), default=self.policy.gates.read), *certain])
        raised = {self.policy.gates.destructive} if intent.destructive_when else set()
        return {max(gate, floor) for gate in raised.union({floor}, *reads, *writes)}

    def _merged_route(self, name: str, merge: Merge) -> MergedRoute:
        targets = {route.call for route in merge.routes if route.call}
        reach = targets.union(
            *(self.policy.reach(self.tools[each].spec.steps()) for each in targets & self.tools.keys())
        )
        gates = set().union(
            *(self._gates_of(self.tools[each]) if each in self.tools else _PASSABLE for each in targets)
        )
        reads = all(each in self.tools and self.tools[each].risks <= {Risk.READ} for each in targets)
        return MergedRoute(
            merge=merge,
            vars=self.policy.vars_for(targets),
            denials=Denials(self.policy, name, by_glob=False),
            backends=frozenset(map(backend_of, reach)),
            redact=secret_inputs(self.policy, merge.routes),
            **self._listing(name, merge, gates if targets else {Gate.ALLOW}, reads=reads),
        )

    def _gates_of(self, tool: Tool) -> set[Gate]:
        """The gates that a call might meet, counting those of the reads that plan it."""
        steps = [*tool.spec.plan, *(step for each in tool.resource_writes for step in each.resource.read)]
        reads = [self.tools[each] for each in self.policy.reach(iter(steps)) if each in self.tools]
        return tool.gates | {max(own, gate) for own in tool.gates for read in reads for gate in read.gates}

    def _listing(self, name: str, declared: Declared, gates: set[Gate], *, reads: bool = False) -> Json:
        """The fields of a route for a tool that the policy declares. With no gate to pass, it is not listed."""
        parameters = Parameters(declared.input, self.policy.limits.nesting, defaults=isinstance(declared, Intent))
        controls = Controls(gates, parameters.properties, writes=not reads)
        definition = {
            "name": name,
            "description": declared.description,
            "inputSchema": controls.advertise(declared.input, by_id=self._terse),
        }
        definition |= {"annotations": {"readOnlyHint": True}} if reads else {}
        listed = definition if gates - {Gate.DENY} else None
        return {"name": name, "parameters": parameters, "controls": controls, "definition": listed}


def _unlisted(tool: Tool) -> Json:
    """The fields of a route for a tool's own name, which agents are not shown and may still call."""
    controls = Controls(_PASSABLE, tool.parameters.properties)
    return {
        "name": tool.exposed,
        "parameters": tool.parameters,
        "controls": controls,
        "redact": tuple(tool.spec.redact),
    }
