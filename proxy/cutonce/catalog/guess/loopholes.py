"""Arguments through which a tool can do more than its name says."""

import itertools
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
from cutonce_adapters.wire import member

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
    required: bool
    default: Any
    choices: list[str]


def open_ended(name: str, description: str, schema: Json) -> str | None:
    """Why the caller, not the tool, chooses what a call does."""
    about = _about(name, description)
    found = (_opening(name, about, key, argument) for key, argument in _arguments(schema))
    return next((each[1] for each in found if each), None)


def side_effect(schema: Json) -> str | None:
    """Why a tool that otherwise reads may write."""
    return next(filter(None, (_writing(key, argument) for key, argument in _arguments(schema))), None)


def deciding(name: str, description: str, schema: Json) -> list[Argument]:
    """The top-level arguments that `open_ended` or `side_effect` would name."""
    schema, about, found = with_pointers(schema), _about(name, description), []
    required = schema.get("required")
    for key, declared in itertools.islice(member(schema, "properties").items(), _MOST_NODES):
        argument = _folded(declared, schema)
        kind, why = _opening(name, about, key[:64], argument) or (Kind.OTHER, _writing(key[:64], argument))
        if why:
            kind = Kind.ACTION if _actions(key, argument) else kind
            needed = isinstance(required, list) and key in required
            found.append(Argument(key, kind, why, needed, argument.get("default"), _choices(argument)))
    return found


def _about(name: str, description: str) -> str:
    return f"{' '.join(words(name))}. {description}"


def _opening(name: str, about: str, key: str, argument: Json) -> tuple[Kind, str] | None:
    parts, said = _parts(key), _said(argument)
    for verb in map(wording.in_name, _actions(key, argument)):
        if verb and verb.effect is Effect.FINAL:
            return Kind.ACTION, f"its `{key}` argument can be `{verb.word}`"
    if not parts or _choices(argument):
        return None
    if parts[-1] in _PIPELINES and _AGGREGATING.search(f"{about[:200]} {said}"):
        return Kind.PIPELINE, f"its `{key}` argument can have a stage that writes"
    if not _takes_text(argument):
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
    names_output = _OUTPUT.search(" ".join(parts)) or (parts[-1] in _PLACES and _SAVING.search(_said(argument)))
    if names_output and _takes_text(argument) and not _choices(argument):
        return f"its `{key}` argument writes a {'table' if parts[-1] == 'table' else 'file'}"
    if argument.get("type") == "boolean" and _is_switch(parts):
        return f"its `{key}` argument makes it write"
    return None


def _parts(key: str) -> list[str]:
    """The words that say what an argument is, in the singular: `sql` for `sqlTexts`."""
    singular = [word if word == "js" else re.sub("ies$", "y", word).removesuffix("s") for word in words(key)]
    return [word for word in singular if word not in _WRAPPERS]


def _actions(key: str, argument: Json) -> list[str]:
    """The choices of an argument that picks what the tool does."""
    picks = _PICKERS.intersection(_parts(key)[-1:]) and not _FILTERING.search(_said(argument))
    return _choices(argument) if picks else []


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


def _arguments(schema: Json) -> Iterator[tuple[str, Json]]:
    """Each named argument at any depth, with its alternatives and its definition folded in."""
    schema = with_pointers(schema)
    waiting: deque[Any] = deque([schema])
    seen = set()
    for _ in range(_MOST_NODES):
        if not waiting:
            return
        node = waiting.popleft()
        if id(node) in seen:
            continue
        seen.add(id(node))
        for key, argument in member(node, "properties").items():
            yield key[:64], _folded(argument, schema)
        for section in ("properties", "$defs", "definitions"):
            waiting += member(node, section).values()
        waiting += _alternatives(node)
        if isinstance(node, dict) and (target := pointed_at(node.get("$ref"), schema)) and id(target) not in seen:
            waiting.append(target)


def _alternatives(node: Any) -> list[Json]:
    if not isinstance(node, dict):
        return []
    groups = [node.get(key) for key in ("anyOf", "oneOf", "allOf")]
    found = [node.get("items"), *(each for group in groups if isinstance(group, list) for each in group)]
    return [each for each in found if isinstance(each, dict)]


def _folded(argument: Any, root: Json) -> Json:
    """One flat schema, whose `enum` has every alternative's choices and whose `type` is that of a list's items."""
    folded: Json = {"enum": []}
    forms = [argument, *_alternatives(argument)] if isinstance(argument, dict) else []
    forms += [part for form in forms for part in branches(pointed_at(form.get("$ref"), root), root)]
    for form in forms:
        folded["enum"] += form["enum"] if isinstance(form.get("enum"), list) else [form.get("const")]
        folded.setdefault("description", form.get("description"))
        folded.setdefault("default", form.get("default"))
        if form.get("type") not in (None, "null", "array") and folded.get("type") != "string":
            folded["type"] = form["type"]
    return folded


def _said(argument: Json) -> str:
    return str(argument.get("description") or "")[:500]


def _choices(argument: Json) -> list[str]:
    return [choice for choice in argument["enum"] if isinstance(choice, str)]


def _takes_text(argument: Json) -> bool:
    return "string" in str(argument.get("type", "string"))
