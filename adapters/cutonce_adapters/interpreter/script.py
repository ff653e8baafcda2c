"""One run of a script: the answer to each point at which it stops. It blocks, so it has a thread of its own."""

import math
import os
import re
import signal
from bisect import bisect_right
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from itertools import accumulate
from string import ascii_letters, digits
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from cutonce_adapters.base import Json
from cutonce_adapters.interpreter import errors
from cutonce_adapters.interpreter.errors import ScriptError, ToolFailed
from cutonce_adapters.interpreter.pending import BOX, CLASS, MISUSE, PRELUDE, Pending, Written, with_checks
from cutonce_adapters.wire import encode

if TYPE_CHECKING:
    import pydantic_monty as monty

T = TypeVar("T")

MAX_CODE = 1 << 20
MAX_PRINTED = 20_000
BY_NAME = "call"
"""The function that calls a tool whose name is given as text."""
WHOLE_RESULT = "result()"
"""The name in the `Call` that `result("ID")` makes. No tool can have it."""

_STATEMENT = re.compile(r"^\w.*", re.MULTILINE)
_ASSIGNMENT = re.compile(r"(\w+) *(?:[-+*/|]|:[^=]+)?=[^=;][^;]*")
_EVAL = re.compile(rb"\b(?:eval|exec)\b")
MAX_DEPTH = 64
MAX_SIZE = 8 << 20
"""For all of a script's arguments and its result together, as the proxy keeps them, outside the script's own memory."""
_VALUE_SIZE = 32
"""What a value counts for, beside its text."""
_MAX_BITS = 4096

# Monty hands over what it cannot convert (a view, a range, a function, a cycle) as its `repr`, with no mark.
_IS_REPR = re.compile(
    r"dict_(?:keys|values|items)\(\[.*\)|range\([-\d, ]+\)|\[\.\.\.\]|\{\.\.\.\}"
    r"|<(?:function |coroutine |module '|re\.Match )[^\n]*>|<[\w.]+ object(?: at 0x[0-9a-f]+)?>"
).fullmatch


class Call(NamedTuple):
    name: str
    kwargs: Json
    line: int
    number: int = 0
    """How many calls the script has made before it."""


