"""Turns a route and its arguments into the call that they stand for. It does no I/O and changes nothing."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from cutonce.calls.answers import Refusal, Status
from cutonce.calls.caller import Caller
from cutonce.catalog.controls import Consent
from cutonce.catalog.routes import BuiltinRoute, ClosedRoute, IntentRoute, MergedRoute, ReplacedRoute, Route, ToolRoute
from cutonce.catalog.rules import Decision, Denials, undecidable
from cutonce.catalog.tools import Tool
from cutonce.engine.runtime import Runtime
from cutonce.policy.expressions import ExpressionError, NotYetKnown, Scope, merge_paths, prune
from cutonce.policy.model import MergeRoute, Replacement
from cutonce.policy.templates import Location, Template
from cutonce_adapters.base import Json

Option = TypeVar("Option", MergeRoute, Replacement)


@dataclass(slots=True)
class ResolvedCall:
    """A call as the planner and the gate see it."""

    route: Route
    args: Json
    """Normalised, and without `dryRun` and `confirmToken`."""
    consent: Consent = field(default_factory=Consent)
    tool: Tool | None = None
    """For a plain or merged tool, the backend's tool that `args` are for."""
    rewritten: bool = False
    """The agent asked for something narrower, so it must see the plan and make this call itself."""
    request: Json | None = None
    """The arguments that `route` was called with, by which `apply` makes the same call again."""
    by_id: bool = False
    """It came through `apply`."""
    refuses_gated_reads: bool = False
    """It is a script's read, so no gate can hold back what it finds."""

    @property
    def builtin(self) -> str | None:
        return self.route.kind if isinstance(self.route, BuiltinRoute) else None

    @property
    def redact(self) -> Iterable[str]:
        return self.tool.spec.redact if self.tool else self.route.redact


@dataclass(slots=True)
class Hop:
    """A route that a call came to, with the arguments that it came with."""

    route: Route
    args: Json
    checked: tuple[Denials, Scope] | None = None
    """The `deny` entries that were asked here, and what they saw."""
    option: MergeRoute | Replacement | None = None
    """The entry of the policy that sent the call on."""
    source: Location = ()
    """Where that entry is."""


@dataclass(slots=True)
class Resolution:
    """Has either a `call` or an `error`. The rest says how far the call got."""

    hops: list[Hop]
    call: ResolvedCall | None = None
    error: Exception | None = None
    denial: Decision | None = None
    """The decision behind the error, if one is."""
    tool: Tool | None = None
    via: str | None = None
    """The intent, merge or builtin that backend calls come through."""
    target: str | None = None
    """The last tool, intent, merge or builtin that the call reached."""


def resolve(
    runtime: Runtime, route: Route, args: Json, caller: Caller, *, partial: bool = False, nested: bool = False
) -> Resolution:
    """`partial` says that some arguments are not known, so they are normalised and not checked.

    `nested` says that the call is part of another, so an error must say which tool it is about.
    """
    resolver = _Resolver(runtime, caller, partial, nested)
    try:
        resolver.found.call = resolver.follow(route, args)
    except (Refusal, ExpressionError, NotYetKnown) as error:
        resolver.found.error = error
    return resolver.found


