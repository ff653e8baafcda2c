"""The functions of a Python module as a backend."""

import asyncio
import contextvars
import functools
import importlib.util
import inspect
import logging
import sys
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from cutonce_adapters.base import Backend, Json, NotSent, Peer, Relay, Unanswered
from cutonce_adapters.tasks import Tasks
from cutonce_adapters.wire import encode, to_text

log = logging.getLogger(__name__)

_THREADS = 32
_NAMELESS = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL)


class ToolError(Exception):
    """A tool raises this to say that it failed and changed nothing. The agent reads its text."""


class PythonBackend(Backend):
    def __init__(self, name: str, module: str, folder: Path, timeout: float) -> None:
        """`folder` is where to look for a module that Python would not find by itself."""
        super().__init__(name)
        self._module = module
        self._folder = folder
        self._timeout = timeout
        self._functions: dict[str, _Function] = {}
        # The loop's own threads serve the engine, which slow tools must not starve.
        self._threads = ThreadPoolExecutor(_THREADS, f"cutonce-{name}")
        self._tasks = Tasks()

    def start(self) -> None:
        self._tasks.spawn(self._load())

    async def close(self) -> None:
        await self._tasks.cancel()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def objection(self, tool: str, args: Json) -> str | None:
        try:
            self._functions[tool].bind(args)
        except NotSent as problem:
            return f"The arguments do not fit: {problem}."
        return None

    async def call(self, tool: str, args: Json, peer: Peer | None, relay: Relay) -> Json:
        if tool not in self._functions:
            raise NotSent(self.problem or f"`{self._module}` has no function `{tool}`")
        function = self._functions[tool]
        try:
            async with asyncio.timeout(self._timeout):
                return await self._run(function.own, function.bind(args))
        except TimeoutError:
            raise Unanswered(f"it did not return within {self._timeout:g} s") from None

    async def _run(self, function: Callable[..., Any], arguments: Json) -> Json:
        try:
            call = functools.partial(function, **arguments)
            value = call() if inspect.iscoroutinefunction(function) else await self._in_thread(call)
            value = await value if inspect.isawaitable(value) else value
            write = functools.partial(_as_json, value)
            # A generator does its work only as it is read.
            value = await self._in_thread(write) if isinstance(value, Iterator) else write()
        except ToolError as error:
            return {"content": [{"type": "text", "text": str(error)}], "isError": True}
        except (Exception, SystemExit) as error:
            # Without its text, which may quote the arguments. The answer has that, masked.
            frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
            log.error("a function of the backend `%s` raised %s:\n%s", self.name, type(error).__name__, frames)
            raise Unanswered(f"it raised {_named(error)}") from None
        content = {"content": [] if value is None else [{"type": "text", "text": to_text(value)}]}
        return content | {"structuredContent": value} if isinstance(value, dict) else content

    async def _in_thread(self, call: Callable[[], Any]) -> Any:
        def run() -> Any:
            try:
                return call()
            except StopIteration as stop:  # A future cannot carry it, and would never end.
                raise RuntimeError("StopIteration").with_traceback(stop.__traceback__) from None

        return await asyncio.get_running_loop().run_in_executor(self._threads, contextvars.copy_context().run, run)

    async def _load(self) -> None:
        try:
            await self._in_thread(self._import)
        except (Exception, SystemExit) as error:
            self.problem = f"`{self._module}` cannot be loaded: {_named(error)}"
            log.warning("backend `%s` is down: %s", self.name, self.problem)
        else:
            self.tools, self.problem = [each.definition for each in self._functions.values()], None
        self.settled.set()
        self.on_tools()

    def _import(self) -> None:
        package, folder = self._module.partition(".")[0], str(self._folder)
        if folder not in sys.path and not importlib.util.find_spec(package) and PathFinder.find_spec(package, [folder]):
            sys.path.append(folder)
        module = importlib.import_module(self._module)
        if not hasattr(module, "__all__"):
            raise ImportError("it has no `__all__`. List the functions that are tools there")
        for name in module.__all__:
            if inspect.isasyncgenfunction(inspect.unwrap(function := getattr(module, name))):
                self.withheld[name] = "It is an async generator. Have it return a list."
            elif inspect.isroutine(function):
                try:
                    self._functions[name] = _Function(name, function)
                except (PydanticUserError, NameError, ValueError) as error:
                    self.withheld[name] = f"Its arguments have no JSON schema: {str(error).partition('. ')[0]}."
            elif callable(function) and not inspect.isclass(function):
                self.withheld[name] = "It is not a function. List the function itself, without a framework's decorator."


class _Function:
    def __init__(self, name: str, own: Callable[..., Any]) -> None:
        if any(each.kind in _NAMELESS for each in inspect.signature(own).parameters.values()):
            raise ValueError("It takes some by position only")

        @functools.wraps(own)
        def arguments(**given: Any) -> Json:
            return given

        self.own = own
        self._adapter: TypeAdapter[Json] = TypeAdapter(arguments)  # type: ignore[arg-type]
        described = {"description": text} if (text := inspect.getdoc(own)) else {}
        self.definition = {"name": name, **described, "inputSchema": self._adapter.json_schema()}

    def bind(self, args: Json) -> Json:
        """The arguments as the types that the function declares."""
        try:
            return self._adapter.validate_json(encode(args))
        except ValidationError as invalid:
            first = invalid.errors()[0]
            raise NotSent(f"`{'.'.join(map(str, first['loc']))}`: {first['msg']}") from None
        except Exception as error:  # From a validator of the function's own.
            raise NotSent(f"checking them raised {_named(error)}") from None


def _as_json(value: Any) -> Any:
    return to_jsonable_python(value, serialize_unknown=True, inf_nan_mode="null", bytes_mode="base64")


def _named(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
