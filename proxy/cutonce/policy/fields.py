"""The kinds of value that a policy's keys hold."""

import contextlib
import re
from collections.abc import Callable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
)
from pydantic.alias_generators import to_camel

from cutonce.policy.expressions import Expression, compile_expression
from cutonce.policy.templates import Template
from cutonce.values.schemas import compile_schema
from cutonce_adapters.wire import decode, encode

T = TypeVar("T")


class Model(BaseModel):
    model_config = ConfigDict(
        strict=True,
        extra="forbid",
        frozen=True,
        alias_generator=lambda name: to_camel(name.rstrip("_")),
        use_attribute_docstrings=False,
        defer_build=True,
    )


class _Ranked(StrEnum):
    """Members compare in the order in which they are declared, so `max` gives the strictest."""

    def __init__(self, value: str) -> None:
        self.rank = len(type(self).__members__)

    def __lt__(self, other: Any) -> bool:
        return bool(self.rank < other.rank)

    def __le__(self, other: Any) -> bool:
        return bool(self.rank <= other.rank)

    def __gt__(self, other: Any) -> bool:
        return bool(self.rank > other.rank)

    def __ge__(self, other: Any) -> bool:
        return bool(self.rank >= other.rank)


class Risk(_Ranked):
    READ = "read"
    REVERSIBLE = "reversible"
    DESTRUCTIVE = "destructive"


class Gate(_Ranked):
    ALLOW = "allow"
    PREVIEW = "preview"
    CONFIRM = "confirm"
    APPROVE = "approve"
    DENY = "deny"


def duration(text: Any) -> float:
    """Seconds."""
    units = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d)", str(text))
    if not found and text != 0:
        raise ValueError(f"`{text}` is not a duration. Write a number and a unit, like `500ms`, `30s` or `15m`.")
    return float(found[1]) * units[found[2]] if found else 0.0


def moment(text: str, now: float) -> float:
    """A duration before `now`, or an ISO time, which is in UTC unless it names its zone."""
    with contextlib.suppress(ValueError):
        return now - duration(text)
    with contextlib.suppress(ValueError):
        parsed = datetime.fromisoformat(text)
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
    raise ValueError("Write a duration like `30m`, `12h` or `7d`, or a time like `2026-01-31T09:00`.")


def positive_duration(text: Any) -> float:
    if seconds := duration(text):
        return seconds
    raise ValueError("This duration must be longer than zero.")


