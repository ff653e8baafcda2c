"""Calls in one turn of a model that come to the same thing."""

import asyncio
import dataclasses
from collections import defaultdict
from collections.abc import Awaitable, Callable

from cutonce.calls.answers import Answer, Status
from cutonce.catalog.controls import Consent
from cutonce.engine.context import CallContext
from cutonce.engine.resolving.resolve import ResolvedCall
from cutonce.policy.fields import Gate, Risk
from cutonce.values.digests import digest
from cutonce.values.offload import offload

_OFFERS = (Status.PLANNED, Status.NEEDS_CONFIRMATION, Status.NEEDS_APPROVAL, Status.STALE)


class Turn:
    """What the calls of one turn know of each other."""

    def __init__(self) -> None:
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._rewritten: dict[str, tuple[CallContext, Answer]] = {}
        """Answers that later rewrites to the same intent call share, until something is written."""
        self._unseen: set[str] = set()
        """Calls whose plan this turn has offered. The model has yet to read it, so it cannot have agreed to it."""

    async def share(
        self,
        context: CallContext,
        call: ResolvedCall,
        answer_call: Callable[[CallContext, ResolvedCall], Awaitable[Answer]],
    ) -> Answer:
        key = await offload(call.args, digest, [call.route.name, call.tool and call.tool.id, call.args])
        async with self._locks[key]:
            if call.rewritten and key in self._rewritten:
                first, answer = self._rewritten[key]
                if first.runtime is context.runtime:
                    context.notes.risk, context.notes.gate = first.notes.risk, first.notes.gate
                    return answer
            if key in self._unseen and not call.consent.token:
                call = dataclasses.replace(call, consent=Consent(dry_run=True))
            answer = await answer_call(context, call)
            offered = answer.status in _OFFERS
            if offered and answer.plan_id and context.notes.gate is not Gate.ALLOW:
                self._unseen.add(key)
            if call.rewritten:
                self._rewritten[key] = context, answer
            elif not offered and context.notes.risk is not Risk.READ:
                self._rewritten.clear()
            return answer
