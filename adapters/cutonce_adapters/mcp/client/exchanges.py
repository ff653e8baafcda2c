"""Requests in flight on one transport: their answers, their deadlines, and who they are for."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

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
class _Exchange:
    peer: Peer | None
    progress_token: Any
    answer: asyncio.Future[Json | Exception]
    deadline: asyncio.Timeout
    timeout: float | None
    questions: int = 0


class Exchanges:
    """Numbers requests afresh, so that clients' ids never meet, and routes what the server sends back."""

    def __init__(
        self, transport: Transport, sole_peer: Peer | None, on_notification: Callable[[str, Json], None]
    ) -> None:
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.tasks = Tasks()
        self._transport = transport
        self._sole_peer = sole_peer
        self._on_notification = on_notification
        self._ids = itertools.count(1)
        self._open: dict[int, _Exchange] = {}
        self._abandoned: dict[int, tuple[object, float]] = {}
        self._questions: dict[int | str, asyncio.Task[None]] = {}
        transport.on_message = self._receive
        transport.on_lost = self.lose

    async def request(
        self,
        method: str,
        params: Json,
        timeout: float | None,
        peer: Peer | None = None,
        schema: Json | None = None,
    ) -> Json:
        if self.lost.done():
            raise NotSent(self.lost.result())
        number = next(self._ids)
        meta = params.get("_meta")
        token = meta.get("progressToken") if meta else None
        if meta and token is not None:
            params = {**params, "_meta": {**meta, "progressToken": number}}
        answer = self.lost.get_loop().create_future()
        deadline = asyncio.timeout(timeout)
        self._open[number] = _Exchange(peer, token, answer, deadline, timeout)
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

    def _abandon(self, number: int, method: str, params: Json, peer: Peer | None) -> None:
        if peer and not self._transport.correlates:
            self._forget_abandoned()
            self._abandoned[number] = (peer.client, time.monotonic() + _LINGER)
        closing_cancels = self._transport.correlates and protocol.VERSION in member(params, "_meta")
        if method not in ("initialize", "server/discover") and not closing_cancels and not self.lost.done():
            self.tasks.spawn(self.tell(protocol.notification(protocol.CANCELLED, {"requestId": number})))

    def _forget_abandoned(self) -> None:
        now = time.monotonic()
        for number in list(itertools.takewhile(lambda n: self._abandoned[n][1] < now, self._abandoned)):
            del self._abandoned[number]

    def _settle(self, number: Any, outcome: Json | Exception) -> None:
        if type(number) is not int:
            return
        self._abandoned.pop(number, None)
        if (exchange := self._open.get(number)) and not exchange.answer.done():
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

    def _source(self, related: int | None) -> _Exchange | None:
        """The request that a server's own message stems from, if only one client can be meant."""
        if self._transport.correlates:
            return self._open.get(related or 0)
        self._forget_abandoned()
        waiting = [each for each in self._open.values() if each.peer and not each.answer.done()]
        clients = {id(each.peer.client) for each in waiting if each.peer}
        clients.update(id(client) for client, _ in self._abandoned.values())
        return waiting[-1] if waiting and len(clients) == 1 else None

    def _notified(self, method: str, params: Json, related: int | None) -> None:
        if method == "notifications/progress":
            token = params.get("progressToken")
            exchange = self._open.get(token) if type(token) is int else None
            if exchange and exchange.peer and exchange.progress_token is not None and not exchange.answer.done():
                exchange.peer.notify(method, {**params, "progressToken": exchange.progress_token})
        elif method == protocol.CANCELLED:
            asked = params.get("requestId", "")
            if protocol.is_id(asked) and asked in self._questions:
                self._questions[asked].cancel()
        elif method.endswith(("/list_changed", "/updated", "/acknowledged")):
            self._on_notification(method, params)
        elif peer := self._addressee(self._source(related)):
            peer.notify(method, params)

    def _addressee(self, source: _Exchange | None) -> Peer | None:
        return (source.peer if source else None) or self._sole_peer

    def _take_question(self, asked: int | str, method: str, params: Json, related: int | None) -> None:
        if len(self._questions) < _MAX_QUESTIONS:
            task = self.tasks.spawn(self._answer(asked, method, params, self._source(related)))
            self._questions[asked] = task
            task.add_done_callback(lambda _: self._questions.pop(asked, None))

    async def _answer(self, asked: int | str, method: str, params: Json, source: _Exchange | None) -> None:
        outcome: Json | RpcError
        if method == "ping":
            outcome = {}
        elif peer := self._addressee(source):
            self._count_question(source, +1)
            try:
                outcome = (await peer.ask({"input": {"method": method, "params": params}}))["input"]
            except RpcError as error:
                outcome = error
            finally:
                self._count_question(source, -1)
        else:
            reason = "Several clients share this server, and the request cannot be tied to one of them."
            outcome = RpcError(protocol.INVALID_REQUEST, reason)
        await self.tell(protocol.response(asked, outcome))

    def _count_question(self, source: _Exchange | None, change: int) -> None:
        """The time that a person takes to answer is not held against the server."""
        if source and source.timeout and source in self._open.values() and not source.deadline.expired():
            source.questions += change
            restart = self.lost.get_loop().time() + source.timeout
            source.deadline.reschedule(None if source.questions else restart)
