"""Spells a value as a parameter's `style` says. What a style cannot carry whole is refused, never dropped."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote

from cutonce_adapters.wire import encode, to_text

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
STYLES = {
    "path": ("simple", "label", "matrix", *_DELIMITERS),
    "query": ("form", "deepObject", *_DELIMITERS),
    "header": ("simple", *_DELIMITERS),
    "cookie": ("form", "cookie"),
    "body": ("form", "deepObject", *_DELIMITERS),
}
"""By place, with the default first."""

Escape = Callable[[str], str]
percent: Escape = partial(quote, safe="")


class Unsendable(Exception):
    """The text completes a sentence that starts with the argument's name."""


@dataclass(frozen=True)
class Field:
    name: str
    """As the service knows it."""
    place: str
    style: str = "form"
    """Or `json`, for a value that is sent as one JSON text."""
    explode: bool = True


def as_text(field: Field, value: Any, escape: Escape) -> str:
    """For a path or a header."""
    if field.style == "matrix":
        return "".join(f";{escape(name)}={text}" for name, text in as_pairs(field, value, escape))
    prefix = "." if field.style == "label" else ""
    if not (field.explode and isinstance(value, dict | list)):
        return prefix + _joined(field, value, escape)
    delimiter = prefix or ","
    if isinstance(value, list):
        return prefix + delimiter.join(escape(_item(each, delimiter)) for each in _filled(value))
    members = [(_item(key, delimiter + "="), _item(each, delimiter)) for key, each in _filled(value).items()]
    return prefix + delimiter.join(f"{escape(key)}={escape(text)}" for key, text in members)


def as_pairs(field: Field, value: Any, escape: Escape) -> list[tuple[str, str]]:
    """For a query, a cookie or a form. The names are not escaped."""
    if field.style == "deepObject":
        return [(name, escape(text)) for name, text in _bracketed(field.name, value)]
    if not (field.explode and isinstance(value, dict | list)):
        return [(field.name, _joined(field, value, escape))]
    # A list repeats its name, also as a member: Spring pages with `page=0&sort=a&sort=b`.
    members = _filled(value) if isinstance(value, dict) else {field.name: value}
    lists = {key: _filled(each) if isinstance(each, list) else [each] for key, each in members.items()}
    return [(key, escape(_item(each))) for key, items in lists.items() for each in items]


def _joined(field: Field, value: Any, escape: Escape) -> str:
    if field.style == "json":
        return escape(encode(value).decode())
    if not isinstance(value, dict | list):
        return escape(_item(value))
    items = [each for pair in value.items() for each in pair] if isinstance(value, dict) else value
    delimiter = _DELIMITERS.get(field.style, ",")
    spelled = delimiter if delimiter == "," else escape(delimiter)
    return spelled.join(escape(_item(each, delimiter)) for each in _filled(items))


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """OpenAPI defines one level. Below that, this is what PHP, Rails and Express read."""
    if isinstance(value, dict):
        for key, each in _filled(value).items():
            yield from _bracketed(f"{name}[{_item(key, '[]')}]", each)
    elif isinstance(value, list):
        for i, each in enumerate(_filled(value)):
            yield from _bracketed(f"{name}[{i if isinstance(each, dict | list) else ''}]", each)
    else:
        yield name, _item(value)


def _filled(collection: Any) -> Any:
    if not collection:
        raise Unsendable("holds an empty list or object, which would be sent as no filter at all. Fill it or omit it")
    return collection


def _item(value: Any, delimiters: str = "") -> str:
    if value is None:
        raise Unsendable("holds a null, which only JSON can carry. Give a value or omit it")
    if isinstance(value, dict | list):
        raise Unsendable("nests deeper than the service's format can carry")
    text = to_text(value)
    # Escaping would not help, as most services unescape before they split.
    if clash := next((each for each in delimiters if each in text), None):
        raise Unsendable(f"has an item with `{clash}` in it, which the service would read as a separator")
    return text
