"""An MCP server over HTTP whose tools are Python functions, and whose faults are scripted.

It shares no code with the product. Tests read its state to see what really happened.
"""

import asyncio
import inspect
import json
from collections import Counter

from aiohttp import web

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}


class ToolError(Exception):
    pass


class Fake:
    def __init__(self):
        self.url = None
        self.tools = {}
        self.calls = []
        """`(name, arguments)` of every call that arrived."""
        self.requests = []
        """`(message, headers)` of everything that arrived."""
        self._functions = {}
        self._faults = {}
        self._counts = Counter()

    def tool(self, function, name=None, **definition):
        """Serves a function. Its annotations make the schema, unless `inputSchema` is given."""
        parameters = [p for p in inspect.signature(function).parameters.values() if p.kind is not p.VAR_KEYWORD]
        schema = {
            "type": "object",
            "properties": {
                p.name: {"type": _TYPES[p.annotation]} if p.annotation in _TYPES else {} for p in parameters
            },
            "required": [p.name for p in parameters if p.default is p.empty],
        }
        name = name or function.__name__
        self.tools[name] = {"name": name, "inputSchema": schema, **definition}
        self._functions[name] = function
        return function

    def fail(self, tool, how="error", at=1):
        """Makes the tool's `at`-th call from now go wrong.

        `error` and `rpc` refuse it. `drop`, `500` and `hang` run it and lose the answer. `swallow` loses the
        call itself. An `asyncio.Event` holds the call back until it is set.
        """
        self._faults[tool, self._counts[tool] + at] = how

    def mend(self):
        self._faults.clear()

    def called(self, tool):
        return [args for name, args in self.calls if name == tool]

    def application(self):
        app = web.Application(client_max_size=1 << 26)
        app.router.add_post("/mcp", self.handle)
        return app

    async def handle(self, request):
        message = await request.json()
        self.requests.append((message, request.headers))
        if "id" not in message or "method" not in message:
            return web.Response(status=202)
        outcome = await self.answer(message["method"], message.get("params", {}), request)
        if isinstance(outcome, web.StreamResponse):
            return outcome
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], **outcome})

    async def answer(self, method, params, request):
        if method == "initialize":
            info = {"name": "fake", "version": "1"}
            return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}}
        if method == "tools/list":
            return {"result": {"tools": list(self.tools.values())}}
        if method == "tools/call":
            return await self._call(params["name"], params["arguments"], request)
        return {"error": {"code": -32601, "message": "Method not found"}}

    async def _call(self, name, args, request):
        self.calls.append((name, args))
        self._counts[name] += 1
        fault = self._faults.pop((name, self._counts[name]), None)
        if isinstance(fault, asyncio.Event):
            await fault.wait()
        if fault == "rpc":
            return {"error": {"code": -32602, "message": "injected", "data": {"why": 1}}}
        result = None if fault == "swallow" else await self._run(name, args, fault)
        if fault == "hang":
            await asyncio.Future()
        if fault in ("drop", "swallow"):
            request.transport.abort()
        return web.Response(status=500) if fault in ("500", "drop", "swallow") else {"result": result}

    async def _run(self, name, args, fault):
        try:
            if fault == "error":
                raise ToolError("injected")
            value = self._functions[name](**args)
            value = await value if inspect.isawaitable(value) else value
        except (ToolError, KeyError) as error:
            return {"content": [{"type": "text", "text": str(error)}], "isError": True}
        if isinstance(value, dict) and "content" in value:
            return value
        return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


class Ads(Fake):
    """The backend that the ads example describes."""

    def __init__(self):
        super().__init__()
        self.floors = {"home": {"a": 1.5, "b": 0.5, "c": 3.0}, "feed": {"a": 1.0}}
        self.shares = {"g1": 0.31, "g2": 0.04}
        self.disabled = []
        for each in (
            self.list_ad_units,
            self.get_ecpm_floors,
            self.set_ecpm_floor,
            self.estimate_impact,
            self.disable_group,
        ):
            self.tool(each)

    def list_ad_units(self):
        return {"adUnits": list(self.floors)}

    def get_ecpm_floors(self, adUnitId: str):
        return {"floors": [{"network": name, "floor": floor} for name, floor in self.floors[adUnitId].items()]}

    def set_ecpm_floor(self, adUnitId: str, network: str, floor: float):
        self.floors[adUnitId][network] = floor
        return {"ok": True}

    def estimate_impact(self, groupId: str):
        return {"revenueShare": self.shares[groupId]}

    def disable_group(self, groupId: str):
        self.disabled.append(groupId)
        return {"disabled": groupId}


class Store(Fake):
    """Keys and values. `create` chooses the key itself."""

    def __init__(self, **data):
        super().__init__()
        self.data = data
        for each in (self.get, self.keys, self.put, self.create, self.delete):
            self.tool(each)

    def get(self, key: str):
        if key not in self.data:
            raise ToolError(f"no such key: {key}")
        return {"value": self.data[key]}

    def keys(self):
        return {"keys": sorted(self.data)}

    def put(self, key: str, value):
        self.data[key] = value
        return {"key": key}

    def create(self, value):
        return self.put(f"id{len(self.called('create'))}", value)

    def delete(self, key: str):
        del self.data[key]
        return {"deleted": key}
