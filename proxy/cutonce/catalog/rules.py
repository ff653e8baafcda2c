"""Gives a call its risk and gate. Pure: the same arguments always get the same decision."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from cutonce.backends.rating import Rating
from cutonce.catalog.guess.calls import by_call, rating_of
from cutonce.catalog.guess.guess import Guess, guess
from cutonce.catalog.resources import ResourceWrite
from cutonce.policy.expressions import UNKNOWN, ExpressionError, NotYetKnown, Scope
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.model import Gates, Matcher, Policy, Rule
from cutonce.policy.templates import Location
from cutonce_adapters.base import Json

READ_ONLY = "The proxy is read-only."


@dataclass(frozen=True, slots=True)
class Decision:
    risk: Risk
    gate: Gate
    reason: str = ""
    source: Location = ()
    """The part of the policy that decided."""
    undoable: Gate | None = None
    """The gate instead, if the call's plan turns out to have an undo for every write."""
    rule: Rule | None = None
    """The one that matched first, which may name approvers and a time to live."""
    ungrantable: bool = False
    """OPA or a guard asks for a person, so no grant can stand in for one."""

    @property
    def least(self) -> Gate:
        return min(self.gate, self.undoable) if self.undoable else self.gate

    def at_least(self, gate: Gate) -> "Decision":
        undoable, ungrantable = self.undoable and max(self.undoable, gate), self.ungrantable or gate >= Gate.APPROVE
        return replace(self, gate=max(self.gate, gate), undoable=undoable, ungrantable=ungrantable)


class Denials:
    """The `deny` entries that hold for one name."""

    def __init__(self, policy: Policy, name: str, *, by_glob: bool) -> None:
        self.entries = [
            (i, deny) for i, deny in enumerate(policy.deny) if (deny.covers(name) if by_glob else name in deny.tools)
        ]
        self.always = any(deny.when is None for _, deny in self.entries)
        self.ask_risk = any(deny.when and "risk" in deny.when.names for _, deny in self.entries)

    def check(self, scope: Scope, risk: Risk | None = None) -> Decision | None:
        """Without a `risk`, an entry that asks for it is passed over, and must be checked once that is known."""
        scope = {**scope, "risk": risk.value if risk else UNKNOWN} if self.ask_risk else scope
        for i, deny in self.entries:
            try:
                if _holds(deny, scope):
                    return Decision(
                        risk or Risk.DESTRUCTIVE, Gate.DENY, deny.reason or "The policy denies this call.", ("deny", i)
                    )
            except ExpressionError as error:
                return undecidable(error, ("deny", i))
        return None

    def surely(self, scope: Scope) -> bool:
        """Whether one holds, whatever the names that are missing from the scope turn out to be."""
        return any(_known(deny, scope) for _, deny in self.entries)


