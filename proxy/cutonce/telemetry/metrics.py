"""Prometheus metrics. Every label value comes from the policy or a backend's catalog, never from an agent."""

import collections
import functools
from collections.abc import Iterable, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

from cutonce.calls.answers import Status

_CALL_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120)
_WAIT_BUCKETS = (5, 15, 30, 60, 120, 300, 600, 900, 3600)
_OUTCOMES = ("ok", "error", "not_sent", "unknown")
_Names = Iterable[str]


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]  # They would double every counter's series.
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        counter = functools.partial(Counter, namespace="cutonce", registry=registry)
        gauge = functools.partial(Gauge, namespace="cutonce", registry=registry)
        histogram = functools.partial(Histogram, namespace="cutonce", registry=registry, buckets=_CALL_BUCKETS)

        calls = counter("calls", "Tool calls from agents.", ["tool", "risk", "status"])
        call_seconds = histogram("call_duration_seconds", "Time to answer a tool call.", ["risk"])
        backend_calls = counter("backend_calls", "Calls to backends.", ["backend", "outcome"])
        backend_seconds = histogram("backend_duration_seconds", "Time that a backend took.", ["backend"])
        # Looking a series up costs more than updating it.
        self.calls = functools.cache(calls.labels)
        self.call_seconds = functools.cache(call_seconds.labels)
        self.backend_calls = functools.cache(backend_calls.labels)
        self.backend_seconds = functools.cache(backend_seconds.labels)
        self.writes = functools.cache(counter("writes", "Writes that ran in a backend.", ["tool", "undoable"]).labels)
        answers = counter("answers", "Answers to tool calls.", ["status"])
        self.answers = {status: answers.labels(status) for status in Status}

        decisions = counter("decisions", "Decisions on plans, in the whole ledger.", ["decision"])
        undos = counter("undos", "Undos and rewinds, in the whole ledger.", ["outcome"])
        self._of_ledger = dict.fromkeys(("approved", "rejected", "expired", "granted"), decisions)
        self._of_ledger |= dict.fromkeys(("applied", "failed", "rolled_back", "needs_attention"), undos)
        self._totals: collections.Counter[str] = collections.Counter()

        self.backend_up = gauge("backend_up", "Whether a backend is connected.", ["backend"])
        self.approvals_pending = gauge("approvals_pending", "Plans in the ledger that wait for a person.")
        self.approval_wait = histogram(
            "approval_wait_seconds", "Time from a plan to its approval, counted when it runs.", buckets=_WAIT_BUCKETS
        )
        self.needing_attention = gauge("runs_needing_attention", "Runs in the ledger that a person must resolve.")
        self.oldest_approval = gauge("oldest_approval_age_seconds", "How long the oldest plan has waited for a person.")
        self.applies_running = gauge("applies_running", "Applies that this process has under way.")
        self.grants = gauge("grants_in_force", "Grants in the ledger that are in force.")
        self.freezes = gauge("freezes_in_force", "Freezes in the ledger.")
        self.budget_used = gauge(
            "budget_used_ratio", "The share of a budget that its fullest account has spent.", ["budget"]
        )
        self.events_undelivered = gauge("events_undelivered", "Events that are next in line for a channel.")
        self.unauthorized = counter("backend_unauthorized", "Calls that a backend answered with HTTP 401.", ["backend"])
        self.waiting_for_locks = gauge("calls_waiting_for_locks", "Calls that wait for another run to end.")
        self.over_budget = counter("over_budget", "Plans that a budget held for a person or denied.", ["budget"])
        self.frozen_calls = counter("frozen_calls", "Calls that a freeze denied.")
        self.granted_runs = counter("granted_runs", "Runs for which a grant stood in for an approval.")
        self.events_lost = counter(
            "events_lost", "Events that a channel refused, or missed every retry of.", ["channel"]
        )
        self.failed_sign_ins = counter("failed_sign_ins", "Credentials and links that were refused.", ["kind"])
        self.tripwire_calls = counter("tripwire_calls", "Calls to tripwires.", ["tool"])
        self.opa_errors = counter("opa_errors", "Questions that OPA left unanswered, each of which denied a call.")
        self.round_trips_saved = counter("round_trips_saved", "Calls that intents, batches and scripts saved.")
        self.definition_bytes = gauge(
            "tool_definition_bytes", "Size of the tools' names, descriptions and input schemas.", ["side"]
        )
        self.reload_success = gauge("policy_reload_success", "Whether the policy file last loaded well.")
        self.ledger_up = gauge("ledger_up", "Whether the ledger could be read and written when last tried.")
        self.audit_dropped = gauge("audit_rows_dropped", "Audit rows lost since the start, as the ledger was down.")
        self.reload_success.set(1)
        for channel in ("webhook", "slack", "desktop"):
            self.events_lost.labels(channel)
        for kind in ("key", "token", "link", "slack"):
            self.failed_sign_ins.labels(kind)

    def expect(self, backends: _Names, writers: _Names, tripwires: _Names, budgets: _Names) -> None:
        """Starts these counters at zero. Prometheus sees no increase in a series whose first sample is 1."""
        for backend in backends:
            self.backend_seconds(backend)
            self.unauthorized.labels(backend)
            for outcome in _OUTCOMES:
                self.backend_calls(backend, outcome)
        for tool in writers:
            self.writes(tool, "true")
            self.writes(tool, "false")
        for budget in budgets:
            self.over_budget.labels(budget)
        for tripwire in tripwires:
            self.tripwire_calls.labels(tripwire)

    def catch_up(self, totals: Mapping[str, int]) -> None:
        """Raises counters to the ledger's totals. They are absent until then, as a 0 would look like a restart."""
        gained = collections.Counter(totals) - self._totals
        self._totals += gained
        for name, counter in self._of_ledger.items():
            counter.labels(name).inc(gained[name])
