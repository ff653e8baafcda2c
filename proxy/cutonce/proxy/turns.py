"""Runs the calls that a model made in one turn."""

import asyncio
import logging
from typing import Any

from cutonce.answers import Answer, Status, say
from cutonce.caller import Caller
from cutonce.catalog.catalog import Catalog
from cutonce.catalog.routes import BuiltinRoute, IntentRoute, MergedRoute, ToolRoute
from cutonce.engine.turn import Turn
from cutonce.policy.fields import Risk
from cutonce.proxy.proxy import Proxy

log = logging.getLogger(__name__)


async def run_turn(proxy: Proxy, calls: list[tuple[str, Any]], caller: Caller) -> list[Answer]:
    """Reads run side by side. A call that may write waits for all before it, and holds back all after it.

    If this is cancelled, an apply that is under way goes on to its end, and the calls after it never start.
    """
    turn = Turn()

    async def answer(name: str, arguments: Any) -> Answer:
        try:
            return await proxy.call(name, arguments, caller, turn=turn)
        except Exception:
            # Failing the whole turn would hide from the model what its other calls wrote.
            log.exception("a call failed")
            reason = "Internal error, so the outcome of this call is unknown. The proxy's log has the details."
            return say(Status.NEEDS_ATTENTION, reason=reason)

    answers: list[Answer] = []
    reads: list[tuple[str, Any]] = []
    for name, arguments in calls:
        if _may_write(proxy.runtime.catalog, name):
            answers += await asyncio.gather(*(answer(*each) for each in reads))
            reads.clear()
            answers.append(await answer(name, arguments))
        else:
            reads.append((name, arguments))
    return answers + await asyncio.gather(*(answer(*each) for each in reads))


def _may_write(catalog: Catalog, name: str) -> bool:
    """With any arguments. A call to a replaced tool never does: at most it is answered with a plan."""
    match catalog.routes.get(name):
        case ToolRoute(tool=tool):
            return not tool.risks <= {Risk.READ}
        case MergedRoute(merge=merge):
            targets = [catalog.tools.get(each.call) for each in merge.routes if each.call]
            return not all(tool and tool.risks <= {Risk.READ} for tool in targets)
        case IntentRoute(intent=intent):
            return bool(intent.apply)
        case route:
            return isinstance(route, BuiltinRoute) and route.kind != "find"
