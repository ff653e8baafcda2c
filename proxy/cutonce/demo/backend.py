"""An ad-mediation MCP server, with the fine-grained tools that `ads.yaml` guards.

`python -m cutonce.demo.backend [HOST:PORT]` serves it, by default at http://127.0.0.1:8788/mcp, to try policies on.
"""

from collections.abc import Sequence
from typing import Any

import click
from aiohttp import web

from cutonce.calls.answers import of_value
from cutonce.policy.settings import parse_listen
from cutonce_adapters.base import Json, Peer
from cutonce_adapters.mcp.client.backend import McpBackend
from cutonce_adapters.mcp.server.core import McpServer
from cutonce_adapters.mcp.server.streamable import StreamableFront

_PARAMETERS = {
    "adUnitId": {"type": "string", "description": "The ad unit's id."},
    "network": {"type": "string", "description": "The ad network's name."},
    "floor": {"type": "number", "description": "The lowest eCPM to accept, in dollars."},
    "groupId": {"type": "string", "description": "The mediation group's id."},
}
_TOOLS = {
    "list_ad_units": ("List the ids of all ad units.", []),
    "get_ecpm_floors": ("Get the eCPM floor of each network on an ad unit.", ["adUnitId"]),
    "set_ecpm_floor": ("Set one network's eCPM floor on an ad unit.", ["adUnitId", "network", "floor"]),
    "estimate_impact": ("Estimate the share of revenue that a mediation group earns.", ["groupId"]),
    "disable_group": ("Disable a mediation group. Its bidding history is lost.", ["groupId"]),
}


class Ads:
    def __init__(self) -> None:
        self.floors = {
            "home": {"atlas": 1.5, "beacon": 0.8, "comet": 3.1, "delta": 2.0},
            "feed": {"atlas": 1.1, "beacon": 0.9, "comet": 1.4, "delta": 1.2},
            "video": {"atlas": 6.0, "beacon": 4.5, "comet": 7.2, "delta": 5.0},
        }
        self.groups = {"g1": 0.31, "g2": 0.04}
        """The enabled ones, with their shares of revenue."""
        self.locked: set[tuple[str, str]] = set()
        """Ad units and networks whose floor cannot be set."""

    def list_ad_units(self) -> Json:
        return {"adUnits": list(self.floors)}

    def get_ecpm_floors(self, unit: str) -> Json:
        return {"floors": [{"network": network, "floor": floor} for network, floor in self.floors[unit].items()]}

    def set_ecpm_floor(self, unit: str, network: str, floor: float) -> Json:
        if (unit, network) in self.locked:
            raise PermissionError(f"{network} has locked its floor on {unit}.")
        previous, self.floors[unit][network] = self.floors[unit][network], floor
        return {"adUnitId": unit, "network": network, "floor": floor, "previous": previous}

    def estimate_impact(self, group: str) -> Json:
        return {"revenueShare": self.groups[group]}

    def disable_group(self, group: str) -> Json:
        del self.groups[group]
        return {"disabled": group}


class _Host:
    def __init__(self, ads: Ads) -> None:
        self._ads = ads

    def tools(self) -> list[Json]:
        return [
            {"name": name, "description": text, "inputSchema": self.input_schema(name)}
            for name, (text, _) in _TOOLS.items()
        ]

    def input_schema(self, tool: str) -> Json:
        names = _TOOLS[tool][1] if tool in _TOOLS else []
        return {"type": "object", "properties": {name: _PARAMETERS[name] for name in names}, "required": names}

    async def call_tool(self, name: str, arguments: Any, caller: Any, peer: Peer | None) -> Json:
        try:
            values = [(arguments or {})[parameter] for parameter in _TOOLS[name][1]]
            return of_value(getattr(self._ads, name)(*values))
        except (KeyError, PermissionError) as error:
            return {**of_value(f"Not found: {error}" if isinstance(error, KeyError) else str(error)), "isError": True}

    async def tools_for(self, caller: Any) -> list[Json]:
        return self.tools()

    def mcp_backends(self) -> Sequence[McpBackend]:
        return []

    async def started(self, within: float | None = None) -> None:
        return


def application(ads: Ads) -> web.Application:
    server = McpServer(_Host(ads), {"name": "ads", "version": "1"}, max_calls=1000)
    front = StreamableFront(server, limit=1 << 20, max_sessions=100)

    async def handle(request: web.Request) -> web.StreamResponse:
        return await front.handle(request, None)

    async def end_streams(app: web.Application) -> None:
        server.close()
        front.close()

    app = web.Application()
    app.router.add_route("*", "/mcp", handle)
    app.on_shutdown.append(end_streams)
    return app


@click.command()
@click.argument("address", metavar="[HOST:PORT]", type=parse_listen, default="127.0.0.1:8788")
def main(address: tuple[str, int]) -> None:
    """Serve the demo's ad-mediation tools at /mcp."""
    try:
        web.run_app(application(Ads()), host=address[0], port=address[1])
    except OSError as error:
        raise click.ClickException(f"Cannot listen there: {error.strerror}. Give another HOST:PORT.") from None


if __name__ == "__main__":
    main()
