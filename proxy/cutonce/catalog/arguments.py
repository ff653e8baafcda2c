"""Normalises a call's arguments, so that the same values are decided on, shown, compared and sent."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import jsonschema_rs

from cutonce.answers import Refusal, Status
from cutonce.digests import whole_numbers
from cutonce.errors import did_you_mean
from cutonce.schemas import allowed_types, branches, compile_schema, invites_others, properties, type_of
from cutonce_adapters.base import Json
from cutonce_adapters.references import with_pointers
from cutonce_adapters.wire import decode, deeper_than, member, to_text

_MAX_ERRORS = 5


class Parameters:
    """A tool's input schema. Creating one raises ValueError if the schema cannot be used."""

    def __init__(self, schema: Json, nesting: int = 64, *, defaults: bool = False) -> None:
        """`defaults` fills in the defaults of absent arguments, where no backend is there to do it."""
        self.schema = schema
        self._nesting = nesting
        declared = member(schema, "properties") if defaults else {}
        self._defaults = {
            name: whole_numbers(each["default"])
            for name, each in declared.items()
            if "default" in member(declared, name)
        }
        self._validator = compile_schema(schema)

    @cached_property
    def _root(self) -> Json:
        return with_pointers(self.schema)

    @cached_property
    def properties(self) -> Json:
        return properties(self._root)

    @cached_property
    def names(self) -> list[str] | None:
        """The declared arguments. None if the schema explicitly allows others, or declares none."""
        parts = branches(self._root, self._root)
        return None if invites_others(parts) or not any("properties" in part for part in parts) else [*self.properties]

    def unknown(self, given: Iterable[str]) -> list[str]:
        """Those of the given arguments that a backend would be likely to ignore."""
        return [] if self.names is None else [name for name in given if name not in self.properties]

    def accepts(self, name: str, kind: str) -> bool:
        return name in self.properties and kind in allowed_types(self.properties[name], self._root)

    def normalise(self, args: Json, *, partial: bool = False) -> Json:
        """Mends what models commonly get wrong, or raises `invalid`. With `partial`, it mends and does not validate."""
        mended: Json = whole_numbers(self._defaults | args)
        if not (valid := self._validator.is_valid(mended)):
            mended = {**self._defaults, **self._mend(mended, self._root, self._nesting)}
        if not partial and (problems := self._misspelling(mended) or (not valid and self.problems(mended))):
            raise Refusal(Status.INVALID, problems)
        return mended

    def problems(self, args: Json) -> str:
        """How the arguments break the schema as they stand, if they do."""
        errors = _causes(self._validator.iter_errors(args))
        return " ".join(map(self._explain, itertools.islice(errors, _MAX_ERRORS)))

    def blank(self, args: Json) -> str | None:
        """The place of a null or an empty text, if there is one, even within an object that came as a string."""
        return next(_blanks(self._mend(args, self._root, self._nesting, drops=False)), None)

    @cached_property
    def _spelling(self) -> "Spelling":
        return Spelling([self._root], self._root)

    def _misspelling(self, args: Json) -> str | None:
        found = self._spelling.lookalike(args)
        return found and f"`{found[0]}` is not an argument. Did you mean `{found[1]}`?"

    def _mend(self, value: Any, schema: Any, room: int, *, drops: bool = True) -> Any:
        """Changes a value only where the schema forbids its type. `room` is how deep it may nest."""
        allowed = allowed_types(schema, self._root)
        if type_of(value) not in allowed:
            value = _converted(value, allowed)
            if deeper_than(room, value):
                raise too_deep(self._nesting)
            value = whole_numbers(value)
        parts = branches(schema, self._root)
        if isinstance(value, list):
            items = {"anyOf": [part["items"] for part in parts if isinstance(part.get("items"), dict)]}
            return [self._mend(each, items, room - 1, drops=drops) for each in value] if items["anyOf"] else value
        if not isinstance(value, dict):
            return value
        required = {name for part in parts if isinstance(part.get("required"), list) for name in part["required"]}
        extras = [part["additionalProperties"] for part in parts if isinstance(part.get("additionalProperties"), dict)]
        mended = {}
        for key, each in value.items():
            declared = [part["properties"][key] for part in parts if key in member(part, "properties")]
            if not (declared or extras):
                mended[key] = each
            elif not drops or key in required or each not in (None, "") or self._allows(each, declared or extras):
                mended[key] = self._mend(each, {"anyOf": declared or extras}, room - 1, drops=drops)
        return mended

    def _allows(self, blank: str | None, declared: list[Any]) -> bool:
        if type_of(blank) not in allowed_types({"anyOf": declared}, self._root):
            return False
        with contextlib.suppress(ValueError):
            return compile_schema({**self._root, "x-part": {"anyOf": declared}}, "#/x-part").is_valid(blank)
        return True

    def _explain(self, error: jsonschema_rs.ValidationError) -> str:
        path = ".".join(map(str, error.instance_path))
        kinds = jsonschema_rs.ValidationErrorKind
        if isinstance(error.kind, kinds.Required):
            return f"`{path}{'.' if path else ''}{error.kind.property}` is required. Add it."
        if isinstance(error.kind, kinds.AdditionalProperties) and not path:
            name = error.kind.unexpected[0]
            known = f" Remove it; the arguments are: {', '.join(self.properties) or 'none'}."
            return f"`{name[:100]}` is not an argument.{did_you_mean(name, self.properties) or known}"
        # The value is left out: it may be secret or huge, and the caller has it.
        shown = to_text([error.instance])[1:-1]
        message = error.message.replace(shown, "the value", 1)
        message = message if len(message) < 300 else "…" + message[-300:]
        return f"{f'`{path[:200]}`' if path else 'The arguments'}: {message}."


