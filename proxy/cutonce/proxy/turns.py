"""Runs the calls that a model made in one turn."""

import asyncio
import logging
from typing import Any

from cachetools import LRUCache

from cutonce.calls.answers import Answer, Refusal, Status, say
from cutonce.calls.caller import Caller
from cutonce.catalog.catalog import Catalog
from cutonce.catalog.routes import BuiltinRoute, IntentRoute, MergedRoute, ToolRoute
from cutonce.engine.resolving.turn import Turn
from cutonce.policy.fields import Risk
from cutonce.proxy.proxy import Proxy
from cutonce_adapters.base import Json
from cutonce_adapters.functions.toolset import FORMATS, Toolset
from cutonce_adapters.functions.vendor import ToolCall
from cutonce_adapters.mcp.apps import for_model

log = logging.getLogger(__name__)

_MOST_TOOLSETS = 32


class FunctionCalling:
    """A proxy's tools and answers in each vendor's format."""

    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy
        self._toolsets = LRUCache[tuple[str, int], tuple[list[Json], Toolset]](_MOST_TOOLSETS)
        """By format and list of definitions. Each keeps its list alive, so that no other gets the same `id`."""

    async def toolset(self, name: str, caller: Caller) -> Toolset:
        definitions = await self._proxy.tools_for(caller)
        if (key := (name, id(definitions))) not in self._toolsets:
            self._toolsets[key] = definitions, Toolset(FORMATS[name], for_model(definitions))
        return self._toolsets[key][1]

    async def answer(
        self, toolset: Toolset, calls: list[ToolCall], caller: Caller, *, media: bool = True
    ) -> list[Json]:
        """Runs the calls, and returns the messages that answer them."""
        wanted = []
        for call in calls:
            name, arguments = toolset.restore(call)
            wanted.append((name, Refusal(Status.INVALID, call.problem) if call.problem else arguments))
        answers = await run_turn(self._proxy, wanted, caller)
        return toolset.messages(calls, [each.result for each in answers], media=media)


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
