"""CEL. This is the only module that touches the library, which is not safe to use bare."""

import base64
import copy
import datetime
import fnmatch
import functools
import hashlib
import itertools
import math
import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from cel_expr_python import cel

from cutonce.calls.answers import Result
from cutonce.calls.caller import CALLED, NOW
from cutonce.calls.changes import UNKNOWN as UNKNOWN
from cutonce.policy import advice, file_paths, functions, git_functions, states
from cutonce.sql import literals, statements
from cutonce.sql import rating as sql
from cutonce_adapters.wire import decode_leniently, to_text

Scope = Mapping[str, Any]
Paths = dict[str, "Paths | None"]
"""The parts of a value that an expression reaches. None stands for the whole."""

MAX_BUILT_LIST = 2000
"""`map` and `filter` take memory quadratic in the list's length."""
_MAX_DEPTH = 128
# The library cuts a string at NUL, which would hide the rest from a rule. A noncharacter stands in for it, and
# one of four bytes, as a binary file that is read as text often has a given three.
_NUL = "\U0010fffe"

STRING_LITERAL = (
    r"""\b[bB]?[rR](?:'''.*?'''|\"\"\".*?\"\"\"|'[^'\n]*'|"[^"\n]*")"""
    r"""|'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"|'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\""""
)
_TOKEN = re.compile(rf"(?P<string>{STRING_LITERAL})|(?P<comment>//[^\n]*)", re.DOTALL)
_REFERENCE = re.compile(r"(?<![\w.])(?<!\.\?)([A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)(\s*\()?")
_GUARDS = {
    **dict.fromkeys(["map", "filter"], "._items()"),
    **dict.fromkeys(["transformList", "sortBy"], "._listed()"),
    "matches": f".replace('{_NUL}', '\\x00')",  # Patterns like `[\x00-\x1f]` must see the real NUL.
}
"""For each method, the guard that its receiver passes through first."""
_CALLED = re.compile(r"(?<![\w.])called\s*\(")
_GUARDED = re.compile(rf"\.\s*({'|'.join(_GUARDS)})\s*\(")
_MAP_MACRO = re.compile(r"\.\s*transformMap(Entry)?\s*\(\s*(\w+)")
_UNDECLARED = re.compile(r"\boptional\.unwrap\b|\.unwrapOpt\(\)")
"""Functions that the library runs, and that its checker does not know."""
_PATTERN_FOLLOWS = re.compile(r"\.\s*matches\s*\(\s*$")
_BINDER = re.compile(
    r"\.\s*(?:all|exists|exists_one|existsOne|map|filter|transform\w+|sortBy|bind|optMap|optFlatMap)"
    r"\s*\(\s*(\w+)\s*,(?:\s*(\w+)\s*,)?"
)
_NUL_ESCAPE = re.compile(r"\\(?:[xX]00|000|u0000|U00000000)|(\\.)", re.DOTALL)
_EXTENSIONS = "bindings encoders lists math optional regex sets strings two-var-comprehensions".split()

RESERVED = frozenset(
    """true false null in as break const continue else for function if import let loop package namespace return
    var void while bool bytes double dyn int list map null_type optional_type string type uint
    base64 cel math optional regex sets strings lists""".split()
)
"""Words of CEL itself, which cannot name a step."""


class ExpressionError(ValueError):
    """An expression does not parse, or failed while it ran."""


class NotYetKnown(Exception):
    """An expression needs a value that is `UNKNOWN`."""


