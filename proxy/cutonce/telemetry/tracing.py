"""OpenTelemetry spans for a call, its plan and its backend calls. They hold no arguments, results or reasons."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from cutonce.version import __version__
from cutonce_adapters.base import TRACE, Backend, Json, Peer
from cutonce_adapters.mcp.client.backend import McpBackend
from cutonce_adapters.mcp.server.session import Request

log = logging.getLogger(__name__)

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_CARRIED = ("traceparent", "tracestate")
_UNREAD: AbstractContextManager[Json] = contextlib.nullcontext({})
_NO_TRACE = contextlib.nullcontext()


class Traces:
    """Records nothing, and costs next to nothing."""

    def span(self, kind: str, name: str, other: Peer | Backend | None = None) -> AbstractContextManager[Json]:
        """`kind` is `call`, `plan` or `backend`. What is put in the dictionary becomes the span's attributes."""
        return _UNREAD

    def continuing(self, carrier: Mapping[str, Any]) -> AbstractContextManager[None]:
        """Within it, spans belong to the trace that a request's headers or `_meta` name, if they name one."""
        return _NO_TRACE

    async def close(self) -> None:
        pass


def from_environment() -> Traces:
    exporter = os.environ.get("OTEL_TRACES_EXPORTER")
    if "otlp" in exporter if exporter else any(map(os.environ.get, _ENDPOINTS)):
        try:
            return _Exported()
        except ImportError:
            log.warning("OTEL_* asks for traces, which need the `otel` extra: pip install '.[otel]'")
    return Traces()


class _Exported(Traces):
    def __init__(self) -> None:
        from opentelemetry import context, trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        self._context, self._trace, self._propagator = context, trace, TraceContextTextMapPropagator()
        resource = Resource.create({"service.name": "cutonce"}).merge(OTELResourceDetector().detect())
        # The provider is not made the global one, which belongs to the program that the proxy may run in.
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("cutonce", __version__)
        self._kinds = {"call": trace.SpanKind.SERVER, "plan": trace.SpanKind.INTERNAL, "backend": trace.SpanKind.CLIENT}

    @contextlib.contextmanager
    def span(self, kind: str, name: str, other: Peer | Backend | None = None) -> Iterator[Json]:
        attributes: Json = {"tool": name}
        carrier: dict[str, str] = {}
        title, mcp = f"{kind} {name}", {}
        if isinstance(other, (McpBackend, Request)):  # OpenTelemetry has conventions for a side that speaks MCP.
            tool = name.partition(".")[2] if kind == "backend" else name
            title = f"tools/call {tool}"
            mcp = {"mcp.method.name": "tools/call", "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
        if isinstance(other, Request):
            mcp |= {"jsonrpc.request.id": str(other.id)[:100], "mcp.protocol.version": other.version}
        with self._tracer.start_as_current_span(
            title, kind=self._kinds[kind], attributes=mcp, record_exception=False, set_status_on_exception=False
        ) as span:
            if kind == "backend":
                self._propagator.inject(carrier)
            token = TRACE.set(carrier)
            try:
                yield attributes
            finally:
                TRACE.reset(token)
                if isinstance(error := attributes.pop("error", None), dict):
                    span.set_attribute("rpc.status_code", error := str(error["code"]))
                if error:
                    span.set_status(self._trace.StatusCode.ERROR)
                    span.set_attribute("error.type", "tool_error" if error is True else error)
                span.set_attributes({f"cutonce.{key}": str(value) for key, value in attributes.items() if value})

    @contextlib.contextmanager
    def continuing(self, carrier: Mapping[str, Any]) -> Iterator[None]:
        given = {name: carrier[name] for name in _CARRIED if isinstance(carrier.get(name), str)}
        token = self._context.attach(self._propagator.extract(given, self._context.get_current()))
        try:
            yield
        finally:
            self._context.detach(token)

    async def close(self) -> None:
        await asyncio.to_thread(self._provider.shutdown)
