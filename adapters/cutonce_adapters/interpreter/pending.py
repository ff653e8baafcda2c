"""The result of a write that has not been sent. A script may index it and pass it on, and nothing else.

Monty tells no object that it is tested with `if` or `is`. So the script's text is given a check at each such place.
"""

import ast
import builtins
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

CLASS = "WriteResult"
BOX = "\0write"
"""Starts the tuple that a write is answered with, as only the script's own code can make an object of its class."""
MISUSE = "\0misused:"
"""Is printed with the line, which no `except` can prevent."""

PRELUDE = f"""
def _misused(line=0, print=print):
    print({MISUSE!r} + str(line))
    raise TypeError("{CLASS}")
class {CLASS}:
    def __init__(self, path): self.path = path
    def __getitem__(self, key, kind=type, keys=(str, int)):
        return {CLASS}(self.path + [key]) if kind(key) in keys else _misused()
    def get(self, key, default=None): return self[key] if default is None else _misused()
    def __eq__(self, other): _misused()
    def __repr__(self): _misused()
def _known(value, line=0, isinstance=isinstance):
    return _misused(line) if isinstance(value, {CLASS}) else value
def _opened(value, type=type, tuple=tuple):
    if type(value) is tuple and value and type(value[0]) is type("") and value[0] == {BOX!r}:
        return value[2] if value[2:] else {CLASS}([value[1]])
    return value
def any(items, any=any): return any([_known(each) for each in items])
def all(items, all=all): return all([_known(each) for each in items])
"""

_BRANCHING = (ast.If, ast.While, ast.Assert, ast.For, ast.comprehension)
_INSPECTING = (*_BRANCHING, ast.BoolOp, ast.UnaryOp, ast.BinOp, ast.Compare)
_CARRYING = (ast.Name, ast.Subscript, ast.Call, ast.Await, ast.IfExp, ast.NamedExpr, ast.Attribute)


@dataclass(frozen=True, slots=True)
class Pending:
    """As an answer, it says that the call is a write. In what leaves a script, it is a part of such a call's result."""

    path: tuple[Any, ...] = ()
    """The number of the call, then the keys that the result was indexed with."""


@dataclass(frozen=True, slots=True)
class Written:
    """Answers a write that has been sent."""

    result: Any


def with_checks(code: str, functions: Collection[str]) -> str | None:
    """The same lines, to run after `PRELUDE`. None if the code does not parse, which Monty then explains."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    source = code.encode()
    starts = [0, 0, *accumulate(map(len, source.splitlines(keepends=True)))]
    edits: list[tuple[int, int, str]] = []
    for order, (node, before, after) in enumerate(_wrapped(tree, functions), 1):
        assert node.end_lineno and node.end_col_offset is not None
        edits += [(starts[node.lineno] + node.col_offset, order, before)]
        edits += [(starts[node.end_lineno] + node.end_col_offset, -order, after)]
    parts, done = [], 0
    for at, _, text in sorted(edits):
        parts += [source[done:at].decode(), text]
        done = at
    return "".join(parts) + source[done:].decode()


def _wrapped(tree: ast.AST, functions: Collection[str]) -> Iterator[tuple[ast.expr, str, str]]:
    """Each expression with the text to put around it, outer ones first."""
    waiting = [tree]
    while waiting:
        # Places within an f-string are not reliable, and what a pattern holds is no expression.
        if isinstance(parent := waiting.pop(), ast.JoinedStr | ast.pattern):
            continue
        for node in ast.iter_child_nodes(parent):
            waiting.append(node)
            if not isinstance(node, _CARRYING) or isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
                continue
            if isinstance(parent, ast.Call) and node is parent.func and _is_shadowed(parent, functions):
                yield node, '(lambda **named: call("', '", **named))'
            if _inspects(parent, node, functions):
                yield node, "_known(", f", {node.lineno})"
            may_write = isinstance(node, ast.Call) and not _is_builtin(node, functions)
            if (may_write or isinstance(node, ast.Await)) and not isinstance(parent, ast.Expr | ast.Await):
                yield node, "_opened(", ")"


def _inspects(parent: ast.AST, node: ast.expr, functions: Collection[str]) -> bool:
    if isinstance(parent, ast.Call):
        return node is not parent.func and _is_builtin(parent, functions)
    if isinstance(parent, ast.Attribute):
        return parent.attr != "get"
    return isinstance(parent, (*_INSPECTING, ast.AugAssign)) or (isinstance(parent, ast.IfExp) and node is parent.test)


def _is_shadowed(call: ast.Call, functions: Collection[str]) -> bool:
    """Whether it calls a tool that has a builtin's name, such as `set`. Only keyword arguments tell the two apart."""
    name = call.func.id if isinstance(call.func, ast.Name) else ""
    return name in functions and hasattr(builtins, name) and bool(call.keywords) and not call.args


def _is_builtin(call: ast.Call, functions: Collection[str]) -> bool:
    return isinstance(call.func, ast.Name) and call.func.id not in functions and hasattr(builtins, call.func.id)