class Expression:
    def __init__(self, source: str) -> None:
        self.source = source = source.strip()
        self.key = "=" + source
        """A scope that holds this key holds the expression's value, worked out earlier."""
        self.place: str | None = None
        """Its file and line."""
        code = _TOKEN.sub(lambda token: "''" if token["string"] else " ", source)
        self._bound = {name for names in _BINDER.findall(code) for name in names}
        self._quoted = f"`{source if len(source) < 300 else source[:300] + '…'}`"
        reached = [_reached(*found.groups()) for found in _REFERENCE.finditer(code)]
        reached += [{CALLED: None}] if _CALLED.search(code) else []
        reached += [{NOW: None}] if any("now" in each for each in reached) else []
        self._wants_headers = "headers" in source
        self._fields: dict[str, list[str]] = {}
        for name, below in (pair for each in reached for pair in each.items()):
            self._fields.setdefault(name, []).extend(below or ())
        self.paths = merge_paths(reached)
        self.names = frozenset(self.paths)
        plain = _REFERENCE.fullmatch(source) and source not in ("true", "false", "null")
        self._path = source.split(".") if plain else None
        try:
            environment = _environment(self.names)
            self._code = source.replace("\0", "\\x00")
            self._program = environment.compile(self._code, disable_check=True)
            if (guarded := _without_map_macros(_guard(self._code))) != self._code:
                self._program = environment.compile(guarded, disable_check=True)
            if NOW in self.names:  # The library takes no timestamp as input.
                self._timed = environment.compile(f"cel.bind(now, timestamp({NOW}), {guarded}\n)", disable_check=True)
        except RuntimeError as error:
            found = re.search(r"<input>:[-\d]+:[-\d]+: (.*)", str(error))
            said = _bare(found[1] if found else error)
            raise ExpressionError(f"{self._quoted} is not valid CEL: {said}.{advice.on_syntax(code, said)}") from None

    def fields_of(self, name: str) -> list[str]:
        """The fields that are read from a name in scope, as far as the text shows."""
        return [] if name in self._bound else self._fields.get(name, [])

    def problems(self, in_scope: Collection[str]) -> list[str]:
        """Unknown names. The checker's type errors are left out, as it rejects much that runs."""
        try:
            _environment(self.names.intersection(in_scope)).compile(_UNDECLARED.sub("", self._code))
        except RuntimeError as error:
            unknown = dict.fromkeys(re.findall(r"undeclared reference to '(\w+)", str(error)))
            return [
                f"Unknown name `{name}` in {self._quoted}.{advice.on_name(name, in_scope)}"
                if name in self.names
                else f"Unknown function `{name}` in {self._quoted}.{advice.on_function(name)}"
                for name in unknown
            ]
        return []

    def evaluate(self, scope: Scope) -> Any:
        if self.key in scope:
            return scope[self.key]
        if self._path:
            # Most templates only pass a value on. That needs no conversion, whatever its size.
            value: Any = scope
            for key in self._path:
                if not isinstance(value, Mapping) or key not in value:
                    break
                value = value[key]
            else:
                return _plain(value)
        return self._run(scope)

    def holds(self, scope: Scope) -> bool:
        value = scope[self.key] if self.key in scope else self._run(scope)
        if not isinstance(value, bool):
            raise self._error(f"must be true or false, and is {excerpt(value)}.")
        return value

    def _run(self, scope: Scope) -> Any:
        try:
            data = prune(scope, self.paths, _to_cel, headers=self._wants_headers)
            if timed := NOW in data and "now" not in data:  # A step may have taken the name.
                data[NOW] = datetime.datetime.fromtimestamp(data[NOW], datetime.UTC).isoformat()
            value = (self._timed if timed else self._program).eval(data=data)
            if (plain := value.plain_value()) is True or plain is False:  # Asking for the type costs more.
                return plain
            if value.type() == cel.Type.ERROR:
                raise ValueError(value.value())
            return _from_cel(plain)
        except (RuntimeError, ValueError) as error:
            raise self._error(f"failed: {advice.reworded(_bare(error))}.") from None

    def _error(self, problem: str) -> ExpressionError:
        return ExpressionError(f"{self._quoted} {problem}" + (f" See {self.place}." if self.place else ""))


_compiled = functools.lru_cache(maxsize=4096)(Expression)


def compile_expression(source: str) -> Expression:
    """A copy, as one text may be written in several places."""
    return copy.copy(_compiled(source))


