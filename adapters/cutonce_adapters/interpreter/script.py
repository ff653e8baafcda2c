"""One run of a script: the answer to each point at which it stops."""

import asyncio
import re
from bisect import bisect_right
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from string import ascii_letters, digits
from typing import TYPE_CHECKING, Any, NamedTuple

from cutonce_adapters.base import Json
from cutonce_adapters.interpreter import errors
from cutonce_adapters.interpreter.errors import ScriptError, ToolFailed
from cutonce_adapters.interpreter.values import MAX_SIZE, Exporter, NotJson

if TYPE_CHECKING:
    import pydantic_monty as monty

MAX_CODE = 1 << 20
MAX_PRINTED = 20_000
BY_NAME = "call"
"""The function that calls a tool whose name is given as text."""

_STATEMENT = re.compile(r"^\w.*", re.MULTILINE)
_ASSIGNMENT = re.compile(r"(\w+) *(?:[-+*/|]|:[^=]+)?=[^=;][^;]*")
_EVAL = re.compile(rb"\b(?:eval|exec)\b")


class Call(NamedTuple):
    name: str
    kwargs: Json
    line: int


Answer = Callable[[Call], Awaitable[Any]]


class Script:
    def __init__(self, code: str, functions: Collection[str], answer: Answer, calls: int) -> None:
        if len(code) > MAX_CODE:
            raise ScriptError(f"The script is longer than {MAX_CODE >> 20} MiB. Split it.")
        self._code = code.removeprefix("\ufeff")
        if self._code.lstrip().startswith("```") and self._code.rstrip().endswith("```"):
            before, _, rest = self._code.partition("```")
            self._code = before + rest.lstrip(ascii_letters + digits).rstrip().removesuffix("```")
        try:
            self._source = self._code.encode()
        except UnicodeEncodeError:
            raise ScriptError("The script holds half of a surrogate pair. Remove it.") from None
        self._line_ends = list(accumulate(map(len, self._source.splitlines(keepends=True))))
        self._functions = functions
        self._answer = answer
        self._calls_left = calls
        self._exporter = Exporter(self._code)
        self._awaited: dict[int, monty.ExternalSettledResult] = {}
        self._printed = ""
        self._printed_size = 0
        self._flood = asyncio.timeout(None)
        """Cancels a script that prints without end. Waiting to print is not computing, so its time would last long."""

    async def run(self, session: "monty.AsyncMontySession") -> Any:
        try:
            async with self._flood:
                value = await self._drive(session, self._code)
        except TimeoutError:
            if not self._flood.expired():
                raise
            raise ScriptError("The script prints too much. Print less, or end with a value.") from None
        if value is None and (text := self._printed.removesuffix("\n")):
            return text if self._printed_size <= MAX_PRINTED else text + "\n[cut: print less]"
        if value is None and (assigned := _ASSIGNMENT.fullmatch(["", *_STATEMENT.findall(self._code)][-1])):
            with suppress(ScriptError):  # Nobody asked for this value, so it is no error if it is not JSON.
                return await self._export(await self._drive(session, assigned[1]), "The result", None)
        return await self._export(value, "The result", None)

    async def _drive(self, session: "monty.AsyncMontySession", code: str) -> Any:
        import pydantic_monty as monty

        stop = await _step(session.feed_start(code, print_callback=self._print))
        while not isinstance(stop, monty.MontyComplete):
            if isinstance(stop, monty.AsyncFunctionSnapshot):
                stop = await _step(stop.resume(await self._called(stop)))
            elif isinstance(stop, monty.AsyncNameLookupSnapshot):
                stop = await _step(stop.resume(value=self._function(stop.variable_name, self._line(stop.position))))
            else:
                stop = await _step(stop.resume({each: self._awaited.pop(each) for each in stop.pending_call_ids}))
        with _translated():
            return stop.output

    def _print(self, _stream: str, text: str) -> None:
        self._printed += text[: MAX_PRINTED - len(self._printed)]
        self._printed_size += len(text)
        if self._printed_size > MAX_SIZE and self._flood.when() is None:
            self._flood.reschedule(0)

    async def _called(self, stop: "monty.AsyncFunctionSnapshot") -> "monty.ExternalResult":
        call = await self._call(stop)
        if self._calls_left <= 0:
            raise ScriptError(errors.OUT_OF_CALLS, call.line)
        self._calls_left -= 1
        outcome: monty.ExternalSettledResult
        try:
            value = await self._answer(call)
        except ToolFailed as failure:
            outcome = {"exc_type": "RuntimeError", "message": str(failure)}
        else:
            await self._exporter.note(value)
            outcome = {"return_value": value}
        # Models write `await` out of habit. Monty says so only while no other task could run, so the text is read too.
        start = stop.position.start
        if stop.allow_eager_await or self._source[max(start - 7, 0) : start].split() == [b"await"]:
            self._awaited[stop.call_id] = outcome
            return {"future": ...}
        return outcome

    async def _call(self, stop: "monty.AsyncFunctionSnapshot") -> Call:
        """A mistake here ends the script, as a broad `except` in it would take the mistake for a tool's failure."""
        line = self._line(stop.position)
        name = stop.function_name.removeprefix("<function ").removesuffix(">")
        with _translated(line):
            args, kwargs = stop.args, stop.kwargs
        if stop.is_os_function:
            if name == "import":
                raise ScriptError(f"There is no module `{args[0]}`. Do without it; tools need no import.", line)
            raise ScriptError(errors.NO_SYSTEM, line)
        if name == BY_NAME and (args or name not in self._functions):
            name, args = (args[0], args[1:]) if args else (kwargs.pop("name", None), args)
            if not isinstance(name, str):
                raise ScriptError('`call` takes the tool\'s name first: `call("name", key=value)`.', line)
        if name not in self._functions:
            raise errors.unknown_name(name, self._functions, line)
        if args:
            fix = "put `**` before the dict" if isinstance(args[0], dict) else "write each as `name=value`"
            raise ScriptError(f"`{name}` takes keyword arguments only: {fix}.", line, misused=name)
        return Call(name, await self._export(kwargs, f"An argument of `{name}`", line), line)

    def _function(self, name: str, line: int) -> Callable[[], None]:
        """A tool as a value. Monty keeps only its name, and a call of it stops the script like any other."""
        if name != BY_NAME and name not in self._functions:
            raise errors.unknown_name(name, self._functions, line)

        def function() -> None: ...

        # A function leaves a script as its name. With this one it is refused, and not taken for text.
        function.__name__ = f"<function {name}>"
        return function

    async def _export(self, value: Any, what: str, line: int | None) -> Any:
        try:
            return await self._exporter.to_json(value)
        except NotJson as error:
            raise ScriptError(f"{what} {error}.", line or len(self._source.rstrip().splitlines())) from None

    def _line(self, position: "monty.SourceRange") -> int:
        start = position.start
        if position.filename == "<string>":  # Monty counts from the start of the text that was evaluated
            start = found.start() if (found := _EVAL.search(self._source)) else 0
        return bisect_right(self._line_ends, start) + 1


async def _step(work: Awaitable["monty.AsyncSnapshot"]) -> "monty.AsyncSnapshot":
    """Lets the script compute up to its next stop."""
    with _translated():
        return await work


@contextmanager
def _translated(line: int | None = None) -> Iterator[None]:
    """Goes around Monty alone, so that an error from whoever answers a call is never taken for the script's."""
    import pydantic_monty as monty

    try:
        yield
    except (monty.MontySyntaxError, monty.MontyRuntimeError) as error:
        lines = [frame.line for frame in error.traceback() if frame.filename != "<string>"]
        raise errors.uncaught(error.display("type-msg"), lines[-1] if lines else None) from None
    except monty.MontyCrashedError as error:
        raise ScriptError(errors.OUT_OF_TIME if error.timed_out else errors.CRASHED) from None
    except Exception as error:  # a value that cannot cross, in either direction
        raise ScriptError(f"The interpreter could not go on: {error}. Use plainer values.", line) from None
