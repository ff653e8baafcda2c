"""Gives a document its shape, and rewords pydantic's errors for the document's author."""

import re
import typing
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from cutonce.errors import did_you_mean
from cutonce.policy.fields import Model
from cutonce.policy.source import Entries, Problem, locate
from cutonce.policy.templates import TemplateError

M = TypeVar("M", bound=Model)

_EXPECTED = {
    "string_type": "text. Put it in double quotes",
    "bool_type": "`true` or `false`",
    "int_type": "a whole number",
    "list_type": "a list",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
}


def validate(model: type[M], document: Entries, problems: list[Problem]) -> M | None:
    try:
        return model.model_validate(document)
    except ValidationError as failure:
        errors = failure.errors()
    # A misspelt key is reported once, and not again as missing.
    meant = {(e["loc"][:-1], _suggestion(model, e)) for e in errors if e["type"] == "extra_forbidden"}
    for error in errors:
        *parent, key = error["loc"] or [""]
        if error["type"] != "missing" or (tuple(parent), did_you_mean(key, [str(key)])) not in meant:
            problems += _describe(model, document, error)
    return None


def _describe(model: type[Model], document: Entries, error: ErrorDetails) -> Iterator[Problem]:
    path, kind, context = error["loc"], error["type"], error.get("ctx", {})
    key = next((f"`{part}`" for part in reversed(path) if isinstance(part, str)), "This")
    cause = context.get("error")
    if isinstance(cause, TemplateError):
        yield from (Problem(locate(document, (*path, *at)), message) for at, message in cause.problems)
        return
    if kind == "extra_forbidden":
        known = ", ".join(_keys(model, path[:-1]))
        message = f"Unknown key {key}.{_suggestion(model, error) or f' The keys here are: {known}.'}"
    elif kind == "missing":
        message = f"{key} is missing."
    elif kind in ("enum", "literal_error"):
        expected = context["expected"].replace("'", "`")
        hint = did_you_mean(error["input"], re.findall(r"`(.*?)`", expected))
        hint = " Remove the quotes." if error["input"] == expected else hint
        message = f"{key} must be {expected}, not `{error['input']}`.{hint}"
    elif kind in _EXPECTED:
        subject = f"Each item of {key}" if isinstance(path[-1], int) else key
        message = (
            f"{subject} has no value. Give it one, or remove it."
            if error["input"] is None
            else f"{subject} must be {_EXPECTED[kind]}."
        )
    elif kind == "too_short":
        message = f"{key} is empty. Give it at least one entry."
    else:
        message = str(cause) if cause else f"{key} {re.sub(r'^[A-Za-z]+ should', 'must', error['msg'])}."
    yield Problem(locate(document, path, key=kind == "extra_forbidden"), message)


def _suggestion(model: type[Model], error: ErrorDetails) -> str:
    return did_you_mean(error["loc"][-1], _keys(model, error["loc"][:-1]))


def _keys(model: type[Model], path: tuple[str | int, ...]) -> list[str]:
    """The keys of the mapping at `path`."""
    fields = {str(field.alias): field.annotation for field in model.model_fields.values()}
    if not path:
        return list(fields)
    annotation = fields[str(path[0])]
    named = typing.get_origin(annotation) is dict
    rest = path[2:] if named or (path[1:] and isinstance(path[1], int)) else path[1:]
    return _keys(next(_models(annotation)), rest)


def _models(annotation: Any) -> Iterator[type[Model]]:
    if isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models(argument)
