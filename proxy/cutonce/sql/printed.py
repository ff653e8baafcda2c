"""Reads the rows that a server has printed as Python prints a list."""

import ast
import datetime
import decimal
import zoneinfo
from collections.abc import Callable
from typing import Any

_MAKERS: dict[str, Callable[..., Any]] = {
    **{f"datetime.{name}": getattr(datetime, name) for name in ("date", "datetime", "time", "timedelta", "timezone")},
    "zoneinfo.ZoneInfo": zoneinfo.ZoneInfo,
}


def rows_in(text: str) -> Any:
    """As JSON values. None for any other text. Nothing in it is run."""
    try:
        return _plain(ast.parse(text, mode="eval").body)
    except (SyntaxError, TypeError, ValueError, LookupError, RecursionError, MemoryError):
        return None


def number(text: str) -> float | str:
    """A decimal that a float would round stays text."""
    return float(text) if decimal.Decimal(repr(float(text))) == decimal.Decimal(text) else text


def _plain(node: ast.expr | None) -> Any:
    match value := _value(node):
        case datetime.date() | datetime.time():
            return value.isoformat()
        case bytes():
            return f"\\x{value.hex()}"
    return str(value) if isinstance(value, datetime.timedelta) else value


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items):
            return list(map(_plain, items))
        case ast.Dict(keys, values):
            return dict(zip(map(_plain, keys), map(_plain, values), strict=True))
        case ast.Call(maker, args, named) if make := _MAKERS.get(ast.unparse(maker)):
            return make(*map(_value, args), **{str(each.arg): _value(each.value) for each in named})
        case ast.Call(ast.Name(maker), [ast.Constant(str(text))]):
            return number(text) if maker == "Decimal" and text[-1].isdigit() else text
        case ast.Call() | ast.Name() | ast.Attribute() | ast.UnaryOp(operand=ast.Name()):
            return datetime.UTC if ast.unparse(node) == "datetime.timezone.utc" else ast.unparse(node)
    return ast.literal_eval(node)  # type: ignore[arg-type]