class Script:
    def __init__(self, code: str, functions: Collection[str], answer: Callable[[Call], Any], calls: int) -> None:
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
        self._line_ends: list[int] = []
        self._functions = functions
        self._answer = answer
        self._most_calls = calls
        self._calls = 0
        self._checked = False
        self._misuse: ScriptError | None = None
        self._exporter = Exporter(self._code)
        self._awaited: dict[int, monty.ExternalSettledResult] = {}
        self._printed = ""
        self._printed_size = 0
        self._killed = False
        self._worker: int | None = None

    def run(self, session: "monty.MontySession") -> Any:
        self._worker = session.worker_pid
        try:
            return None if self._killed else self._result(session)
        except ScriptError as error:
            if self._misuse:
                raise ScriptError(self._misuse.message, self._misuse.line or error.line) from None
            if self._printed_size > MAX_SIZE:
                raise ScriptError(errors.PRINTS_TOO_MUCH) from None
            raise
        finally:
            self._worker = None

    def kill(self) -> None:
        """From any thread. Nothing else interrupts a worker that is computing."""
        self._killed = True
        if worker := self._worker:
            with suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)

    def _result(self, session: "monty.MontySession") -> Any:
        if checked := with_checks(self._code, self._functions):
            self._source, self._checked = checked.encode(), True
            self._drive(session, f"exec({PRELUDE!r})")  # Its lines are then left out of an error's place.
        self._line_ends = list(accumulate(map(len, self._source.splitlines(keepends=True))))
        value = self._drive(session, checked or self._code)
        if isinstance(value, tuple) and value[:1] == (BOX,):  # It ends with a write, and did not ask for the result.
            value = None
        if value is None and (text := self._printed.removesuffix("\n")):
            return text if self._printed_size <= MAX_PRINTED else text + "\n[cut: print less]"
        if value is None and (assigned := _ASSIGNMENT.fullmatch(["", *_STATEMENT.findall(self._code)][-1])):
            with suppress(ScriptError):  # Nobody asked for this value, so it is no error if it is not JSON.
                return self._export(self._drive(session, assigned[1]), "The result", None)
        return self._export(value, "The result", None)

    def _drive(self, session: "monty.MontySession", code: str) -> Any:
        import pydantic_monty as monty

        step = partial(session.feed_start, code, print_callback=self._print)
        while True:
            stop = _guarded(step)
            if self._misuse:
                raise self._misuse
            if isinstance(stop, monty.MontyComplete):
                return _guarded(partial(getattr, stop, "output"))
            if isinstance(stop, monty.FunctionSnapshot):
                step = partial(stop.resume, self._called(stop))
            elif isinstance(stop, monty.NameLookupSnapshot):
                step = partial(stop.resume, value=self._function(stop.variable_name, self._line(stop.position)))
            else:
                step = partial(stop.resume, {each: self._awaited.pop(each) for each in stop.pending_call_ids})

    def _print(self, _stream: str, text: str) -> None:
        if found := re.search(f"{MISUSE}([0-9]{{1,9}})", text):
            self._misuse = self._misuse or ScriptError(errors.NOT_KNOWN, int(found[1]) or None)
        self._printed += text[: MAX_PRINTED - len(self._printed)]
        self._printed_size += len(text)
        if self._printed_size > MAX_SIZE:  # Waiting to print is not computing, so its time would last long.
            self.kill()

    def _called(self, stop: "monty.FunctionSnapshot") -> "monty.ExternalResult":
        call = self._call(stop)
        if self._calls >= self._most_calls:
            raise ScriptError(errors.OUT_OF_CALLS, call.line)
        self._calls += 1
        outcome: monty.ExternalSettledResult
        try:
            value = self._answer(call)
        except ToolFailed as failure:
            outcome = {"exc_type": "RuntimeError", "message": str(failure)}
        else:
            self._exporter.note(value.result if isinstance(value, Written) else value)
            if isinstance(value, Pending | Written):
                box = (BOX, call.number, value.result) if isinstance(value, Written) else (BOX, call.number)
                value = box if self._checked else None
            outcome = {"return_value": value}
        # Models write `await` out of habit. Monty says so only while no other task could run, so the text is read too.
        start = stop.position.start
        if stop.allow_eager_await or self._source[max(start - 7, 0) : start].rstrip().endswith(b"await"):
            self._awaited[stop.call_id] = outcome
            return {"future": ...}
        return outcome

    def _call(self, stop: "monty.FunctionSnapshot") -> Call:
        """A mistake here ends the script, as a broad `except` in it would take the mistake for a tool's failure."""
        line = self._line(stop.position)
        name = stop.function_name.removeprefix("<function ").removesuffix(">")
        args, kwargs = _guarded(lambda: (stop.args, stop.kwargs), line)
        if stop.is_os_function:
            if name == "import":
                raise ScriptError(f"There is no module `{args[0]}`. Do without it; tools need no import.", line)
            raise ScriptError(errors.NO_SYSTEM, line)
        if name == "result" and len(args) == 1 and isinstance(args[0], str):
            return Call(WHOLE_RESULT, {"id": args[0][:100]}, line, self._calls)
        if name == BY_NAME and (args or name not in self._functions):
            name, args = (args[0], args[1:]) if args else (kwargs.pop("name", None), args)
            if not isinstance(name, str):
                raise ScriptError('`call` takes the tool\'s name first: `call("name", key=value)`.', line)
        if name not in self._functions:
            raise errors.unknown_name(name, self._functions, line)
        if args:
            fix = "put `**` before the dict" if isinstance(args[0], dict) else "write each as `name=value`"
            raise ScriptError(f"`{name}` takes keyword arguments only: {fix}.", line, misused=name)
        return Call(name, self._export(kwargs, f"An argument of `{name}`", line), line, self._calls)

    def _function(self, name: str, line: int) -> Callable[[], None]:
        """A tool as a value. Monty keeps only its name, and a call of it stops the script like any other."""
        if name != BY_NAME and name not in self._functions:
            raise errors.unknown_name(name, self._functions, line)

        def function() -> None: ...

        # A function leaves a script as its name. With this one it is refused, and not taken for text.
        function.__name__ = f"<function {name}>"
        return function

    def _export(self, value: Any, what: str, line: int | None) -> Any:
        try:
            return self._exporter.to_json(value)
        except NotJson as error:
            raise ScriptError(f"{what} {error}.", line or len(self._source.rstrip().splitlines())) from None

    def _line(self, position: "monty.SourceRange") -> int:
        start = position.start
        if position.filename == "<string>":  # Monty counts from the start of the text that was evaluated
            start = found.start() if (found := _EVAL.search(self._source)) else 0
        return bisect_right(self._line_ends, start) + 1


