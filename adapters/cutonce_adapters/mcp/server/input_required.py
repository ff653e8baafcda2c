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

Handler = Callable[[Request], Coroutine[Any, Any, Json]]

_MAY_ASK = ("tools/call", "prompts/get", "resources/read")
_OURS = "cutonce:"
_ESCAPED = "cutonce::"
"""Goes before a backend's state that could be taken for ours, as that of another Cutonce would."""


class _Held(Request):
    """Work that spans several repeats of a request, and reaches the client through the one that is open."""

    def __init__(self, first: Request, handle: Handler) -> None:
        super().__init__(first.client, first.id, first.method, first.params, None)
        self.caller = first.caller
        self.round: Request | None = None
        self.shown: tuple[dict[str, Json], asyncio.Future[Json]] | None = None
        self.expiry: asyncio.TimerHandle | None = None
        self._questions: list[tuple[dict[str, Json], asyncio.Future[Json]]] = []
        self._changed = asyncio.Event()
        self._over = False
        self.work = asyncio.create_task(handle(self))
        self.work.add_done_callback(self._finished)

    def notify(self, method: str, params: Json) -> None:
        if self.round:
            self.round.notify(method, params)

    async def next_questions(self) -> dict[str, Json] | None:
        """Waits for questions that are still open, or for the work to end."""
        while not self.work.done():
            self._questions = [each for each in self._questions if not each[1].done()]
            if self._questions:
                self.shown = self._questions[0]
                return self.shown[0]
            self._changed.clear()
            await self._changed.wait()
        return None

    def answer(self, given: Json) -> None:
        """With an answer missing, the questions stay open and are shown again."""
        if self.shown and not self.shown[1].done() and self.shown[0].keys() <= given.keys():
            self.shown[1].set_result({key: member(given, key) for key in self.shown[0]})

    def give_up(self) -> None:
        self._over = True
        self.work.cancel()
        for _, answers in self._questions:
            if not answers.done():
                answers.set_exception(_gone())
                answers.exception()

    async def _put(self, requests: dict[str, Json]) -> dict[str, Json]:
        if self._over:
            raise _gone()
        answers: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._questions.append((requests, answers))
        self._changed.set()
        return await answers

    def _finished(self, work: asyncio.Task[Json]) -> None:
        self._changed.set()
        if not work.cancelled():
            work.exception()  # The client may never come back for it.


def _gone() -> RpcError:
    return RpcError(protocol.INTERNAL_ERROR, "The client did not answer.")


class InputRequiredHandler:
    def __init__(self) -> None:
        self._held: dict[str, _Held] = {}

    def __len__(self) -> int:
        return len(self._held)

    def resumes(self, request: Request) -> bool:
        state = request.params.get("requestState")
        return isinstance(state, str) and state in self._held

    async def run(self, request: Request, handle: Handler) -> Json:
        if request.method not in _MAY_ASK:
            return await handle(request)
        state = request.params.get("requestState")
        if isinstance(state, str) and state.startswith(_ESCAPED):
            request.params = {**request.params, "requestState": state.removeprefix(_ESCAPED)}
        elif isinstance(state, str) and state.startswith(_OURS):
            return await self._round(self._resume(state, request), request)
        if any(name in request.capabilities for name in protocol.CAPABILITY_FOR.values()):
            return await self._round(_Held(request, handle), request)
        return _escaped(await handle(request))

    def close(self) -> None:
        for held in self._held.values():
            held.give_up()

    async def _round(self, held: _Held, request: Request) -> Json:
        held.round = request
        try:
            questions = await held.next_questions()
        except asyncio.CancelledError:
            held.give_up()
            raise
        finally:
            held.round = None
        if questions is None:
            held.give_up()
            if held.work.cancelled():
                raise RpcError(protocol.INTERNAL_ERROR, "The proxy is shutting down.")
            return _escaped(held.work.result())
        state = _OURS + secrets.token_urlsafe(24)
        self._held[state] = held
        held.expiry = asyncio.get_running_loop().call_later(THINKING_TIME, lambda: self._held.pop(state).give_up())
        return {"resultType": "input_required", "inputRequests": questions, "requestState": state}

    def _resume(self, state: str, request: Request) -> _Held:
        held = self._held.get(state)
        if held is None or _subject(held) != _subject(request):
            raise RpcError(protocol.INVALID_PARAMS, "`requestState` is unknown, expired or for another request.")
        del self._held[state]
        if held.expiry:
            held.expiry.cancel()
        held.answer(member(request.params, "inputResponses"))
        return held


def _escaped(result: Json) -> Json:
    state = result.get("requestState")
    could_be_ours = isinstance(state, str) and state.startswith(_OURS)
    return {**result, "requestState": f"{_ESCAPED}{state}"} if could_be_ours else result


def _subject(request: Request) -> tuple[Any, ...]:
    params = request.params
    return request.caller, request.method, params.get("name"), params.get("uri"), params.get("arguments")
