"""Arguments through which a tool can do more than its name says."""

import re
from collections import deque
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from cutonce.catalog.guess import wording
from cutonce.catalog.guess.verbs import FACTS, Effect, effect, is_also_noun, words
from cutonce.values.schemas import branches
from cutonce_adapters.base import Json
from cutonce_adapters.documents.references import pointed_at, with_pointers
from cutonce_adapters.wire import listed, member

_MOST_NODES = 2000

_PROGRAMS = frozenset(
    "sql cypher gremlin sparql graphql mutation script javascript js python bash shell command cmd cmdline argv".split()
)
_COMMANDS = frozenset("command cmd cmdline bash".split())
_PIPELINES = frozenset("pipeline stage aggregation".split())
_MAYBE_PROGRAMS = frozenset("code source expression function snippet program".split())
_MAYBE_QUERIES = frozenset("query q statement stmt".split())
_SELECTORS = frozenset("action operation op method verb subcommand".split())
_PICKERS = _SELECTORS | {"command", "cmd", "mode"}
_WRAPPERS = frozenset("text string str line raw".split())

_WRITABLE_LANGUAGE = re.compile(r"sql|postgres|cypher|gremlin|sparql|graphql|surrealql|partiql|\b(aql|ddl|dml)\b", re.I)
_SQL_ITSELF = re.compile(r"(the |an? )?(raw )?sql (query|statement|command|code|to)\b", re.I)
_DATABASE = re.compile(r"\b(database|db|warehouse|run|execute|exec|raw|select)s?\b", re.I)
_SEARCHING = re.compile(r"search|keyword|question", re.I)
_RUNNING = re.compile(r"\b(execut|evaluat|eval\b|runs?\b|javascript|python|script|shell|source code|snippet)", re.I)
_UNEXPLAINED = re.compile(r"|(the )?code( to .*)?", re.I | re.S)
_LOOKING_UP = re.compile(r"[a-z -]*\b(get|list|find|fetch|search|lookup)\b")
_FILTERING = re.compile(r"\bfilter|\breturns? (only )?\w+ (with|that|whose|matching)\b", re.I)
_AGGREGATING = re.compile(r"aggregat|mongo", re.I)
_SHELL = re.compile(r"\b(shell|terminal|bash|zsh|ssh|linux|unix|macos|darwin)\b", re.I)
_OTHER_SHELL = re.compile(r"powershell|pwsh|cmd\.exe|\b(on|in|a) windows\b|^.{0,200}(redis|mongo|sql)", re.I | re.S)
_SAVING = re.compile(
    r"\b(save[sd]?|saving|writes?|written|writing|dump|export)\b[^.]{0,60}\b(file|disk|path|directory|folder)\b"
    r"|\b(file|filename|path|directory|folder)\b[^.]{0,30}\b(to|be) (saved?|write|written|store|download)\b",
    re.I,
)
_OUTPUT = re.compile(
    r"\b(output|out|save|download|export|dest|destination) (to|as|file|filename|path|dir|directory|table)\b"
)
_PLACES = frozenset("file filename filepath path dir directory folder output destination".split())


class Kind(Enum):
    """What an argument holds, as far as a call can be judged by it."""

    SQL = auto()
    SHELL = auto()
    PIPELINE = auto()
    ACTION = auto()
    OTHER = auto()
    """Only its absence shows anything."""


class Argument(NamedTuple):
    key: str
    kind: Kind
    why: str
    open_ended: bool
    """The caller, not the tool, chooses what a call does. If not, it lets a tool that otherwise reads write."""
    nested: bool
    required: bool
    default: Any
    choices: list[str]


def deciding(name: str, description: str, schema: Json) -> Iterator[Argument]:
    """The arguments, at any depth, that decide what a call does."""
    schema, about = with_pointers(schema), f"{' '.join(words(name))}. {description}"
    for node in _nodes(schema):
        for key, declared in member(node, "properties").items():
            argument = _folded(declared, schema)
            opening = _opening(name, about, key[:64], argument)
            kind, why = opening or (Kind.OTHER, _writing(key[:64], argument))
            if why:
                kind = Kind.ACTION if _actions(key, argument) else kind
                nested, needed = node is not schema, key in listed(node, "required")
                yield Argument(key, kind, why, bool(opening), nested, needed, argument.get("default"), argument["enum"])


def _opening(name: str, about: str, key: str, argument: Json) -> tuple[Kind, str] | None:
    parts, said = _parts(key), argument["description"]
    for verb in map(wording.in_name, _actions(key, argument)):
        if verb and verb.effect is Effect.FINAL:
            return Kind.ACTION, f"its `{key}` argument can be `{verb.word}`"
    if not parts or argument["enum"]:
        return None
    if parts[-1] in _PIPELINES and _AGGREGATING.search(f"{about[:200]} {said}"):
        return Kind.PIPELINE, f"its `{key}` argument can have a stage that writes"
    if argument["type"] != "string":
        return None
    if parts[-1] in _PROGRAMS or (parts[-1] in _MAYBE_PROGRAMS and _runs(parts, said, about)):
        return _language(parts, f"{said} {about}"), f"its `{key}` argument takes any code or command"
    if (parts[-1] in _MAYBE_QUERIES and _can_write(name, said, about)) or _SQL_ITSELF.match(said):
        return Kind.SQL, f"its `{key}` argument takes any statement"
    if parts[-1] in _SELECTORS and parts[:-1] in ([], ["http"], ["api"]) and not _FILTERING.search(said):
        return Kind.ACTION, f"its `{key}` argument takes any action"
    return None