def _guarded(work: Callable[[], T], line: int | None = None) -> T:
    """Goes around Monty alone, so that an error from whoever answers a call is never taken for the script's."""
    try:
        return work()
    except Exception as error:
        raise _translated(error, line) from None


def _translated(error: Exception, line: int | None) -> ScriptError:
    import pydantic_monty as monty

    if isinstance(error, monty.MontySyntaxError | monty.MontyRuntimeError):
        lines = [frame.line for frame in error.traceback() if frame.filename != "<string>"]
        return errors.uncaught(error.display("type-msg"), lines[-1] if lines else None)
    if isinstance(error, monty.MontyCrashedError):
        return ScriptError(errors.OUT_OF_TIME if error.timed_out else errors.CRASHED)
    # A value that cannot cross, in either direction.
    return ScriptError(f"The interpreter could not go on: {error}. Use plainer values.", line)


class NotJson(Exception):
    """Its text ends the sentence "The result ..."."""


class Exporter:
    """Converts what leaves one script to JSON, within one allowance."""

    def __init__(self, code: str) -> None:
        self._code = code
        self._room = MAX_SIZE
        self._given: set[str] = set()

    def note(self, answer: Any) -> None:
        """Remembers the texts in a tool's answer that only look like a `repr`, so that the script may pass them on."""
        pending = [answer]
        while pending:
            value = pending.pop()
            if isinstance(value, str):
                if _IS_REPR(value):
                    self._given.add(value)
            elif isinstance(value, dict | list):
                pending.extend(value.values() if isinstance(value, dict) else value)

    def to_json(self, value: Any, depth: int = 0) -> Any:
        self._room -= _VALUE_SIZE + (len(value) if isinstance(value, str) else 0)
        if self._room < 0:
            raise NotJson(f"is too large: a script may hand over {MAX_SIZE >> 20} MiB in all. Keep only what is needed")
        if depth > MAX_DEPTH:
            raise NotJson(f"nests more than {MAX_DEPTH} deep. Flatten it")
        match value:
            case str() if _IS_REPR(value) and value not in self._given and not self._is_literal(value):
                fix = "Add `await`" if value.startswith("<coroutine") else "Use a plain value, such as `list(...)`"
                raise NotJson(f"holds `{value[:40]}`, which is not JSON. {fix}")
            case float() if not math.isfinite(value):
                raise NotJson(f"holds `{value}`, which is not JSON. Use a number or None")
            case int() if value.bit_length() > _MAX_BITS:
                raise NotJson("holds a number that is too large. Use a smaller one")
            case None | str() | int() | float():
                return value
            case list() | tuple():
                return [self.to_json(each, depth + 1) for each in value]
            case set() | frozenset():
                # A set's own order differs between processes, and the script may be run again in another.
                return sorted([self.to_json(each, depth + 1) for each in value], key=_rank)
            case dict():
                members = {self._key(key): self.to_json(each, depth + 1) for key, each in value.items()}
                if len(members) < len(value):
                    raise NotJson("has a key both as text and as a number. Use `str(key)` throughout")
                return members
        kind = getattr(value, "name", None) if type(value).__name__.startswith("Monty") else type(value).__name__
        if kind == CLASS and isinstance(path := getattr(value, "attributes", {}).get("path"), list):
            return Pending(tuple(self.to_json(path, depth + 1)))
        raise NotJson(f"holds a `{kind}`, which is not JSON. Make it text, a number, a list or a dict")

    def _key(self, key: Any) -> str:
        if not isinstance(key, str | int | float | None):
            raise NotJson("has a key that is not text. Use `str(key)`")
        plain = self.to_json(key)
        return plain if isinstance(plain, str) else encode(plain).decode()

    def _is_literal(self, text: str) -> bool:
        self._room -= len(self._code) // 64  # the search is work too
        return f'"{text}"' in self._code or f"'{text}'" in self._code


def _rank(value: Any) -> tuple[int, float, bytes]:
    return (0, value, b"") if isinstance(value, int | float) else (1, 0, encode(value))
