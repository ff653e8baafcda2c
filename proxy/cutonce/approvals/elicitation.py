"""Asks for an approval in the client's own window. Only a typed word decides: anything else leaves the plan pending."""

import asyncio
import contextlib

from cutonce.approvals import actions
from cutonce.approvals.plan_text import describe
from cutonce.errors import NotPossible
from cutonce.ledger.ledger import Ledger
from cutonce_adapters.base import Peer, RpcError
from cutonce_adapters.wire import member

_LONGEST = 10_000
"""A dialog would cut a longer plan short, and nobody should approve what they have not seen."""
_IN_CLIENT = actions.Via("client")
_FORM = {
    "type": "object",
    "properties": {
        # Free text with no default, because some clients submit a form's defaults without showing it.
        "decision": {"type": "string", "title": "Type approve or reject"},
        "reason": {"type": "string", "title": "If you reject it, what to tell the agent"},
    },
    "required": ["decision"],
}


async def ask(ledger: Ledger, plan_id: str, peer: Peer, wait: float) -> bool:
    """Whether the person decided."""
    offered = peer.capabilities.get("elicitation")
    if not isinstance(offered, dict) or (offered and "form" not in offered):
        return False
    with contextlib.suppress(RpcError, TimeoutError, NotPossible):
        record = await ledger.plans.find(plan_id)
        who = f"the person at {record.caller}'s client"
        actions.check_approvable(ledger, record, who, _IN_CLIENT)
        if len(message := describe(record)) > _LONGEST:
            return False
        question = {"method": "elicitation/create", "params": {"message": message, "requestedSchema": _FORM}}
        key = f"approve-{record.id}"  # An answer that comes back with a repeated call is for this plan alone.
        async with asyncio.timeout(wait):
            answer = (await peer.ask({key: question}, repeatable=True))[key]
        form = member(answer, "content") if answer.get("action") == "accept" else {}
        if (word := str(form.get("decision")).strip().lower()) == "approve":
            await actions.approve(ledger, record, who, _IN_CLIENT)
        elif word == "reject":
            await actions.reject(ledger, record, who, str(form.get("reason") or ""), _IN_CLIENT)
        return word in ("approve", "reject")
    return False