def _language(parts: list[str], said: str) -> Kind:
    """`set a b` reads in a shell and writes in Redis, and Windows splits a command by rules of its own."""
    if parts[-1] == "sql":
        return Kind.SQL
    in_shell = parts[-1] in _COMMANDS and _SHELL.search(said) and not _OTHER_SHELL.search(said)
    return Kind.SHELL if in_shell else Kind.OTHER


def _writing(key: str, argument: Json) -> str | None:
    if not (parts := words(key)):
        return None
    if action := _doubtful(_actions(key, argument), strictly=parts[-1] not in ("method", "mode")):
        return f"its `{key}` argument can be `{action[:64]}`"
    names_output = _OUTPUT.search(" ".join(parts)) or (parts[-1] in _PLACES and _SAVING.search(argument["description"]))
    if names_output and argument["type"] == "string" and not argument["enum"]:
        return f"its `{key}` argument writes a {'table' if parts[-1] == 'table' else 'file'}"
    if argument["type"] == "boolean" and _is_switch(parts):
        return f"its `{key}` argument makes it write"
    if parts[-1] in ("actions", "operations", "steps") and argument["type"] == "object":
        return f"its `{key}` argument lists things to do"
    return None


def _parts(key: str) -> list[str]:
    """The words that say what an argument is, in the singular: `sql` for `sqlTexts`."""
    singular = [word if word == "js" else re.sub("ies$", "y", word).removesuffix("s") for word in words(key)]
    return [word for word in singular if word not in _WRAPPERS]


def _actions(key: str, argument: Json) -> list[str]:
    """The choices of an argument that picks what the tool does."""
    picks = _PICKERS.intersection(_parts(key)[-1:]) and not _FILTERING.search(argument["description"])
    return argument["enum"] if picks else []


def _doubtful(actions: list[str], *, strictly: bool) -> str | None:
    """An action that writes. In strict mode, if one action reads, any that is not known to read counts too."""
    effects = {action: verb.effect if (verb := wording.in_name(action)) else None for action in actions}
    strictly = strictly and Effect.READS in effects.values()
    for action, does in effects.items():
        known = does is Effect.READS or (does is None and FACTS.intersection(words(action)))
        if (does or 0) > Effect.UNCLEAR or (strictly and not known):
            return action
    return None


def _is_switch(parts: list[str]) -> bool:
    """`delete_after_reading` and `auto_fix` ask for a write. `remove_duplicates` only shapes the answer."""
    verb, *rest = parts[1:] if parts[0] in ("auto", "and", "also") and parts[1:] else parts
    if verb in ("fix", "mark"):
        return True
    alone = rest[:1] in ([], ["after"], ["if"], ["on"], ["when"], ["missing"])
    return alone and (effect(verb) or 0) > Effect.UNCLEAR and not is_also_noun(verb)


def _runs(parts: list[str], said: str, about: str) -> bool:
    """A `code` may be a country's, and an `expression` a filter."""
    if len(parts) > 1:
        return bool(_PROGRAMS.intersection(parts)) or parts == ["source", "code"]
    if parts == ["code"] and _UNEXPLAINED.fullmatch(said) and not _LOOKING_UP.match(about):
        return True
    return bool(_RUNNING.search(said) or (parts != ["source"] and _RUNNING.search(about[:200])))


def _can_write(name: str, said: str, about: str) -> bool:
    if _WRITABLE_LANGUAGE.search(said):
        return not _SEARCHING.search(said) or bool(re.search(r"\bsql (query|statement)", said, re.I))
    if _SEARCHING.search(f"{name} {said}"):
        return False
    return bool(_WRITABLE_LANGUAGE.search(about) or _DATABASE.search(f"{about[:200]} {said}")) or name == "query"


def _nodes(schema: Json) -> Iterator[Json]:
    """The schema, and each one within it or that it refers to."""
    waiting: deque[Any] = deque([schema])
    seen: set[int] = set()
    while waiting and len(seen) < _MOST_NODES:
        if isinstance(node := waiting.popleft(), dict) and id(node) not in seen:
            seen.add(id(node))
            yield node
            for section in ("properties", "$defs", "definitions"):
                waiting += member(node, section).values()
            waiting += [*_alternatives(node), *filter(None, [pointed_at(node.get("$ref"), schema)])]


def _alternatives(node: Json) -> list[Json]:
    found = [node.get("items"), *(each for key in ("anyOf", "oneOf", "allOf") for each in listed(node, key))]
    return [each for each in found if isinstance(each, dict)]


def _folded(argument: Any, root: Json) -> Json:
    """One flat schema, whose `enum` has every alternative's choices and whose `type` is that of a list's items."""
    forms = [argument, *_alternatives(argument)] if isinstance(argument, dict) else [{}]
    forms += [part for form in forms for part in branches(pointed_at(form.get("$ref"), root), root)]
    choices = [each for form in forms for each in listed(form, "enum") or [form.get("const")] if isinstance(each, str)]
    types = [str(form["type"]) for form in forms if form.get("type") not in (None, "null", "array")]
    held = "string" if not types or "string" in " ".join(types) else types[-1]
    return {**forms[0], "description": str(forms[0].get("description") or "")[:500], "enum": choices, "type": held}
