"""The grants, budgets and freezes that one approver may see and change."""

from collections.abc import Callable
from typing import Any, NamedTuple

from cutonce.approvals.actions import NotAllowed
from cutonce.approvals.display import given
from cutonce.backends import identity
from cutonce.errors import NotPossible, did_you_mean
from cutonce.ledger.budgets import Charge
from cutonce.ledger.freezes import Freeze, Writer
from cutonce.ledger.grants import Grant
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import PlanRecord
from cutonce.policy.model import Budget
from cutonce.proxy.executor import Executor
from cutonce.server.auth import HttpError
from cutonce.server.console.inputs import words
from cutonce.server.console.sign_in import Approver
from cutonce.values.digests import digest, digest_of
from cutonce_adapters.base import Json


class Account(NamedTuple):
    """One share of a budget: a caller's, a session's or everyone's."""

    budget: str
    name: str | None
    """Empty for everyone's. None stands for all the shares of a budget of which nothing is spent."""
    backends: list[str]
    """The digests of those on which it is spent."""
    spent: float
    terms: Budget | None
    """None if the budget is in another policy."""

    @property
    def id(self) -> str:
        return digest([self.budget, self.name, self.backends])[:32]

    @property
    def left(self) -> float | None:
        return round(max(self.terms.max - self.spent, 0), 9) if self.terms else None

    def as_json(self) -> Json:
        fields = {"id": self.id, "budget": self.budget, "account": self.name, "spent": self.spent, "left": self.left}
        if self.terms:
            fields |= {"max": self.terms.max, "windowSeconds": self.terms.window, "per": self.terms.per}
        return given(fields)


class StandingService:
    def __init__(
        self, approver: Approver, ledger: Ledger, proxy: Executor | None, sees: Callable[[dict[str, str]], bool]
    ) -> None:
        self._sees = sees
        self._approver = approver
        self._ledger = ledger
        self._runtime = proxy.runtime if proxy else None
        self._deployment = proxy.file.deployment if proxy else None
        handles = self._runtime.handles if self._runtime else {}
        self._backends = {name: handle.identity for name, handle in handles.items()}
        self._digests = sorted({handle.digest for handle in handles.values()})
        self._by = approver.name, approver.via.route

    async def grants(self) -> list[Grant]:
        return [each for each in await self._ledger.grants.live() if self._sees(each.backend_ids)]

    async def revoke(self, grant_id: str) -> None:
        grant = next((each for each in await self.grants() if each.id == grant_id), None)
        if grant is None:
            raise HttpError(404, "No such grant is in force. It may have ended, or belong to other backends.")
        await self._ledger.grants.revoke(grant, *self._by)

    async def accounts(self) -> list[Account]:
        budgets = self._runtime.catalog.policy.budgets if self._runtime else {}
        own: dict[tuple[str, str], Budget] = {}
        others = []
        for budget, name, backend, spent in await self._ledger.budgets.accounts():
            if budget in budgets and backend in self._digests:
                own[budget, name] = budgets[budget]
            elif self._approver.owns_ledger:
                others.append(Account(budget, name, [backend], round(spent, 9), None))
        # The gate's own sum, so that the page agrees with it after a reload has changed a window.
        charges = [Charge(*key, terms.max, terms.window, self._digests, ()) for key, terms in own.items()]
        used = [
            Account(*key, self._digests, round(balance.spent, 9), terms)
            for (key, terms), balance in zip(own.items(), await self._ledger.budgets.balances(charges), strict=True)
        ]
        unused = budgets.keys() - {each.budget for each in used}
        return [*used, *(Account(name, None, self._digests, 0, budgets[name]) for name in sorted(unused)), *others]

    async def reset(self, account_id: str) -> None:
        account = next((each for each in await self.accounts() if each.id == account_id), None)
        if account is None:
            raise HttpError(404, "No such account has spent anything. It may have been reset already.")
        if account.name is None:
            return
        person, agents = self._approver.name, self._runtime.catalog.policy.auth.agents if self._runtime else {}
        callers = [person, *(name for name, agent in agents.items() if agent.owner == person)]
        if any(account.name == each or account.name.startswith(f"{each} in ") for each in callers):
            raise NotAllowed("Nobody resets their own budget, or that of an agent that they own. Ask another approver.")
        await self._ledger.budgets.reset(account.budget, account.name, account.backends, *self._by)

    async def backend_names(self) -> list[str]:
        """Those that this approver can freeze."""
        return sorted({name for each in await self._backend_sets() for name in each})

    async def backend_titles(self) -> dict[str, str]:
        """By digest."""
        return {
            digest_of(each[name]): title
            for each in await self._backend_sets()
            for name, title in identity.titles(each).items()
        }

    async def _backend_sets(self) -> list[dict[str, str]]:
        return [*(await self._ledger.plans.backend_sets() if self._approver.owns_ledger else ()), self._backends]

    async def freezes(self) -> list[Freeze]:
        in_force, owns_ledger = await self._ledger.freezes.in_force(), self._approver.owns_ledger
        return [each for each in in_force if owns_ledger or each.holds_for(self._deployment, self._backends)]

    async def is_frozen(self, plan: PlanRecord) -> bool:
        ours = self._runtime and self._runtime.holds(plan.backend_ids)
        writer = Writer(plan.caller, (self._deployment if ours else plan.policy) or "", plan.backend_ids)
        return any(each.stops(writer) for each in await self.freezes())

    def may_lift(self, freeze: Freeze) -> bool:
        """A freeze stops widely and is lifted narrowly: two deployments may have their policies at one path."""
        if self._approver.owns_ledger or freeze.deployment is None:
            return self._approver.owns_ledger
        if (freeze.who, freeze.deployment) == (self._approver.name, self._deployment):
            return True
        return set(freeze.digests) <= set(self._digests) if freeze.digests else False

    async def freeze(self, caller: Any = None, backend: Any = None, reason: Any = None) -> None:
        caller, backend, reason = words("caller", caller), words("backend", backend), words("reason", reason)
        if backend and backend not in (known := await self.backend_names()):
            raise HttpError(400, f"There is no backend `{backend}`.{did_you_mean(backend, known)}")
        freeze = Freeze(self._ledger.clock(), self._approver.name, reason or None, caller or None, backend or None)
        if not self._approver.owns_ledger:
            named = [digest_of(each) for name, each in self._backends.items() if freeze.backend in (None, name)]
            freeze = freeze._replace(deployment=self._deployment, digests=named)
        await self._ledger.freezes.add(freeze, self._approver.via.route)

    async def unfreeze(self, caller: Any = None, backend: Any = None, id: Any = None) -> None:
        """Lifts the approver's own freezes, or anyone's by its `id`. A caller or a backend narrows either."""
        named, freeze_id = (words("caller", caller), words("backend", backend)), words("id", id)

        def chosen(each: Freeze) -> bool:
            meant = each.who == self._approver.name if freeze_id is None else each.id == freeze_id
            return meant and each.is_named(*named) and self.may_lift(each)

        if not await self._ledger.freezes.lift(*self._by, chosen) and (left := await self.freezes()):
            if all(each.id != freeze_id for each in left) and any(map(self.may_lift, left)):
                raise NotPossible("No such freeze is in force. Another person's freeze is lifted only by its `id`.")
            raise NotAllowed(
                "This freeze also holds for backends that this policy does not have. Lift it with "
                "`cutonce unfreeze ID`, or sign in with a link from `cutonce console`."
            )
