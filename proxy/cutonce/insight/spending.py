"""Adds up what logged calls would have spent of a policy's budgets. Where a value is masked, that is a range."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, NamedTuple

from cutonce.calls.answers import Status
from cutonce.calls.caller import Caller
from cutonce.catalog.catalog import Catalog
from cutonce.catalog.rules import Decision
from cutonce.engine.gating.standing import signature
from cutonce.insight.verdict import Verdict, unmasked
from cutonce.policy.expressions import ExpressionError, NotYetKnown
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.model import Budget
from cutonce_adapters.base import Json


class _Charge(NamedTuple):
    at: float
    least: Fraction
    most: Fraction
    over: bool | None = None
    """Whether it was past the budget's `max`. None if that is in doubt."""


@dataclass
class _Account:
    least: Fraction = Fraction()
    most: Fraction = Fraction()
    charges: OrderedDict[object, _Charge] = field(default_factory=OrderedDict)
    """By plan, oldest first. A plan that was held and then applied is in the log twice, and spends once."""

    def add(self, plan: object, charge: _Charge) -> None:
        self.charges[plan] = charge
        self.least, self.most = self.least + charge.least, self.most + charge.most

    def forget(self, until: float) -> None:
        while self.charges and next(iter(self.charges.values())).at <= until:
            _, charge = self.charges.popitem(last=False)
            self.least, self.most = self.least - charge.least, self.most - charge.most

    def overspends(self, charge: _Charge, limit: Fraction) -> bool | None:
        if charge.least and self.least + charge.least > limit:
            return True
        return None if charge.most and self.most + charge.most > limit else False


class Spending:
    """Takes the rows of `History.in_order`."""

    def __init__(self, resets: Iterable[tuple[float, str, str]]) -> None:
        self._resets = deque(resets)
        self._accounts: dict[tuple[str, str], _Account] = defaultdict(_Account)

    def weigh(
        self, row: Any, catalog: Catalog, caller: Caller, verdict: Verdict, standing: Json, *, was_held: bool
    ) -> None:
        """Adds the budgets' gates to the verdict. A call spends if it ran, or `was_held` and would now run at once."""
        while self._resets and self._resets[0][0] <= row.at:
            self._accounts.pop(self._resets.popleft()[1:], None)
        # The plan has an intent's or a script's real writes, which cannot be worked out again.
        is_same_plan = row.calls and verdict.target in (None, row.target)
        writes = [each for each in row.calls if each["risk"] != Risk.READ] if is_same_plan else verdict.writes
        plan, due = row.plan_id or row.id, []
        for name, budget in catalog.policy.budgets.items():
            try:
                charge = _charge(budget, writes, catalog, replace(caller, at=row.at))
            except ExpressionError as error:
                _meet(verdict, name, Gate.DENY, f"cannot count it: {error}")
                continue
            if not charge.most:
                continue
            account = self._accounts[name, budget.account(caller)]
            account.forget(row.at - budget.window)
            if plan in account.charges:
                over = account.charges[plan].over
            else:
                # The log knows better than a sum where this very budget ran out, as when calls raced.
                ran_out = signature(name, budget) in standing.get("budgets", ())
                over = ran_out or account.overspends(charge, _exact(budget.max))
                due.append((account, charge._replace(over=over)))
            if over:
                _meet(verdict, name, Gate(budget.then), "has run out.")
            elif over is None:
                verdict.doubt([Gate(budget.then)], f"the budget `{name}` may run out")
        ran = row.status == Status.NEEDS_ATTENTION or (row.status in (Status.PASSED, Status.APPLIED) and not row.error)
        highest = Gate.APPROVE if ran else Gate.ALLOW
        for account, charge in due if (ran or was_held) and verdict.least <= highest else ():
            account.add(plan, charge if verdict.most <= highest else charge._replace(least=Fraction()))


def _charge(budget: Budget, writes: Sequence[Json], catalog: Catalog, caller: Caller) -> _Charge:
    least = most = Fraction()
    for write in writes:
        if not (budget.covers(write["tool"]) and (tool := catalog.tools.get(write["tool"]))):
            continue
        scope = tool.scope(unmasked(write["args"]), caller)
        try:
            if budget.when is None or budget.when.holds(scope):
                if "forEach" in write:
                    raise NotYetKnown
                amount = _exact(budget.amount_in(scope))
                least, most = least + amount, most + amount
        except NotYetKnown:
            most += _exact(budget.max) + 1
    return _Charge(caller.at or 0, least, most)


def _exact(number: float) -> Fraction:
    """As it is written, so that a long log adds no rounding, and 0.1 and 0.2 do not pass 0.3."""
    return Fraction(str(number))


def _meet(verdict: Verdict, budget: str, gate: Gate, why: str) -> None:
    verdict.meet(Decision(Risk.READ, gate, f"The budget `{budget}` {why}", ("budgets", budget)))
