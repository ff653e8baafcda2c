import contextlib
import sys
from unittest import mock

import aiohttp
import pytest
from aiohttp import web
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from cutonce.server.app import hosting
from cutonce.telemetry import tracing
from cutonce_adapters.base import RpcError, Unanswered
from tests.support.harness import STORE

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"


@pytest.fixture
async def exported(stack, monkeypatch):
    """The bodies that a collector has been sent."""
    bodies, app = [], web.Application()

    async def collect(request):
        bodies.append(await request.read())
        return web.Response()

    app.router.add_post("/v1/traces", collect)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", await stack.enter_async_context(hosting(app, "127.0.0.1:0")))
    return bodies


def attributes(span):
    return {each.key: each.value.string_value for each in span.attributes}


@pytest.mark.parametrize("place", ["header", "_meta"])
async def test_a_trace_goes_through_the_proxy_to_the_backend(place, exported, store, guard):
    proxy = await guard(STORE, "gates: {destructive: allow}", http=True)
    call = {"name": "delete", "arguments": {"key": "private words"}, "_meta": {"traceparent": TRACEPARENT}}
    async with aiohttp.ClientSession(proxy.url, headers={"Accept": "application/json, text/event-stream"}) as http:
        store.data["private words"] = 1
        store.fail("delete")
        if place == "header":
            await http.post("/v1/tools/delete", json=call["arguments"], headers={"traceparent": TRACEPARENT})
        else:
            hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
            opened = await http.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})
            session = {"Mcp-Session-Id": opened.headers["Mcp-Session-Id"]}
            message = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}
            await (await http.post("/mcp", json=message, headers=session)).read()
    await proxy.proxy.traces.close()

    requests = map(ExportTraceServiceRequest.FromString, exported)
    spans = {s.kind: s for r in requests for each in r.resource_spans for s in each.scope_spans[0].spans}
    call, plan, backend = (
        spans[kind] for kind in (Span.SPAN_KIND_SERVER, Span.SPAN_KIND_INTERNAL, Span.SPAN_KIND_CLIENT)
    )
    assert (plan.name, backend.name) == ("plan delete", "tools/call delete")
    mcp = {"mcp.method.name": "tools/call", "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "delete"}
    assert attributes(backend) == mcp | {"error.type": "tool_error", "cutonce.tool": "s.delete"}
    if place == "header":
        assert (call.name, attributes(call).keys() & mcp) == ("call delete", set())
    else:
        mcp |= {"jsonrpc.request.id": "2", "mcp.protocol.version": "2025-11-25", "error.type": "tool_error"}
        assert (call.name, attributes(call).items() >= mcp.items()) == ("tools/call delete", True)
    assert ({each.trace_id.hex() for each in spans.values()}, call.parent_span_id.hex()) == ({TRACE}, PARENT)
    assert plan.parent_span_id == backend.parent_span_id == call.span_id
    assert attributes(call)["cutonce.status"] == "failed"
    assert backend.status.code == backend.status.STATUS_CODE_ERROR
    message, headers = store.requests[-1]
    assert message["params"]["_meta"]["traceparent"] == headers["traceparent"]
    assert headers["traceparent"].startswith(f"00-{TRACE}-{backend.span_id.hex()}-")
    assert not any(b"private words" in body for body in exported)
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        (RpcError(-32603, "private words"), {"error.type": "-32603", "rpc.status_code": "-32603"}),
        (Unanswered("private words"), {"error.type": "no_answer"}),
    ],
)
async def test_a_span_names_the_kind_of_an_error_and_not_its_text(
    outcome, expected, exported, store, guard, monkeypatch
):
    proxy = await guard(STORE)
    monkeypatch.setattr(proxy.proxy.runtime.handles["s"].backend, "read", mock.AsyncMock(side_effect=outcome))
    await proxy.result("get", key="a")
    await proxy.proxy.traces.close()
    [spans] = ExportTraceServiceRequest.FromString(exported[0]).resource_spans[0].scope_spans
    assert attributes(spans.spans[0]).items() >= expected.items()
    assert not any(b"private words" in body for body in exported)


def test_without_the_extra_the_proxy_warns_and_serves(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "otlp")
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    assert isinstance(tracing.from_environment().span("call", "x"), contextlib.nullcontext)
    assert "`otel` extra" in caplog.text
