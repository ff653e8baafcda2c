"""Folds each backend's pack into the policy's document, keeping the places that its values came from."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

import cutonce_packs
from cutonce.errors import did_you_mean
from cutonce.policy import source
from cutonce.policy.model import Intent, ToolSpec
from cutonce.policy.resources import VERBS
from cutonce.policy.source import Entries, Items, Problem
from cutonce.policy.steps import expressions_in

_NEEDS = [("after", "undo"), ("pin", "nativeDryRun"), *(("changes", each) for each in ("plan", "after", "undo"))]
"""A pack's key that goes when an override removes the other."""
_KEYS = ("version", "rules", "deny", "resources", "tools", "intents", "errorWhen", "scopedBy", "vars")
_REFERRING = ("call", "tool", "tools", "replaces", "read", "listedBy", *VERBS)
_CONTAINING = ("plan", "plannedRead", "sql", "apply", "undo", "after", "replaces")
_KINDS = ((list, "a list"), (dict, "a mapping"), (str, "text"), (bool, "true or false"), (int | float, "a number"))


def bundled() -> dict[str, Path]:
    paths = sorted(Path(cutonce_packs.__file__).parent.glob("*.yaml"))
    return {path.stem: path for path in paths if not path.name.endswith(".test.yaml")}


def include(document: Entries, folder: Path, problems: list[Problem]) -> list[Path]:
    """Changes `document` in place, and returns the files that were read."""
    files = []
    inherited = {section: Entries(document.place) for section in ("resources", "tools", "intents")}
    for name, backend in _entries(document.get("backends")):
        if not isinstance(wanted := backend.get("pack"), str):
            continue
        path = bundled().get(wanted, folder / wanted)
        if not path.is_file():
            hint = did_you_mean(wanted, bundled()) or f" The bundled packs are: {', '.join(bundled())}."
            problems.append(Problem(backend.places["pack"][1], f"`{wanted}` is neither a pack nor a file.{hint}"))
            continue
        files.append(path)
        _fold(source.read(path, problems), name, backend, document, inherited, problems)
    for section, entries in inherited.items():
        if entries and isinstance(own := document.get(section) or Entries(document.place), Entries):
            document[section] = _override(entries, own, depth=2)
            document.places.setdefault(section, (document.place, document.place))
    return files


def _fold(
    pack: Entries,
    name: str,
    backend: Entries,
    document: Entries,
    inherited: dict[str, Entries],
    problems: list[Problem],
) -> None:
    intents = {each: f"{backend.get('prefix', '')}{each}" for each, _ in _entries(pack.get("intents"))}
    for key, value in pack.items():
        place = pack.places[key][0]
        kind = Entries if key in (*inherited, "vars") else Items if key in ("rules", "deny") else object
        if key not in _KEYS:
            problems.append(Problem(place, f"Unknown key `{key}` in a pack.{did_you_mean(key, _KEYS)}"))
        elif not isinstance(value, kind):
            problems.append(Problem(place, f"`{key}` must be {'a list' if kind is Items else 'a mapping'}."))
        elif isinstance(value, Items) and kind is Items:
            _bind(value, name, problems, intents)
            document.places.setdefault(key, pack.places[key])
            if isinstance(own := document.setdefault(key, Items(place)), Items):
                own.take(value)
        elif key in inherited and isinstance(value, Entries):
            for entry in value:
                _bind(value[entry], name, problems, intents)
                at = value.places[entry][0]
                exposed = _bound(entry, name, at, problems) if key == "tools" else f"{backend.get('prefix', '')}{entry}"
                if exposed in inherited[key]:
                    message = f"Two packs declare `{exposed}`. Give the backend `{name}` a `prefix`."
                    problems.append(Problem(backend.places["pack"][1], message))
                inherited[key].take(value, entry, exposed)
        elif key == "vars" and isinstance(value, Entries) and isinstance(own := backend.get(key), Entries):
            problems += _misfits(value, own)
            backend[key] = _override(value, own, depth=0)
        elif key != "version" and key not in backend:
            backend.take(pack, key)