def _size(text: Any) -> int:
    units = {"": 1, "B": 1, "kB": 1000, "KB": 1000, "MB": 1000**2, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
    found = re.fullmatch(r"([1-9]\d{0,11}) ?([A-Za-z]*)", str(text))
    if not found or found[2] not in units:
        raise ValueError(f"`{text}` is not a size. Write a number of bytes, or something like `64KiB` or `16MiB`.")
    return int(found[1]) * units[found[2]]


def _text(value: Any) -> Any:
    """A port or a flag need not be quoted. A decimal must be, as `1.10` would turn into `1.1`."""
    return str(value).lower() if isinstance(value, int) else value


def _expression(source: Any) -> Expression:
    if not isinstance(source := _text(source), str):
        raise ValueError("This must be an expression. Put it in double quotes.")
    if re.fullmatch(r"\s*\$\{\{.*\}\}\s*", source, re.DOTALL) and source.count("${{") == 1:
        source = source.strip()[3:-2]
    return compile_expression(source)


def as_template(source: Any) -> Any:
    """A bare expression, as `when` takes, stands for a template that is only that."""
    return f"${{{{ {source} }}}}" if isinstance(source, str) and "${{" not in source else source


def _arguments(source: Any) -> Template:
    template = Template(source)
    if not isinstance(source, dict) and [at for at, _ in template.holes] != [()]:
        raise ValueError("This must map argument names to values, or be one `${{ }}` that gives such a map.")
    return template


def _pattern(source: Any) -> re.Pattern[str]:
    if not isinstance(source, str):
        raise ValueError("This must be a regular expression that matches the errors to let through.")
    try:
        return re.compile(source)
    except re.error as error:
        raise ValueError(f"`{source}` is not a regular expression: {error}.") from None


def _input_schema(schema: dict[str, Any]) -> dict[str, Any]:
    if schema.get("type", "object") != "object":
        raise ValueError("A tool's input must have `type: object`.")
    compile_schema(schema)
    return {"type": "object", **schema}


def _url(text: str) -> str:
    with contextlib.suppress(ValueError):  # Its message could quote a password.
        parts = urlsplit(text)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return text
    raise ValueError("This must be a URL like `https://host/path` or `http://host:8080/path`.")


def _matching(pattern: str, advice: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice.replace("{}", text))
        return text

    return check


def _parsed(parse: Callable[[Any], Any], attribute: str, schema: dict[str, Any]) -> tuple[Any, ...]:
    """A value that is parsed on loading, and dumped as it was written."""
    return (PlainValidator(parse), PlainSerializer(lambda value: getattr(value, attribute)), WithJsonSchema(schema))


NAME = r"[A-Za-z0-9_-]{1,64}"
_DURATION = WithJsonSchema({"anyOf": [{"type": "string"}, {"const": 0}], "examples": ["500ms", "30s", "15m"]})

Text = Annotated[str, BeforeValidator(_text), WithJsonSchema({"type": ["string", "integer", "boolean"]})]
Name = Annotated[str, AfterValidator(_matching(NAME, "`{}` must be 1 to 64 letters, digits, `_` or `-`."))]
Prefix = Annotated[str, AfterValidator(_matching(f"({NAME})?", "`{}` may hold only letters, digits, `_` and `-`."))]
Identifier = Annotated[
    str, AfterValidator(_matching(r"[A-Za-z][A-Za-z0-9_]*", "`{}` must be a letter, then letters, digits or `_`."))
]
HeaderValue = Annotated[
    Text, AfterValidator(_matching(r"[^\x00-\x08\x0a-\x1f\x7f]*", "A header's value must be one line of text."))
]
HeaderName = Annotated[str, AfterValidator(_matching(r"[\w!#$%&'*+.^`|~-]+", "`{}` is not a header name."))]
Url = Annotated[str, AfterValidator(_url)]
FileOrUrl = Annotated[str, Field(min_length=1), AfterValidator(lambda text: _url(text) if "://" in text else text)]
Count = Annotated[int, Field(gt=0)]
Wait = Annotated[float, PlainValidator(duration), _DURATION]
Duration = Annotated[float, PlainValidator(positive_duration), _DURATION]
Size = Annotated[int, PlainValidator(_size), WithJsonSchema({"type": ["integer", "string"], "examples": ["16MiB"]})]
RiskName = Annotated[Risk, Field(strict=False)]
GateName = Annotated[Gate, Field(strict=False)]
Data = Annotated[dict[str, Any], AfterValidator(lambda written: decode(encode(written)))]
"""Plain JSON, without the places that the file's values carry."""
InputSchema = Annotated[Data, AfterValidator(_input_schema)]

_EXPRESSION = _parsed(_expression, "source", {"type": ["string", "boolean"], "description": "A CEL expression."})
_TEMPLATE = _parsed(Template, "source", {})
_ARGUMENTS = _parsed(_arguments, "source", {"type": ["object", "string"]})
_PATTERN = _parsed(_pattern, "pattern", {"type": "string", "format": "regex"})

Expr = Annotated[Expression, *_EXPRESSION]
Value = Annotated[Template, *_TEMPLATE]
Arguments = Annotated[Template, *_ARGUMENTS]
Pattern = Annotated[re.Pattern[str], *_PATTERN]


class _OneOrMany:
    """Lets a lone value stand for a list of one."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
        return listed.__get_pydantic_core_schema__(source, handler)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        many = handler(schema)
        return {"anyOf": [many["items"], many]}


OneOrMany = Annotated[list[T], _OneOrMany()]