class Spelling:
    """The names that one place in a schema declares, for finding an argument that differs from one by case alone.

    Some backends read `Force` as `force`, as Go's JSON decoder does. A rule on `args.force` would not see it.
    """

    def __init__(
        self, schemas: Iterable[Any], root: Json, known: "dict[frozenset[int], Spelling] | None" = None
    ) -> None:
        """`known` caches the places read so far, so that a recursive schema needs only a finite number."""
        self._root = root
        self._known = {} if known is None else known
        self._parts = branches({"anyOf": list(schemas)}, root)
        self._declared = {name for part in self._parts for name in member(part, "properties")}
        self._folded = {} if invites_others(self._parts) else {name.casefold(): name for name in self._declared}

    def lookalike(self, value: Any) -> tuple[str, str] | None:
        """The first such name in the value, and the declared one."""
        if isinstance(value, list):
            items = self._below(part.get("items") for part in self._parts)
            return next(filter(None, map(items.lookalike, value)), None) if items else None
        if not (isinstance(value, dict) and self._declared):
            return None
        for name, each in value.items():
            if name not in self._declared:
                if meant := self._folded.get(name.casefold()):
                    return name, meant
            elif isinstance(each, dict | list):
                below = self._below(member(part, "properties").get(name) for part in self._parts)
                if below and (found := below.lookalike(each)):
                    return found
        return None

    def _below(self, found: Iterable[Any]) -> "Spelling | None":
        schemas = {id(each): each for each in found if isinstance(each, dict)}
        if schemas and (key := frozenset(schemas)) not in self._known:
            self._known[key] = Spelling(schemas.values(), self._root, self._known)
        return self._known.get(frozenset(schemas))


def too_deep(limit: int) -> Refusal:
    return Refusal(Status.INVALID, f"The arguments nest more than {limit} deep (limits.nesting). Flatten them.")


def _blanks(value: Any, *path: object) -> Iterator[str]:
    if value in (None, ""):
        yield ".".join(map(str, path))
    elif isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _blanks(each, *path, key)


def _causes(errors: Iterable[jsonschema_rs.ValidationError]) -> Iterator[jsonschema_rs.ValidationError]:
    """Replaces "no alternative fits", which suggests no fix, by the errors of the one that was clearly meant."""
    kinds = jsonschema_rs.ValidationErrorKind
    for error in errors:
        options = error.kind.context if isinstance(error.kind, kinds.AnyOf | kinds.OneOfNotValid) else []
        meant = [each for each in options if not any(_rules_out(cause, len(error.instance_path)) for cause in each)]
        if not meant:  # If null is one of the alternatives, it is seldom the one meant.
            meant = [each for each in options if not any(getattr(e.kind, "types", None) == ["null"] for e in each)]
        yield from _causes(meant[0]) if len(meant) == 1 else [error]


def _rules_out(error: jsonschema_rs.ValidationError, depth: int) -> bool:
    """Whether an alternative is for another type of value, or has another tag."""
    kinds = jsonschema_rs.ValidationErrorKind
    if isinstance(error.kind, kinds.Constant | kinds.Enum):
        return len(error.instance_path) <= depth + 1
    return isinstance(error.kind, kinds.Type) and len(error.instance_path) == depth


def _converted(value: Any, allowed: frozenset[str]) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            parsed = decode(value)
            parsed = whole_numbers(parsed) if isinstance(parsed, float) else parsed
            if parsed is not None and type_of(parsed) in allowed:
                return parsed
    # A decimal is not converted, as the agent may have meant 1.10.
    return str(value) if type(value) is int and "string" in allowed else value
