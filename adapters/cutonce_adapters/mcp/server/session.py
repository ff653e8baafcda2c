"""A client as the server knows it, and one request of that client."""

import asyncio
import itertools
from collections.abc import Callable, Hashable
from typing import Any

from cutonce_adapters.base import Json, RpcError
from cutonce_adapters.mcp import protocol
from cutonce_adapters.mcp.server.revisions import fit_question
from cutonce_adapters.wire import member

Send = Callable[[Json], None]

THINKING_TIME = 600.0
"""How long a client may take over a question."""


class Session:
    """What lasts between a client's requests. In the modern era over HTTP, each request has its own."""

    modern = False

    def __init__(self, caller: Hashable) -> None:
        self.caller = caller
        self.name: str | None = None
        self.version = protocol.LEGACY[0]
        self.capabilities: Json = {}
        self.log_level = "debug"
        self.greeted = False
        self.send: Send | None = None
        """Reaches the client outside any request, while a stream for that is open."""
        self.requests: set[Request] = set()
        self.subscriptions: set[str] = set()
        self._numbers = itertools.count(1)
        self._questions: dict[int, asyncio.Future[Json]] = {}

    def notify(self, method: str, params: Json) -> None:
        if self.send and self.greeted:
            self.send(protocol.notification(method, params))

    def cancel(self, request_id: Any = None) -> None:
        """Cancels the requests with this id, or all."""
        for request in self.requests:
            if request.task and request_id in (request.id, None):
                request.cancelled = True
                request.task.cancel()
        if request_id is None:
            for number in self._questions:
                self.take_answer(protocol.response(number, _left()))

    async def ask(self, question: Json, send: Send) -> Json:
        number = next(self._numbers)
        self._questions[number] = asyncio.get_running_loop().create_future()
        send(protocol.request(number, question["method"], member(question, "params")))
        try:
            reply = await asyncio.wait_for(self._questions[number], THINKING_TIME)
        except (TimeoutError, asyncio.CancelledError) as error:
            send(protocol.notification(protocol.CANCELLED, {"requestId": number}))
            if isinstance(error, TimeoutError):
                raise RpcError(protocol.INTERNAL_ERROR, "The client did not answer.") from None
            raise
        finally:
            del self._questions[number]
        if "result" not in reply:
            raise RpcError.parse(reply.get("error"))
        return member(reply, "result")

    def take_answer(self, reply: Json) -> None:
        question = self._questions.get(reply["id"]) if type(reply.get("id")) is int else None
        if question and not question.done():
            question.set_result(reply)


def name_in(message: Json, key: str) -> str | None:
    name = member(message, key).get("name")
    return name[:100] if isinstance(name, str) else None


def _left() -> RpcError:
    return RpcError(protocol.INTERNAL_ERROR, "The client left before it answered.")


class InputNeeded(Exception):
    """Ends a modern request with questions, which the client answers by repeating it."""

    def __init__(self, requests: dict[str, Json]) -> None:
        self.questions = requests


class Request:
    """One request, and the `Peer` that the work on it talks back through."""

    def __init__(self, session: Session, request_id: Any, method: str, params: Json, send: Send | None) -> None:
        meta = member(params, "_meta")
        self.client = session
        self.caller = session.caller
        self.id = request_id
        self.method = method
        self.params = params
        self.send = send
        self.modern = protocol.VERSION in meta or method == "server/discover"
        self.capabilities = member(meta, protocol.CAPABILITIES) if self.modern else session.capabilities
        self.task: asyncio.Task[Any] | None = None
        self.cancelled = False
        self._abandoned: asyncio.Future[Json] | None = None

    @property
    def version(self) -> str:
        return protocol.MODERN if self.modern else self.client.version

    @property
    def client_name(self) -> str | None:
        return name_in(member(self.params, "_meta"), protocol.CLIENT_INFO) if self.modern else self.client.name

    @property
    def log_level(self) -> str | None:
        level = member(self.params, "_meta").get(protocol.LOG_LEVEL) if self.modern else self.client.log_level
        return level if level in protocol.LOG_LEVELS else None

    def notify(self, method: str, params: Json) -> None:
        if method == protocol.PROGRESS:
            params = {**params, "progressToken": member(self.params, "_meta").get("progressToken")}
        if self.send and self._wants(method, params):
            self.send(protocol.notification(method, params))

    def end(self, *, answered: bool) -> None:
        """Nothing more reaches the client by way of this request.

        Open questions outlive an answered request, as they may stem from another of the same client.
        """
        self.send = None
        if self._abandoned and not answered:
            self._abandoned.cancel()

    async def ask(self, requests: dict[str, Json], *, repeatable: bool = False) -> dict[str, Json]:
        requests = {key: fit_question(each, self.version, self.capabilities) for key, each in requests.items()}
        if self.modern and repeatable:
            given = member(self.params, "inputResponses")
            if not all(key in given for key in requests):
                raise InputNeeded(requests)
            return {key: member(given, key) for key in requests}
        return await self._put(requests)

    async def _put(self, requests: dict[str, Json]) -> dict[str, Json]:
        if self.modern or not (send := self.send):
            raise RpcError(protocol.INVALID_REQUEST, "The client cannot be asked outside one of its calls.")
        self._abandoned = self._abandoned or asyncio.get_running_loop().create_future()
        answers = {}
        for key, question in requests.items():
            asking = asyncio.ensure_future(self.client.ask(question, send))
            try:
                await asyncio.wait([asking, self._abandoned], return_when=asyncio.FIRST_COMPLETED)
                if not asking.done():
                    raise _left()
            finally:
                asking.cancel()
            answers[key] = asking.result()
        return answers

    def _wants(self, method: str, params: Json) -> bool:
        if method == protocol.LOG:
            return self.log_level is not None and not protocol.is_below(params.get("level"), self.log_level)
        if method == protocol.PROGRESS:
            return params["progressToken"] is not None
        return method != protocol.ELICITATION_COMPLETE or self.version == "2025-11-25"
