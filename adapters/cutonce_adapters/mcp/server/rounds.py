"""Lets work put a question to a modern client and wait, although that client's request must end first.

The work is held here under a random `requestState`, and the client's repeat of the request resumes it.
"""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from typing import Any

from cutonce_adapters.base import Json, RpcError
from cutonce_adapters.mcp import protocol
from cutonce_adapters.mcp.server.session import THINKING_TIME, Request
from cutonce_adapters.wire import member

_PREFIX = "cutonce:"


class _Held:
    def __init__(self, request: Request, work: Coroutine[Any, Any, Json]) -> None:
        self.request = request
        self.questions: list[tuple[dict[str, Json], asyncio.Future[Json]]] = []
        self.changed = asyncio.Event()
        self.over = False
        self.expiry: asyncio.TimerHandle | None = None
        request.hold = self._hold
        self.task = asyncio.create_task(work)
        self.task.add_done_callback(self._finished)

    def _hold(self, questions: dict[str, Json]) -> asyncio.Future[Json]:
        if self.over:
            raise _gone()
        self.questions.append((questions, asyncio.get_running_loop().create_future()))
        self.changed.set()
        return self.questions[-1][1]

    def _finished(self, task: asyncio.Task[Json]) -> None:
        self.changed.set()
        if not task.cancelled():
            task.exception()  # The client may never come back for it.

    def give_up(self) -> None:
        self.over = True
        self.task.cancel()
        for _, answers in self.questions:
            if not answers.done():
                answers.set_exception(_gone())
                answers.exception()


def _gone() -> RpcError:
    return RpcError(protocol.INTERNAL_ERROR, "The client did not answer.")


class Rounds:
    def __init__(self) -> None:
        self._held: dict[str, _Held] = {}

    def __len__(self) -> int:
        return len(self._held)

    async def run(self, request: Request, handle: Callable[[Request], Coroutine[Any, Any, Json]]) -> Json:
        state = request.params.get("requestState")
        if isinstance(state, str) and state.startswith(_PREFIX):
            held = self._resume(state, request)
        elif any(name in request.capabilities for name in protocol.CAPABILITY_FOR.values()):
            lasting = Request(request.client, request.id, request.method, request.params, None)
            held = _Held(lasting, handle(lasting))
        else:
            return await handle(request)
        held.request.send = request.send
        try:
            while not held.questions and not held.task.done():
                held.changed.clear()
                await held.changed.wait()
        except asyncio.CancelledError:
            held.give_up()
            raise
        finally:
            held.request.send = None
        if held.task.done():
            held.give_up()
            return held.task.result()
        state = _PREFIX + secrets.token_urlsafe(24)
        self._held[state] = held
        held.expiry = asyncio.get_running_loop().call_later(THINKING_TIME, lambda: self._held.pop(state).give_up())
        return {"resultType": "input_required", "inputRequests": held.questions[0][0], "requestState": state}

    def close(self) -> None:
        for held in self._held.values():
            held.give_up()

    def _resume(self, state: str, request: Request) -> _Held:
        held = self._held.get(state)
        if held is None or _subject(held.request) != _subject(request):
            raise RpcError(protocol.INVALID_PARAMS, "`requestState` is unknown, expired or for another request.")
        del self._held[state]
        if held.expiry:
            held.expiry.cancel()
        questions, answers = held.questions[0]
        given = member(request.params, "inputResponses")
        if all(key in given for key in questions):
            del held.questions[0]
            if not answers.done():
                answers.set_result({key: member(given, key) for key in questions})
        return held


def _subject(request: Request) -> tuple[Any, ...]:
    params = request.params
    return (
        request.client.caller,
        request.method,
        params.get("name"),
        params.get("uri"),
        params.get("arguments"),
    )
