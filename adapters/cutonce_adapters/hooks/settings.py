"""Puts hooks into the text of a client's settings, and takes them out. None stands for no file."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from cutonce_adapters.base import Json
from cutonce_adapters.documents import jsonc
from cutonce_adapters.documents.jsonc import Node
from cutonce_adapters.hooks.clients import OWN, Client

_NEW = "{\n}\n\n"
"""A file that we start. Its blank line tells it from an empty object that the user wrote."""
_AS_ADDED = re.compile(r"\r?\n[ \t]+[]}]")


def with_hooks(text: str | None, client: Client, command: Callable[[str], str]) -> str:
    """`command` gives the command for each event. Raises ValueError for settings that are not in the client's form."""
    entries = {event: client.entry(command(event), event) for event in (client.opening, *client.closing)}
    if text and text.strip() and {path[2].key: path[3].value for path in _own(_root(text))} == entries:
        return text  # To move a hook would cost it Codex's trust.
    text = without_hooks(text, client)
    if text is None or not text.strip():
        text = _NEW + ("" if text is None else f"{text}\n")
    for key, value in client.blank.items():
        if not (root := _root(text)).member(key):
            text = jsonc.append(text, root, key, value, 1)
    # Ours go last, as Codex records its trust in a hook by its place in the list.
    for event, entry in entries.items():
        root = _root(text)
        if (hooks := _member(root, "hooks", dict)) is None:
            text = jsonc.append(text, root, "hooks", {event: [entry]}, 1)
        elif (listed := _member(hooks, event, list)) is None:
            text = jsonc.append(text, hooks, event, [entry], 2)
        else:
            text = jsonc.append(text, listed, None, entry, 3)
    return text


def without_hooks(text: str | None, client: Client) -> str | None:
    if text is None or not text.strip() or not any(_own(_root(text))):
        return text
    while path := next(_own(_root(text)), None):
        # With a hook goes each list or object that holds nothing else, unless it was there, empty, before.
        while len(path) > 2 and _goes_with_its_child(text, path):
            path.pop()
        text = jsonc.remove(text, path[-2], path[-1])
    if client.blank and (root := _root(text)).value == client.blank:
        text = jsonc.remove(text, root, root.children[0])
    if not text.startswith(_NEW):
        return text
    return None if text == _NEW else text[len(_NEW) : -1]


def installed(text: str) -> tuple[Json, dict[str, str]]:
    """The settings, and our command for each event that has one."""
    root = _root(text if text.strip() else _NEW)
    return root.value, {str(path[2].key): _command(path[-1].value) for path in _own(root)}


def _own(root: Node) -> Iterator[list[Node]]:
    """For each of our hooks, the way to it from the root."""
    if hooks := root.member("hooks"):
        for event in hooks.children:
            for entry in event.children:
                way, group = [root, hooks, event, entry], entry.member("hooks")
                ways = [[*way, group, each] for each in group.children] if group else [way]
                yield from (each for each in ways if OWN.search(_command(each[-1].value)))


def _goes_with_its_child(text: str, path: list[Node]) -> bool:
    holder, child = path[-2:]
    if len(path) > 4:  # Within an entry, whose matcher is nothing without a hook.
        return len(path) == 5 or len(holder.children) == 1
    return len(holder.children) == 1 and bool(_AS_ADDED.fullmatch(text, child.end, holder.end))


def _command(hook: Any) -> str:
    return str(hook.get("command") or hook.get("bash")) if isinstance(hook, dict) else ""


def _root(text: str) -> Node:
    if not isinstance((root := jsonc.parse(text)).value, dict):
        raise ValueError("it is not a JSON object")
    return root


def _member(parent: Node, key: str, kind: type) -> Node | None:
    if (found := parent.member(key)) and not isinstance(found.value, kind):
        raise ValueError(f"its `{key}` is not {'a list' if kind is list else 'an object'}")
    return found