class _Resolver:
    __slots__ = ("_caller", "_nested", "_partial", "_runtime", "found")

    def __init__(self, runtime: Runtime, caller: Caller, partial: bool, nested: bool) -> None:
        self.found = Resolution([])
        self._runtime = runtime
        self._caller = caller
        self._partial = partial
        self._nested = nested

    def follow(self, route: Route, args: Json) -> ResolvedCall:
        self.found.hops.append(hop := Hop(route, args))
        args, consent = route.controls.split(args)
        if isinstance(route, ToolRoute):
            return self._tool(route, route.tool, route.applying(args), consent, args)
        if isinstance(route, ClosedRoute):
            raise Refusal(Status.DENIED, route.reason)
        if isinstance(route, ReplacedRoute):
            intent = self.follow(*self._rewrite(hop, route, args))
            return replace(intent, consent=Consent(dry_run=True), rewritten=True)
        self.found.via = self.found.target = route.name
        given = args  # Normalising leaves out blank arguments, which must not widen a DELETE.
        args = route.parameters.normalise(route.applying(args), partial=self._partial)
        if isinstance(route, MergedRoute):
            tool, args = self._delegate(hop, route, args)
            tool.check_given(given, route.parameters)
            return self._tool(route, tool, args, consent, given)
        for step in route.intent.apply if isinstance(route, IntentRoute) else ():
            if (written := self._runtime.catalog.tools.get(str(step.call))) and written.minds_blanks:
                used = merge_paths(hole.paths for _, hole in step.with_.holes).get("args", {})
                written.check_given(prune(given, used), route.parameters)
        return ResolvedCall(route, args, consent, request=given)

    def _tool(self, route: Route, tool: Tool, args: Json, consent: Consent, request: Json) -> ResolvedCall:
        self.found.tool, self.found.target = tool, tool.id
        try:
            # For a tool that is always denied, advice on its arguments would only mislead.
            args = tool.complete(args, self._caller, partial=self._partial or not tool.gates)
        except Refusal as refusal:
            raise (in_call(tool, refusal) if self._nested else refusal) from None
        return ResolvedCall(route, args, consent, tool, request=request)

    def _delegate(self, hop: Hop, route: MergedRoute, args: Json) -> tuple[Tool, Json]:
        """The backend call that a call to a merge stands for."""
        scope = route.scope(args, self._caller)
        hop.checked = route.denials, {**scope, "tool": route.name}
        options = [(("merges", route.name, "routes", i), each) for i, each in enumerate(route.merge.routes)]
        if (option := self._choose(hop, options, scope)) is None:
            raise Refusal(
                Status.INVALID, f"`{route.name}` cannot do anything with these arguments. See its description."
            )
        if option.error:
            raise Refusal(Status.INVALID, option.error.text(scope))
        tool = self._runtime.tool(str(option.call))
        if option.with_:
            return tool, _rendered(option.with_, scope)
        return tool, {key: value for key, value in args.items() if key in tool.parameters.properties}

    def _rewrite(self, hop: Hop, route: ReplacedRoute, args: Json) -> tuple[Route, Json]:
        """The call to an intent that a call to a replaced tool stands for."""
        tool = route.tool
        self.found.target = tool.id
        if options := [(("intents", name, "replaces"), each) for name, each in route.replacements if each.rewrites]:
            scope = tool.scope(tool.complete(args, self._caller, partial=self._partial), self._caller)
            hop.checked = tool.rulebook.denials, scope
            if option := self._choose(hop, options, scope):
                intent = self._runtime.catalog.routes[str(hop.source[1])]
                args = _rendered(option.with_, scope) if option.with_ else scope["args"]
                return intent, intent.controls.split(args)[0]
        intents = " or ".join(f"`{name}`" for name in dict(route.replacements))
        raise Refusal(Status.DENIED, f"`{route.name}` is not available by itself. Call {intents} instead.")

    def _choose(self, hop: Hop, options: Iterable[tuple[Location, Option]], scope: Scope) -> Option | None:
        """The first option whose condition holds. Raises if a `deny` entry holds, or a condition fails."""
        assert hop.checked
        denial, chosen = hop.checked[0].check(hop.checked[1]), None
        for source, option in options:
            try:
                if option.when and not option.when.holds(scope):
                    continue
            except (ExpressionError, NotYetKnown) as error:
                if isinstance(error, NotYetKnown) and not denial:
                    raise
                denial = denial or undecidable(error, source)
            hop.source, hop.option, chosen = source, option, option
            break
        if denial:
            self.found.denial = denial
            raise Refusal(Status.DENIED, denial.reason)
        return chosen


def in_call(tool: Tool, refusal: Refusal) -> Refusal:
    return Refusal(refusal.status, f"In the call to `{tool.id}`: {refusal}")


def batched(runtime: Runtime, entry: Json) -> Route:
    """The route of one call of a batch."""
    route = runtime.route(entry["tool"])
    if not isinstance(route, ToolRoute | MergedRoute):
        raise Refusal(Status.DENIED, f"`{route.name}` cannot be part of a batch, which takes listed plain tools only.")
    return route


def _rendered(arguments: Template, scope: Json) -> Json:
    if not isinstance(args := arguments.render(scope), dict):
        raise ExpressionError("`with` must give a map of arguments.")
    return args
