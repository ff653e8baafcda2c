"""The gauges that are read from the ledger at each scrape."""

from collections import defaultdict

from cutonce.engine.runtime import Runtime
from cutonce.ledger.records import State


async def measure_ledger(runtime: Runtime) -> None:
    ledger, metrics = runtime.ledger, runtime.metrics
    waiting = await ledger.plans.count_waiting()
    (pending, oldest), (stopped, _) = (waiting.get(each, (0, 0)) for each in (State.PENDING, State.NEEDS_ATTENTION))
    metrics.approvals_pending.set(pending)
    # A proxy that had an abandoned run's backends would have recovered it within one more lease.
    overdue = ledger.clock() - runtime.catalog.policy.limits.lease
    unrecovered = sum((run.lease_until or 0) < overdue for run in await ledger.plans.abandoned())
    metrics.needing_attention.set(stopped + unrecovered)
    metrics.oldest_approval.set(max(ledger.clock() - oldest, 0) if oldest else 0)
    metrics.grants.set(len(await ledger.grants.live()))
    metrics.freezes.set(len(await ledger.freezes.in_force()))
    metrics.events_undelivered.set(await _undelivered(runtime))
    used = await _budgets_used(runtime)
    metrics.budget_used.clear()
    for name, share in used.items():
        metrics.budget_used.labels(name).set(share)


async def _undelivered(runtime: Runtime) -> int:
    channels = runtime.catalog.policy.approvals.channels
    waiting = (await runtime.ledger.deliveries.backlog(channels)).deliveries if channels else []
    return sum(runtime.holds(each.backend_ids) for each in waiting)


async def _budgets_used(runtime: Runtime) -> dict[str, float]:
    """Only the fullest account of each, as a label for every caller or session would have no bound."""
    budgets = runtime.catalog.policy.budgets
    ours = {handle.digest for handle in runtime.handles.values()}
    spent: dict[str, dict[str, float]] = {name: defaultdict(float) for name in budgets}
    for name, account, backend, amount in await runtime.ledger.budgets.accounts() if budgets else ():
        if name in budgets and backend in ours:
            spent[name][account] += amount
    return {
        name: max(spent[name].values(), default=0) / budget.max if budget.max else 1 for name, budget in budgets.items()
    }