def merge_paths(all_paths: Iterable[Paths]) -> Paths:
    merged: Paths = {}
    for paths in all_paths:
        for key, below in paths.items():
            known = merged.get(key, {})
            merged[key] = None if below is None or known is None else merge_paths([known, below])
    return merged


def prune(
    value: Any, paths: Paths | None, convert: Callable[[Any], Any] = lambda leaf: leaf, *, headers: bool = False
) -> Any:
    """A copy with only the given paths. Converting a value for CEL costs far more than evaluating."""
    if paths is None or not isinstance(value, (dict, Result)):
        return convert(_plain(value, headers))
    kept = {}
    for key, below in paths.items():
        if key in value:
            kept[key] = prune(value[key], below, convert, headers=headers)
    return kept


def excerpt(value: Any, depth: int = 2) -> str:
    """The start of a value, for an error. No text is cut through, as half a secret could not be masked."""
    if isinstance(value, str):
        return to_text([value])[1:-1] if len(value) <= 100 else f"a text of {len(value):,} characters"
    if not isinstance(value, dict | list):
        return to_text(value)
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    parts = [
        (f"{excerpt(key)}: " if isinstance(value, dict) else "") + excerpt(each, depth - 1)
        for key, each in itertools.islice(entries, 4 if depth else 0)
    ]
    inside = ", ".join(parts if len(parts) == len(value) else [*parts, "…"])
    return f"{{{inside}}}" if isinstance(value, dict) else f"[{inside}]"


def _bare(error: object) -> str:
    """The library's message without its status code."""
    return re.sub(r"^[A-Z_]+: | \[[A-Z_]+\]$", "", str(error))[:500].rstrip(".")


def _reached(reference: str, call: str | None) -> Paths:
    paths: Paths | None = None
    for key in reversed(reference.split(".")[: -1 if call else None][:_MAX_DEPTH]):
        paths = {key: paths}
    return paths or {}


def _plain(value: Any, headers: bool = False) -> Any:
    """Turns a call's result, or lists of results, into JSON values."""
    if isinstance(value, list):
        # A step with `repeat` gives a list of results, which a `forEach` puts in another.
        nests = any(type(each) is list and each and isinstance(each[0], Result) for each in value)
        return [_plain(each, headers) if nests or isinstance(each, Result) else each for each in value]
    if not isinstance(value, Result):
        return value
    return dict(value) | ({"headers": value.headers} if headers and "headers" in value else {})


def _guard(source: str) -> str:
    """Puts each guard before its method, and the stand-in for NUL into literals."""
    parts, at = [], 0
    for token in [*_TOKEN.finditer(source), None]:
        code = source[at : token.start() if token else None]
        code = _CALLED.sub(f"{CALLED}._anyMatches(", code)
        parts.append(_GUARDED.sub(lambda found: _GUARDS[found[1]] + found[0], code))
        if token:
            cooked = token[0][0] in "'\"" and not code.endswith(("b", "B")) and not _PATTERN_FOLLOWS.search(code)
            parts.append(_NUL_ESCAPE.sub(lambda m: m[1] or _NUL, token[0]) if cooked else token[0])
            at = token.end()
    return "".join(parts)


def _without_map_macros(source: str) -> str:
    """The library parses `transformMap` and `transformMapEntry`, and cannot run them. Each becomes a list of maps."""
    code = _TOKEN.sub(lambda token: " " * len(token[0]), source)
    if not (found := _MAP_MACRO.search(code)):
        return source
    depth, last = 0, found.end()
    for end in range(found.end(), len(code)):
        depth += (code[end] in "([{") - (code[end] in ")]}")
        if depth < 0:
            break
        if depth == 0 and code[end] == ",":
            last = end + 1
    entries = source[last:end] if found[1] else f"{{{found[2]}: ({source[last:end]})}}"
    call = f"._bounded().transformList({source[found.start(2) : last]}{entries})._mapped()"
    return _without_map_macros(source[: found.start()] + call + source[end + 1 :])


