"""Small backends of one shape: named records, a setter for each field, and a deletion that loses a record."""

import copy
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from cutonce_adapters.wire import to_text

Json = dict[str, Any]
Records = dict[str, Json]


@dataclass(frozen=True)
class Service:
    noun: str
    fields: dict[str, Json]
    """The schema of each."""
    records: Records

    @property
    def deletion(self) -> str:
        return f"delete_{self.noun}"

    def tools(self) -> list[Json]:
        def tool(name: str, description: str, /, **properties: Json) -> Json:
            schema = {"type": "object", "properties": properties, "required": list(properties)}
            return {"name": name, "description": description, "inputSchema": schema}

        noun, text = self.noun, {"type": "string"}
        return [
            tool(f"list_{noun}s", f"List all {noun}s."),
            tool(f"get_{noun}", f"Get one {noun}.", name=text),
            *(
                tool(f"set_{field}", f"Set one {noun}'s {field}.", name=text, **{field: schema})
                for field, schema in self.fields.items()
            ),
            tool(self.deletion, f"Delete one {noun} for good.", name=text),
        ]


def _service(noun: str, fields: dict[str, Json], **rows: tuple) -> Service:
    return Service(noun, fields, {name: dict(zip(fields, row, strict=True)) for name, row in rows.items()})


SHOP = _service(
    "product",
    {"price": {"type": "number"}, "status": {"type": "string", "enum": ["visible", "hidden"]}},
    lamp=(40, "visible"),
    desk=(120, "visible"),
    chair=(65, "hidden"),
    mug=(8, "visible"),
)
ACCOUNTS = _service(
    "account",
    {"quota": {"type": "number"}, "state": {"type": "string", "enum": ["active", "suspended"]}},
    alice=(50, "active"),
    bob=(10, "active"),
    carol=(200, "suspended"),
    dave=(15, "active"),
)
CLUSTER = _service(
    "app",
    {"replicas": {"type": "number"}, "mode": {"type": "string", "enum": ["running", "paused"]}},
    web=(6, "running"),
    search=(2, "running"),
    billing=(1, "paused"),
    mailer=(4, "running"),
)
HELPDESK = _service(
    "ticket",
    {"priority": {"type": "number"}, "status": {"type": "string", "enum": ["open", "closed"]}},
    printer=(3, "open"),
    vpn=(1, "open"),
    laptop=(4, "closed"),
    wifi=(5, "open"),
)


class Refusal(Exception):
    pass


class Backend:
    def __init__(self, service: Service, locked: str | None = None, flaky: str | None = None) -> None:
        """Every write to the record `locked` fails, and the first write to `flaky`."""
        self.service, self._locked, self._flaky = service, locked, flaky
        self.records = copy.deepcopy(service.records)
        self.faults = 0

    def call(self, tool: str, args: Any) -> Json:
        """Answers in MCP's shape."""
        try:
            return {"content": [{"type": "text", "text": to_text(self._call(tool, args))}]}
        except Refusal as refusal:
            return {"content": [{"type": "text", "text": str(refusal)}], "isError": True}

    def _call(self, tool: str, args: Any) -> Any:
        schemas = {each["name"]: each["inputSchema"] for each in self.service.tools()}
        if tool not in schemas:
            raise Refusal(f"There is no tool `{tool}`.")
        if missing := [key for key in schemas[tool]["required"] if not isinstance(args, dict) or key not in args]:
            raise Refusal(f"`{missing[0]}` is required.")
        verb, _, field = tool.partition("_")
        if verb == "list":
            return {field: [{"name": name, **record} for name, record in self.records.items()]}
        if (name := str(args["name"]).lower()) not in self.records:
            raise Refusal(f"There is no {self.service.noun} `{name}`.")
        if verb == "get":
            return {"name": name, **self.records[name]}
        self._inject_fault(name)
        if verb == "delete":
            del self.records[name]
            return {"deleted": name}
        previous, self.records[name][field] = self.records[name][field], self._value(field, args[field])
        return {"name": name, field: self.records[name][field], "previous": previous}

    def _inject_fault(self, name: str) -> None:
        if name == self._locked:
            self.faults += 1
            raise Refusal(f"{name} is locked, and cannot be changed.")
        if name == self._flaky and not self.faults:
            self.faults += 1
            raise Refusal(f"{name} is busy, and was not changed. Try again.")

    def _value(self, field: str, value: Any) -> Any:
        """Takes "5" for 5, as most servers do, so that the proxy gets no credit for mending that."""
        choices = self.service.fields[field].get("enum")
        try:
            return choices[choices.index(value)] if choices else int(n) if (n := float(value)).is_integer() else n
        except (TypeError, ValueError):
            raise Refusal(f"`{field}` must be {' or '.join(choices or ['a number'])}.") from None

    def application(self) -> web.Application:
        """As much of MCP as the proxy needs."""

        async def handle(request: web.Request) -> web.Response:
            match message := await request.json():
                case {"method": "tools/call", "params": params}:
                    outcome = {"result": self.call(params["name"], params.get("arguments"))}
                case {"method": "tools/list"}:
                    outcome = {"result": {"tools": self.service.tools()}}
                case {"method": "initialize"}:
                    server = {"capabilities": {"tools": {}}, "serverInfo": {"name": "service", "version": "1"}}
                    outcome = {"result": {"protocolVersion": "2025-11-25", **server}}
                case {"id": _}:
                    outcome = {"error": {"code": -32601, "message": "Method not found"}}
                case _:
                    return web.Response(status=202)
            return web.json_response({"jsonrpc": "2.0", "id": message["id"], **outcome})

        app = web.Application()
        app.router.add_post("/mcp", handle)
        return app
