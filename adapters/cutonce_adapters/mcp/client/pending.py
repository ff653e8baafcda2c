"""Requests in flight on one transport: their answers, their deadlines, and who they are for."""

import asyncio
import contextlib
import itertools
import logging
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from cachetools import TTLCache

from cutonce_adapters.base import Json, NotSent, Peer, RpcError, Unanswered
from cutonce_adapters.mcp import protocol
from cutonce_adapters.mcp.client.transport import Transport
from cutonce_adapters.mcp.framing import Unreadable
from cutonce_adapters.tasks import Tasks
from cutonce_adapters.wire import member

log = logging.getLogger(__name__)

_LINGER = 30.0
"""For how long an abandoned request may still be the source of a server's messages."""
_MAX_QUESTIONS = 100


@dataclass(slots=True, eq=False)
class _PendingRequest:
    peer: Peer | None
    answer: asyncio.Future[Json | Exception]
    deadline: asyncio.Timeout
    timeout: float | None
    on_acknowledged: Callable[[Json], None] | None
    questions: int = 0
    due: float = math.inf


class PendingRequests:
    """Gives requests new ids, so that clients' ids never collide, and routes what the server sends back."""

    def __init__(
        self, transport: Transport, sole_peer: Peer | None, on_notification: Callable[[str, Json], None]
    ) -> None:
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.tasks = Tasks()
        self._transport = transport
        self._sole_peer = sole_peer
        self._on_notification = on_notification
        self._ids = itertools.count(1)
        self._open: dict[int, _PendingRequest] = {}
        self._abandoned = TTLCache[int, object](math.inf, _LINGER)
        """The client of each."""
        self._questions: dict[int | str, asyncio.Task[None]] = {}
        self._alarm: asyncio.TimerHandle | None = None
        self._callers: set[Hashable] = set()
        """The first two callers that have used the connection: enough to know that it has had several."""
        transport.on_message = self._receive
        transport.on_lost = self.lose

    async def request(
        self,
        method: str,
        params: Json,
        timeout: float | None,
        peer: Peer | None = None,
        schema: Json | None = None,
        on_acknowledged: Callable[[Json], None] | None = None,
    ) -> Json:
        """`on_acknowledged` is for a subscription, and takes the notifications that the server agrees to send."""
        if self.lost.done():
            raise NotSent(self.lost.result())
        number = next(self._ids)
        meta = params.get("_meta")
        if meta and meta.get("progressToken") is not None:
            params = {**params, "_meta": {**meta, "progressToken": number}}
        answer = self.lost.get_loop().create_future()
        deadline = asyncio.timeout(None)
        self._open[number] = _PendingRequest(peer, answer, deadline, timeout, on_acknowledged)
        self._start_clock(self._open[number])
        if peer and len(self._callers) < 2:
            self._callers.add(peer.caller)
        try:
            async with deadline:
                await self._transport.send(protocol.request(number, method, params), schema)
                outcome: Json | Exception = await answer
        except TimeoutError:
            self._abandon(number, method, params, peer)
            raise Unanswered(f"it did not answer within {timeout:g} s") from None
        except asyncio.CancelledError:
            self._abandon(number, method, params, peer)
            raise
        finally:
            del self._open[number]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def tell(self, message: Json) -> None:
        """Sends a message that gets no answer. If it is lost, so is the connection, and that is reported."""
        with contextlib.suppress(NotSent, Unanswered, TimeoutError):
            async with asyncio.timeout(10):
                await self._transport.send(message)

    def lose(self, reason: str) -> None:
        if not self.lost.done():
            self.lost.set_result(reason)
        if not self._transport.correlates:  # Otherwise each request has a stream of its own, and may yet end well.
            for number in self._open:
                self._settle(number, Unanswered(reason))
        if self._alarm and not self._open:  # It would keep an ended backend in memory for a whole timeout.
            self._alarm.cancel()
            self._alarm = None

    def _start_clock(self, exchange: _PendingRequest) -> None:
        """One alarm serves all requests. A timer for each would cost a tenth of a call."""
        if exchange.timeout:
            exchange.due = self.lost.get_loop().time() + exchange.timeout
            self._ring_by(exchange.due)

    def _ring_by(self, moment: float) -> None:
        if self._alarm is None or moment < self._alarm.when():
            if self._alarm:
                self._alarm.cancel()
            self._alarm = self.lost.get_loop().call_at(moment, self._ring)

    def _ring(self) -> None:
        self._alarm, now = None, self.lost.get_loop().time()
        for exchange in self._open.values():
            if exchange.due <= now:
                exchange.due = math.inf
                exchange.deadline.reschedule(now)
            elif exchange.due < math.inf:
                self._ring_by(exchange.due)

    def _abandon(self, number: int, method: str, params: Json, peer: Peer | None) -> None:
        if peer:
            self._abandoned[number] = peer.client
        closing_cancels = self._transport.correlates and protocol.VERSION in member(params, "_meta")
        if method not in ("initialize", "server/discover") and not closing_cancels and not self.lost.done():
            self.tasks.spawn(self.tell(protocol.notification(protocol.CANCELLED, {"requestId": number})))

    def _settle(self, number: Any, outcome: Json | Exception) -> None:
        if type(number) is not int:
            return
        if (exchange := self._open.get(number)) is None:
            self._abandoned.pop(number, None)
        elif not exchange.answer.done():
            exchange.answer.set_result(outcome)

    def _receive(self, message: Any, related: int | None) -> None:
        if isinstance(message, Unreadable):
            log.debug("skipped a backend's output: %s", message.reason)
            if b'"method"' not in message.head[:64]:
                self._settle(message.id, Unanswered(f"its answer cannot be read: {message.reason}"))
        elif isinstance(message, list):
            for part in message:
                if isinstance(part, dict):
                    self._receive(part, related)
        elif not isinstance(message, dict):
            return
        elif isinstance(method := message.get("method"), str):
            if protocol.is_id(message.get("id")):
                self._take_question(message["id"], method, member(message, "params"), related)
            else:
                self._notified(method, member(message, "params"), related)
        elif isinstance(message.get("result"), dict):
            self._settle(message.get("id"), message["result"])
        elif message.get("error") is not None:
            self._settle(message.get("id"), RpcError.parse(message["error"]))
        elif "jsonrpc" in message:
            self._settle(message.get("id"), Unanswered("its answer has neither a result nor an error"))

    def _sources(self, related: int | None) -> list[_PendingRequest]:
        """The requests that a server's own message may stem from, provided that they are all one client's."""
        if related is not None:
            return [self._open[related]] if related in self._open else []
        waiting = [each for each in self._open.values() if each.peer and not each.answer.done()]
        clients = {id(each.peer.client) for each in waiting if each.peer}
        with self._abandoned.timer:  # This stops its clock, or an entry could expire while it is read.
            clients.update(map(id, self._abandoned.values()))
        return waiting if len(clients) == 1 else []

    def _addressee(self, sources: list[_PendingRequest]) -> Peer | None:
        return (sources[-1].peer if sources else None) or self._sole_peer

    def _exchange(self, number: Any) -> _PendingRequest | None:
        exchange = self._open.get(number) if type(number) is int else None
        return exchange if exchange and not exchange.answer.done() else None

    def _notified(self, method: str, params: Json, related: int | None) -> None:
        if method == protocol.PROGRESS:
            if (exchange := self._exchange(params.get("progressToken"))) and exchange.peer:
                exchange.peer.notify(method, params)
        elif method == protocol.CANCELLED:
            self._cancelled(params.get("requestId"))
        elif method == protocol.ACKNOWLEDGED:
            exchange = self._exchange(member(params, "_meta").get(protocol.SUBSCRIPTION, related))
            if exchange and exchange.on_acknowledged:
                exchange.on_acknowledged(member(params, "notifications"))
        elif method == protocol.RESOURCE_UPDATED or method in protocol.LIST_CHANGES.values():
            # The id of our own subscription means nothing to a client.
            self._on_notification(method, protocol.without_meta(params, protocol.SUBSCRIPTION))
        else:
            # Unlike a question, a log line can come long after the call that it is about.
            traceable = related is not None or len(self._callers) < 2
            if peer := self._addressee(self._sources(related) if traceable else []):
                peer.notify(method, params)

    def _cancelled(self, request_id: Any) -> None:
        """A legacy server withdraws a question this way, and a modern one ends a subscription."""
        if protocol.is_id(request_id) and request_id in self._questions:
            self._questions[request_id].cancel()
        elif (exchange := self._exchange(request_id)) and exchange.on_acknowledged:
            self._settle(request_id, Unanswered("it ended the subscription"))

    def _take_question(self, asked: int | str, method: str, params: Json, related: int | None) -> None:
        if len(self._questions) >= _MAX_QUESTIONS:
            return
        # Servers ask for roots as they start, and keep them for everyone. No client's request caused that.
        starting = related is None and any(each.timeout and not each.peer for each in self._open.values())
        sources = [] if method == "roots/list" and starting else self._sources(related)
        task = self._questions[asked] = self.tasks.spawn(self._answer(asked, method, params, sources))
        task.add_done_callback(lambda _: self._questions.pop(asked, None))

    async def _answer(self, asked: int | str, method: str, params: Json, sources: list[_PendingRequest]) -> None:
        outcome: Json | RpcError
        if method == "ping":
            outcome = {}
        elif peer := self._addressee(sources):
            self._count_question(sources, +1)
            try:
                outcome = (await peer.ask({"input": {"method": method, "params": params}}))["input"]
            except RpcError as error:
                outcome = error
            finally:
                self._count_question(sources, -1)
        else:
            reason = "Several clients share this server, and the request cannot be tied to one of them."
            outcome = RpcError(protocol.INVALID_REQUEST, reason)
        await self.tell(protocol.response(asked, outcome))

    def _count_question(self, sources: list[_PendingRequest], change: int) -> None:
        """The time that a person takes to answer does not count towards the server's timeout."""
        for source in sources:
            source.questions += change
            source.due = math.inf
            if not source.questions and source.deadline.when() is None:
                self._start_clock(source)