def _misfits(defaults: Entries, own: Entries) -> Iterator[Problem]:
    """A policy may add vars of its own, but a misspelt one would silently leave the pack's default in force."""
    for key, value in own.items():
        if key not in defaults:
            if hint := did_you_mean(key, [name for name in defaults if name not in own]):
                yield Problem(own.places[key][0], f"The pack has no var `{key}`.{hint}")
        elif defaults[key] is not None and _kind(value) != _kind(defaults[key]):
            yield Problem(own.places[key][1], f"The pack's var `{key}` must be {_kind(defaults[key])}.")


def _kind(value: Any) -> str:
    return next((words for kind, words in _KINDS if isinstance(value, kind)), "null")


def _entries(section: Any) -> Iterator[tuple[str, Entries]]:
    if isinstance(section, Entries):
        yield from ((key, value) for key, value in section.items() if isinstance(value, Entries))


def _bind(
    node: Any, backend: str, problems: list[Problem], intents: Mapping[str, str], referring: bool = False
) -> None:
    """Replaces `self` by the backend's name wherever a tool is referred to, and nowhere in data.

    `intents` gives the name that each of the pack's own intents is listed under.
    """
    if not isinstance(node, Entries | Items):
        return
    for key, value in list(node.items() if isinstance(node, Entries) else enumerate(node)):
        refers = key in _REFERRING if isinstance(node, Entries) else referring
        if isinstance(value, str) and refers:
            if isinstance(node, Entries) and key == "call" and value in intents:
                node["call"] = intents[value]
                continue
            node[key] = _bound(value, backend, node.places[key][1], problems)  # type: ignore[index,call-overload]
        elif refers or isinstance(node, Items) or key in _CONTAINING:
            _bind(value, backend, problems, intents, refers)


def _bound(reference: str, backend: str, place: source.Place, problems: list[Problem]) -> str:
    if not reference.startswith("self."):
        problems.append(Problem(place, f"A pack speaks only of its own backend. Write `self.{reference}`."))
    return f"{backend}.{reference.removeprefix('self.')}"


def _override(base: Entries, own: Entries, depth: int) -> Entries:
    """`own` over `base`. Down to `depth`, mappings are merged and a null removes a key."""
    for key, value in own.items():
        if depth and value is None and key in base:
            del base[key]
        elif depth > 1 and isinstance(value, Entries) and isinstance(base.get(key), Entries):
            _override_entry(base[key], value)
        else:
            base.take(own, key)
    return base


def _override_entry(entry: Entries, own: Entries) -> None:
    """Steps that replace a pack's are followed by those of the pack's that its other keys still need."""
    replaced = {key: _steps(entry, key) for key in ("after", "plan") if key in own and key in entry}
    orphans = [key for key, needs in _NEEDS if own.get(needs, True) is None and key not in own]
    try:
        parsed = (Intent if "apply" in entry else ToolSpec).model_validate(entry) if replaced else None
    except ValidationError:
        parsed = None
    if isinstance(own.get("sql"), Entries) and isinstance(entry.get("sql"), Entries):
        own["sql"] = _override(entry["sql"], own["sql"], depth=1)
    _override(entry, own, depth=1)
    for key in orphans:
        entry.pop(key, None)
    if parsed is None:
        return
    kept = [name for name, field in type(parsed).model_fields.items() if field.alias in entry.keys() - own.keys()]
    needed = {name for each in expressions_in([getattr(parsed, key) for key in kept]) for name in each.names}
    for key, theirs in replaced.items():
        steps, missing = _steps(entry, key), list[int]()
        given = {str(step.get("id")) for step in steps if isinstance(step, dict)}
        for i, step in reversed(list(enumerate(getattr(parsed, key)))):
            if step.id in needed - given:
                needed |= step.names
                missing.insert(0, i)
        if missing:
            steps += [theirs[i] for i in missing]
            steps.places += [theirs.places[i] for i in missing]
            entry[key] = steps


def _steps(entry: Entries, key: str) -> Items:
    """A copy, as a list even if it is one step or none."""
    steps = Items(entry.place)
    if isinstance(value := entry.get(key), Items):
        steps.take(value)
    elif value is not None:
        steps.append(value)
        steps.places.append(entry.places[key])
    return steps