class Rulebook:
    """The part of a policy that bears on one tool, so that a call costs the same however long the policy is."""

    def __init__(
        self,
        policy: Policy,
        tool: str,
        definition: Json,
        *,
        read_only: bool,
        rated: bool = False,
        writes: Sequence[ResourceWrite] = (),
    ) -> None:
        """`rated` says that each call comes with a rating, which takes the place of the guess. So do `writes`."""
        self.denials = Denials(policy, tool, by_glob=True)
        self.rules: list[tuple[int, Rule]] = []
        for i, rule in enumerate(policy.rules):
            if rule.covers(tool):
                self.rules.append((i, rule))
                if rule.when is None and rule.risk:
                    break
        self._trusts_undo = all(rule.trust_undo or rule.when or not rule.covers(tool) for rule in policy.rules)
        self._policy = policy
        self._definition = definition
        self._read_only = read_only
        self._rated = rated
        guessed = policy.unlisted == "guess" and not any(rule.when is None and rule.risk for _, rule in self.rules)
        self._of_resources = [rating for each in writes for rating in each.possible]
        self._unguessed = any(each.spec.when is None for each in writes)
        self.call_guess = by_call(definition) if guessed and not (rated or self._unguessed) else None
        """What rates each call, if the guess depends on the arguments."""
        certain = not (rated or writes or self.call_guess) and not any(rule.when for _, rule in self.rules)
        self._constant = self._resolve(iter(self.rules)) if certain else None

    def decide(self, scope: Scope, rating: Rating | None = None) -> Decision:
        if rating and rating.forbidden:
            return Decision(rating.risk, Gate.DENY, rating.reason)
        decision = self._constant
        if decision is None:
            try:
                decision = self._resolve(((i, rule) for i, rule in self.rules if _holds(rule, scope)), rating)
            except ExpressionError as error:
                return undecidable(error, ("rules",))
        return self.denials.check(scope, decision.risk) or decision

    def raised(self, decision: Decision, scope: Scope, source: Location) -> Decision:
        """The decision for a call that has turned out to be destructive."""
        gate = max(decision.gate, self._policy.gates.destructive)
        reason = "With these arguments, the call is destructive."
        raised = Decision(Risk.DESTRUCTIVE, gate, reason, source, rule=decision.rule, ungrantable=decision.ungrantable)
        return (self.denials.ask_risk and self.denials.check(scope, raised.risk)) or self._limited(raised)

    @cached_property
    def possible(self) -> list[Decision]:
        """Every decision that some arguments could get, `deny` entries with a condition aside."""
        if self.denials.always:
            return [Decision(Risk.DESTRUCTIVE, Gate.DENY)]
        return self._possible(self.rules)

    def always_denies(self, scope: Scope) -> bool:
        """Whether every call is denied, whatever the names that are missing from the scope turn out to be."""
        rules = [
            (i, rule.model_copy(update={"when": None}) if known and rule.when else rule)
            for i, rule in self.rules
            if (known := _known(rule, scope)) is not False
        ]
        risks = {each.risk for each in self._possible(rules) if each.gate is not Gate.DENY}
        return all(self.denials.surely({**scope, "risk": risk.value}) for risk in risks)

    def _possible(self, rules: list[tuple[int, Rule]]) -> list[Decision]:
        found = []
        ratings: Sequence[Rating | None] = [Rating(risk, "") for risk in Risk] if self._rated else [None]
        ratings = self.call_guess.possible if self.call_guess else ratings
        ratings = [*self._of_resources, *(() if self._unguessed else ratings)]
        for first in range(len(rules) + 1):
            rest = rules[first + 1 :]
            # If the last rule always gives a risk, no call gets past it.
            skips = range(len(rest) + (not (rest and rest[-1][1].when is None and rest[-1][1].risk)))
            found += [
                self._resolve(iter(rules[first : first + 1] + rest[skip:]), rating)
                for skip in skips
                for rating in ratings
            ]
            if first < len(rules) and rules[first][1].when is None:
                break
        found += [replace(each, gate=each.undoable, undoable=None) for each in found if each.undoable]
        raised = self._policy.opa.gates if self._policy.opa else ()
        return found + [Decision(each.risk, gate) for each in found for gate in raised if gate > each.gate]

    def _resolve(self, matches: Iterator[tuple[int, Rule]], rating: Rating | None = None) -> Decision:
        """The first match decides. If it names only a gate, the risk comes from those after it."""
        i, first = next(matches, (0, None))
        if first is None:
            return self._limited(self._unruled(rating))
        risk = first.risk or next((rule.risk for _, rule in matches if rule.risk), None) or self._unruled(rating).risk
        decision = replace(self._by_risk(risk, first.reason, ("rules", i)), rule=first)
        trusts_undo = first.trust_undo if "trust_undo" in first.model_fields_set else self._trusts_undo
        if first.gate or not trusts_undo:
            decision = replace(decision, gate=first.gate or decision.gate, undoable=None)
        if first.approvers and not first.gate:
            decision = replace(decision.at_least(Gate.APPROVE), ungrantable=False)
        return self._limited(decision)

    def _by_risk(self, risk: Risk, reason: str, source: Location) -> Decision:
        gates = self._policy.gates
        return Decision(risk, gates.of(risk), reason, source, gates.undoable if risk is Risk.REVERSIBLE else None)

    def _unruled(self, rating: Rating | None) -> Decision:
        if rating and (self._policy.unlisted == "guess" or rating.source != ("unlisted",)):
            return self._by_risk(rating.risk, rating.reason, rating.source)
        return self._unlisted

    @cached_property
    def _unlisted(self) -> Decision:
        policy = self._policy
        if policy.unlisted == "deny":
            return Decision(Risk.DESTRUCTIVE, Gate.DENY, "No rule allows this call.", ("unlisted",))
        found = guess(self._definition) if policy.unlisted == "guess" else Guess(Risk.DESTRUCTIVE, "`unlisted` says so")
        return self._by_risk(found.risk, rating_of(found).reason, ("unlisted",))

    def _limited(self, decision: Decision) -> Decision:
        if self._read_only and decision.risk > Risk.READ:
            return Decision(decision.risk, Gate.DENY, READ_ONLY)
        return decision


def undecidable(error: Exception | str, source: Location) -> Decision:
    return Decision(
        Risk.DESTRUCTIVE, Gate.DENY, f"The policy could not decide, so the call is refused: {error}", source
    )


def _known(matcher: Matcher, scope: Scope) -> bool | None:
    """None if it depends on a name that the scope lacks. In CEL, `true || missing` is still true."""
    try:
        return _holds(matcher, scope)
    except ExpressionError:
        return None


def _holds(matcher: Matcher, scope: Scope) -> bool:
    try:
        return matcher.when is None or matcher.when.holds(scope)
    except NotYetKnown:
        return False  # The call is decided again when it is sent.


def combine(gates: Gates, parts: Sequence[Decision], *, bundled: bool = False, undoable: bool = False) -> Decision:
    """The first of the strictest decisions, with the highest risk of them all.

    Parts that are `bundled` also meet the gate of that risk, whatever a rule says of each. `undoable` says that every
    write has an undo, which counts only if none is destructive.
    """
    risk = max((each.risk for each in parts), default=Risk.READ)
    undoable = undoable and risk is Risk.REVERSIBLE
    met = [replace(each, gate=each.undoable) if undoable and each.undoable else each for each in parts]
    if bundled:
        met.append(Decision(risk, gates.of(risk, undoable=undoable), source=("gates",)))
    return replace(max(met, key=lambda each: each.gate), risk=risk, undoable=None)
