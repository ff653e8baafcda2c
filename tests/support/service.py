"""An HTTP service that records what it is sent, and short ways to write its description."""

from types import SimpleNamespace

from aiohttp import web

from cutonce_adapters.openapi.description import Description
from cutonce_adapters.openapi.fields import Configured
from cutonce_adapters.openapi.operations import Operations

TEXT = {"type": "string"}
FORM = "application/x-www-form-urlencoded"


class Recorder:
    def __init__(self):
        self.url = None
        self.requests = []
        self.script = None
        """Answers in place of `{"ok": true}`."""

    @property
    def lines(self):
        return [each.line for each in self.requests]

    def answer(self, **response):
        async def script(request):
            return web.Response(**response)

        self.script = script

    def application(self):
        async def handle(request):
            line = f"{request.method} {request.raw_path}"
            self.requests.append(SimpleNamespace(line=line, headers=request.headers, body=await request.read()))
            return await self.script(request) if self.script else web.json_response({"ok": True})

        app = web.Application()
        app.router.add_route("*", "/{path:.*}", handle)
        return app


def described(paths, **schemas):
    if "paths" in paths:
        return paths
    return {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}}


def operations(paths, **schemas):
    return Operations(Description(described(paths, **schemas)), Configured([], []))


def operation(*parameters, name="op", body=None, media="application/json", **more):
    content = {} if body is None else {"requestBody": {"required": True, "content": {media: {"schema": body}}}}
    return {"operationId": name, "parameters": list(parameters), **content, **more}


def parameter(name, place, schema=TEXT, **more):
    return {"name": name, "in": place, "schema": schema, **more}


def record_of(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}
