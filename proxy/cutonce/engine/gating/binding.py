"""Ties a plan to the call that made it: its key, and its record in the ledger."""

import secrets
from dataclasses import replace
from typing import Any

from cutonce.calls.answers import Status
from cutonce.engine.context import CallContext
from cutonce.engine.gating import standing
from cutonce.engine.planning.plan import Mode, Plan
from cutonce.engine.reporting.offers import Offer, notice
from cutonce.engine.resolving.resolve import ResolvedCall
from cutonce.ledger.records import PlanRecord, State
from cutonce.policy.client import abridged
from cutonce.policy.fields import Gate
from cutonce.values.digests import digest, digests


class Binding:
    def __init__(self, context: CallContext, call: ResolvedCall) -> None:
        self._context = context
        self._call = call
        self._runtime = context.runtime
        self._keys: dict[tuple[tuple[str, str], ...], str] = {}

    def key_for(self, backend_ids: dict[str, str]) -> str:
        """Binds a plan to its backends, its caller, its tool and its arguments, and a hook's to its session too."""
        call, who = self._call, self._context.caller
        caller: Any = [who.id, who.session] if call.tool and call.tool.is_clients else who.id
        if kept := self._context.kept_for(backend_ids):  # With other claims, it would act as someone else.
            caller = [caller, kept]
        backends = digests(backend_ids)
        if (known := tuple(backends.items())) not in self._keys:
            self._keys[known] = digest([backends, caller, call.route.name, call.tool and call.tool.id, call.args])
        return self._keys[known]

    def record(self, plan: Plan, state: State, **fields: Any) -> PlanRecord:
        context, call, now = self._context, self._call, self._runtime.ledger.clock()
        backend_ids, path = self._runtime.identities(plan.backends), self._runtime.file.path
        args, fingerprint = call.args, plan.fingerprint
        if call.tool and call.tool.is_clients and plan.gate is Gate.ALLOW:
            args = abridged(args)
            plan = replace(plan, calls=[replace(each, args=abridged(each.args)) for each in plan.calls])
        # A model reads and copies the id. Only past a preview is it a token, which nobody must guess.
        return PlanRecord(
            id=secrets.token_hex(8 if plan.gate <= Gate.PREVIEW else 16),
            state=state,
            caller=context.caller.id,
            roles=list(context.caller.roles),
            tool=call.route.name,
            args=context.mask.arguments(args, call.redact),
            call_key=self.key_for(backend_ids),
            backend_ids=plan.taking_back.backend_ids or backend_ids,
            rewind=None if plan.mode is Mode.APPLY else plan.taking_back.as_json(),
            origin=self._runtime.origin,
            risk=plan.risk,
            gate=plan.gate,
            fingerprint=fingerprint,
            shown=plan.shown(context.mask),
            calls=plan.listed(context.mask),
            impact=context.mask(plan.impact),
            changes=plan.changes(context.mask),
            locks=sorted(plan.locks),
            subject=plan.subject,
            notice=notice(plan, now),
            policy=str(path) if path else None,
            planned_at=context.now,
            created_at=now,
            terms=standing.terms_of(context, plan),
            expires_at=now + (plan.ttl or context.policy.approvals.ttl),
            session=context.caller.session or None,
            **fields,
        )

    def offer(self, status: Status, plan: Plan, record: PlanRecord | None = None) -> Offer:
        shown = self.record(plan, State.PENDING)
        if record:  # Its impact may have been worked out afresh, where a `pin` allows that.
            shown.id, shown.state, shown.gate = record.id, record.state, record.gate
            shown.terms, shown.request = record.terms, record.request
        return Offer(status, shown, stored=record is not None)
