"""Normalises a call's arguments, so that the same values are decided on, shown, compared and sent."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import jsonschema_rs

from cutonce.calls.answers import Refusal, Status
from cutonce.errors import did_you_mean
from cutonce.values.digests import whole_numbers
from cutonce.values.json_paths import leaves
from cutonce.values.schemas import (
    allowed_types,
    branches,
    checkable,
    compile_schema,
    invites_others,
    properties,
    type_of,
)
from cutonce_adapters.base import Json
from cutonce_adapters.documents.references import with_pointers
from cutonce_adapters.openapi import Patch
from cutonce_adapters.wire import decode, deeper_than, encode, member, to_text

_MAX_ERRORS = 5
_BLANKS = (None, "")


class Parameters:
    """A tool's input schema. Creating one raises ValueError if the schema cannot be used."""

    def __init__(self, schema: Json, nesting: int = 64, *, defaults: bool = False, patch: Patch | None = None) -> None:
        """`defaults` fills in the defaults of absent arguments, where no backend is there to do it."""
        self.schema = schema
        self.patch = patch or Patch()
        self._nesting = nesting
        declared = member(schema, "properties") if defaults else {}
        self._defaults = {
            name: whole_numbers(each["default"])
            for name, each in declared.items()
            if "default" in member(declared, name)
        }
        self._allowed_blanks: dict[tuple[object, ...], bool] = {}
        written = encode(schema)
        self._has_formats = b'"format"' in written
        self._checked = checkable(schema) if b'"pattern' in written or b"int-or-string" in written else schema
        self._validator = compile_schema(self._checked)

    @cached_property
    def _root(self) -> Json:
        return with_pointers(self._checked)

    @cached_property
    def properties(self) -> Json:
        return properties(self._root)

    @cached_property
    def names(self) -> list[str] | None:
        """The declared arguments. None if the schema explicitly allows others, or declares none."""
        parts = branches(self._root, self._root)
        return None if invites_others(parts) or not any("properties" in part for part in parts) else [*self.properties]

    @cached_property
    def required(self) -> list[str]:
        """The arguments that a call must give, as no default stands in for them."""
        names = self.schema.get("required")
        return [name for name in names if not self._default([], name)] if isinstance(names, list) else []

    def unknown(self, given: Iterable[str]) -> list[str]:
        """Those of the given arguments that a backend would be likely to ignore."""
        return [] if self.names is None else [name for name in given if name not in self.properties]

    def accepts(self, name: str, kind: str) -> bool:
        return name in self.properties and kind in allowed_types(self.properties[name], self._root)

    def normalise(self, args: Json, *, partial: bool = False) -> Json:
        """Mends what models commonly get wrong, or raises `invalid`. With `partial`, it mends and does not validate."""
        mended: Json = whole_numbers(self._defaults | args)
        # Validation ignores formats, so it passes an empty text where a date belongs.
        if not (valid := self._validator.is_valid(mended) and not (self._has_formats and _has_empty_text(mended))):
            mended = self._with_defaults({**self._defaults, **self._mend_arguments(mended)})
        if not partial and (problems := self._misspelling(mended) or (not valid and self.problems(mended))):
            raise Refusal(Status.INVALID, problems)
        return mended

    def problems(self, args: Json) -> str:
        """How the arguments break the schema as they stand, if they do."""
        if self.patch.null_removes:  # Its schema describes the members, and seldom says that each can be removed.
            body = {name: value for name, value in args.items() if name in self.patch.arguments}
            args = {k: v for k, v in args.items() if k not in body} | self._mend(
                body, self._root, self._nesting, (None,)
            )
        errors = _causes(self._validator.iter_errors(args))
        return " ".join(map(self._explain, itertools.islice(errors, _MAX_ERRORS)))

    def blank(self, args: Json) -> str | None:
        """The place of a null or an empty text, if there is one, even within an object that came as a string."""
        return next(_blanks(self._mend(args, self._root, self._nesting, ())), None)

    def left_out(self, args: Json) -> str | None:
        """The place of a null or an empty text that normalising would leave out, if there is one."""
        kept = set(_blanks(self._mend(args, self._root, self._nesting)))
        return next((at for at in _blanks(self._mend(args, self._root, self._nesting, ())) if at not in kept), None)

    @cached_property
    def _spelling(self) -> "Spelling":
        return Spelling([self._root], self._root)

    def _misspelling(self, args: Json) -> str | None:
        found = self._spelling.lookalike(args)
        return found and f"`{found[0]}` is not an argument. Did you mean `{found[1]}`?"

    def _mend_arguments(self, args: Json) -> Json:
        """In a patch, a blank clears what leaving it out would keep."""
        mended: Json = self._mend(args, self._root, self._nesting)
        body = {name: value for name, value in args.items() if name in self.patch.arguments}
        return mended | self._mend(body, self._root, self._nesting, ()) if body else mended

    def _with_defaults(self, args: Json) -> Json:
        """Zod and others list a property that has a default as required, and then accept a call without it."""
        for error in list(_causes(self._validator.iter_errors(args))):
            if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Required):
                for default in self._default(error.instance_path, error.kind.property):
                    args = _with(args, [*error.instance_path, error.kind.property], whole_numbers(default))
        return args

    def _default(self, path: list[str | int], name: str) -> list[Any]:
        """The default of a property at a place, in a list that is empty unless it has exactly one."""
        if [*path, name][0] in self.patch.arguments:
            return []  # It would overwrite a member that the agent never mentioned.
        parts = branches(self._root, self._root)
        for key in (*path, name):
            below = [
                part.get("items") if isinstance(key, int) else member(part, "properties").get(key) for part in parts
            ]
            parts = branches({"anyOf": below}, self._root)
        declared = [part for part in parts if "default" in part]
        found = {encode(part["default"]): part["default"] for part in declared if self._fits(part["default"], part)}
        return [*found.values()] if len(found) == 1 else []

    def _fits(self, value: Any, schema: Any) -> bool:
        return type_of(whole_numbers(value)) in allowed_types(schema, self._root)

    def _mend(self, value: Any, schema: Any, room: int, drops: tuple[str | None, ...] = _BLANKS) -> Any:
        """Changes a value only where the schema forbids its type.

        `room` is how deep it may nest. `drops` are the blanks to leave out where the schema forbids them.
        """
        allowed = allowed_types(schema, self._root)
        if type_of(value) not in allowed:
            value = _converted(value, allowed)
            if deeper_than(room, value):
                raise too_deep(self._nesting)
            value = whole_numbers(value)
        parts = branches(schema, self._root)
        if isinstance(value, list):
            items = {"anyOf": [part["items"] for part in parts if isinstance(part.get("items"), dict)]}
            within = drops if drops == _BLANKS else ()  # A patch's list is a value, in which null removes nothing.
            return [self._mend(each, items, room - 1, within) for each in value] if items["anyOf"] else value
        if not isinstance(value, dict):
            return value
        required = {name for part in parts if isinstance(part.get("required"), list) for name in part["required"]}
        extras = [part["additionalProperties"] for part in parts if isinstance(part.get("additionalProperties"), dict)]
        mended = {}
        for key, each in value.items():
            declared = [part["properties"][key] for part in parts if key in member(part, "properties")]
            if not (declared or extras):
                mended[key] = each
            elif each not in drops or key in required or self._allows(each, declared or extras):
                mended[key] = self._mend(each, {"anyOf": declared or extras}, room - 1, drops)
        return mended

    def _allows(self, blank: str | None, declared: list[Any]) -> bool:
        if (key := (blank, *map(id, declared))) not in self._allowed_blanks:
            choice = {"anyOf": declared}
            allowed = self._fits(blank, choice)
            # A schema that names the empty text means it, whatever the format.
            parts = branches(choice, self._root)
            named = any("" in (part.get("default"), part.get("const"), *part.get("enum", ())) for part in parts)
            whole = {**self._root, "x-part": choice}
            if "draft-07" in str(whole.get("$schema")):  # Its authors use later formats too, such as `uuid`.
                del whole["$schema"]
            with contextlib.suppress(ValueError):
                allowed = allowed and compile_schema(whole, "#/x-part", formats=not named).is_valid(blank)
            self._allowed_blanks[key] = allowed
        return self._allowed_blanks[key]

    def _explain(self, error: jsonschema_rs.ValidationError) -> str:
        path = ".".join(map(str, error.instance_path))
        kinds = jsonschema_rs.ValidationErrorKind
        if isinstance(error.kind, kinds.Required):
            return f"`{path}{'.' if path else ''}{error.kind.property}` is required. Add it."
        if isinstance(error.kind, kinds.AdditionalProperties) and not path:
            name = error.kind.unexpected[0]
            known = f" Remove it; the arguments are: {', '.join(self.properties) or 'none'}."
            return f"`{name[:100]}` is not an argument.{did_you_mean(name, self.properties) or known}"
        if error.instance in _BLANKS and error.instance_path and error.instance_path[0] in self.patch.arguments:
            return f"`{path[:200]}` cannot be null or empty. Give it a value, or omit it to keep the one that it has."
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


def _blanks(value: Any) -> Iterator[str]:
    return (".".join(map(str, at)) for at, each in leaves(value) if each in _BLANKS)


def _has_empty_text(value: Any) -> bool:
    return b'""' in encode(value)  # Far quicker than a walk. A text that ends in a quote only costs a needless one.


def _with(value: Any, path: list[str | int], new: Any) -> Any:
    """A copy, in which only the containers along the path are new."""
    key, *rest = path
    copied = value.copy()
    copied[key] = _with(value[key], rest, new) if rest else new
    return copied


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