def _to_cel(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        if value is UNKNOWN:
            raise NotYetKnown
        if _NUL in value:
            raise ValueError("the text holds U+10FFFE, which is reserved")
        return value.replace("\0", _NUL)
    if depth > _MAX_DEPTH:
        raise ValueError(f"a value nests more than {_MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {_to_cel(key): _to_cel(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list):
        return [_to_cel(each, depth + 1) for each in value]
    return value


def _from_cel(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace(_NUL, "\0")
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, dict):  # Sorted, because the library's order differs from process to process.
        return {_from_cel(str(key)): _from_cel(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list):
        return [_from_cel(each) for each in value]
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime.datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    raise ValueError(f"its value, {value}, is not JSON")


def _bounded(items: Any) -> Any:
    if len(items) > MAX_BUILT_LIST:
        raise ValueError(f"it builds a list from more than {MAX_BUILT_LIST:,} items; use `forEach`")
    return items


def _mapped(entries: list[dict[Any, Any]]) -> dict[Any, Any]:
    if not all(isinstance(each, dict) for each in entries):
        raise ValueError("`transformMapEntry` must give a map for each item")
    joined = {key: value for each in entries for key, value in each.items()}
    if len(joined) < sum(map(len, entries)):
        raise ValueError("it gives one key twice")
    return joined


def _unordered(keyed: Any) -> Any:
    raise ValueError("a map has no order to make a list in; use `map(key, ...)`, which sorts the keys")


def _shell_risk(command: str) -> str:
    from cutonce.shell.rating import risk  # Few policies use it, so the rest start without it.

    return risk(command)


def _on_text(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(function)(lambda *texts: _to_cel(function(*map(_from_cel, texts))))


def added_functions() -> dict[str, list[tuple[cel.Type, list[cel.Type], Callable[..., Any]]]]:
    """By name, each overload's result type, parameter types and implementation. The reference quotes docstrings."""
    t = cel.Type
    mixed = [[t.DOUBLE, t.INT], [t.INT, t.DOUBLE]]
    arithmetic = {"_+_": operator.add, "_-_": operator.sub, "_*_": operator.mul, "_/_": operator.truediv}
    return {
        **{name: [(t.DOUBLE, pair, function) for pair in mixed] for name, function in arithmetic.items()},
        "abs": [(t.INT, [t.INT], abs), (t.DOUBLE, [t.DOUBLE], abs)],
        # An argument such as `7.0` arrives as an integer, and CEL rounds only doubles.
        **{f"math.{name}": [(t.DOUBLE, [t.INT], float)] for name in ("ceil", "floor", "round", "trunc")},
        "fromJson": [(t.DYN, [t.STRING], _on_text(decode_leniently))],
        "diff": [(t.STRING, [t.STRING, t.STRING], _on_text(functions.diff))],
        "under": [(t.BOOL, [t.STRING, t.STRING], _on_text(functions.under))],
        "shellRisk": [(t.STRING, [t.STRING], _on_text(_shell_risk))],
        "sqlRisk": [(t.STRING, [t.STRING] * count, _on_text(sql.risk)) for count in (1, 2)],
        "sqlValue": [(t.STRING, [t.DYN, t.STRING], _on_text(literals.literal))],
        "sqlName": [(t.STRING, [t.STRING], _on_text(literals.identifier))],
        "sqlCount": [(t.STRING, [t.STRING], _on_text(statements.counting_query))],
        "sqlTables": [(t.DYN, [t.STRING], _on_text(sql.written_tables))],
        "gitAdds": [(t.DYN, [t.STRING, t.STRING, t.LIST], _on_text(git_functions.adds))],
        "gitOverwrites": [(t.DYN, [t.STRING, t.STRING], _on_text(git_functions.overwrites))],
        "gitStamp": [(t.STRING, [t.STRING, t.STRING, t.LIST], _on_text(git_functions.stamp))],
        "cleanPath": [(t.STRING, [t.STRING], _on_text(file_paths.clean))],
        "settingsAmong": [(t.DYN, [t.LIST], _on_text(file_paths.settings_among))],
        "sha256": [(t.STRING, [t.STRING], _on_text(lambda text: hashlib.sha256(text.encode()).hexdigest()))],
        "pluck": [(t.DYN, [t.LIST, t.STRING], _on_text(functions.pluck))],
        "unique": [(t.DYN, each, _on_text(functions.unique)) for each in ([t.LIST], [t.LIST, t.STRING])],
        "intersect": [(t.DYN, [t.LIST, t.LIST], _on_text(functions.intersect))],
        "whereIn": [(t.DYN, [t.LIST, t.LIST, t.LIST], _on_text(functions.where_in))],
        "leftJoin": [(t.DYN, [t.LIST, t.STRING, t.LIST, t.STRING], _on_text(functions.left_join))],
        "differences": [(t.DYN, [t.MAP, t.MAP], _on_text(functions.differences))],
        "fields": [(t.DYN, [t.MAP], _on_text(functions.fields))],
        "zip": [(t.DYN, [t.LIST, t.LIST], _on_text(functions.pairs))],
        "patched": [(t.DYN, [t.DYN] * 2, _on_text(states.patched))],
        "mergePatch": [(t.DYN, [t.DYN] * 2, _on_text(states.patch_between))],
        "_stateOf": [(t.DYN, [t.DYN] * 2, _on_text(states.state_of))],
        "_patchBetween": [(t.DYN, [t.DYN] * 2, _on_text(states.patch_between))],
        "_unlike": [(t.DYN, [t.DYN] * 2, _on_text(states.unlike))],
        "_rebased": [(t.DYN, [t.DYN] * 3, _on_text(states.rebased))],
        "_unseen": [(t.DYN, [t.DYN] * 3, _on_text(states.unseen))],
        "_resembles": [(t.DYN, [t.DYN] * 2, _on_text(states.resembles))],
        "_restoring": [(t.DYN, [t.DYN] * 3, _on_text(states.restoring))],
        "_nameOf": [(t.DYN, [t.DYN] * 3, _on_text(states.name_of))],
        "called": [(t.BOOL, [t.STRING], bool)],  # For the checker. What runs is `_anyMatches`.
        "_anyMatches": [(t.BOOL, [t.LIST, t.STRING], lambda tools, glob: bool(fnmatch.filter(tools, glob)))],
        "_mapped": [(t.DYN, [t.LIST], _mapped)],
        "_listed": [(t.DYN, [t.LIST], _bounded), (t.DYN, [t.MAP], _unordered)],
        "_bounded": [(t.DYN, [t.LIST], _bounded), (t.DYN, [t.MAP], _bounded)],
        "_items": [(t.DYN, [t.LIST], _bounded), (t.DYN, [t.MAP], lambda keyed: sorted(_bounded(keyed), key=str))],
    }


@functools.cache
def _extension() -> cel.CelExtension:
    declarations = [
        cel.FunctionDecl(
            name,
            [
                cel.Overload(f"cutonce{name}{i}", result, parameters, name[0] == "_" and name[-1] != "_", function)
                for i, (result, parameters, function) in enumerate(overloads)
            ],
        )
        for name, overloads in added_functions().items()
    ]
    return cel.CelExtension("cutonce", declarations)


@functools.lru_cache(maxsize=256)
def _environment(names: frozenset[str]) -> cel.Env:
    config = "extensions: [" + ", ".join(f"{{name: {name}, version: latest}}" for name in _EXTENSIONS) + "]"
    variables = dict.fromkeys(names - RESERVED, cel.Type.DYN)
    return cel.NewEnv(config=cel.NewEnvConfigFromYaml(config), variables=variables, extensions=[_extension()])


def has_unknown(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(has_unknown, value.values() if isinstance(value, dict) else value))
    return value is UNKNOWN
