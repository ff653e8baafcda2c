"""Guesses the risk of a tool that no rule mentions. When unsure, it says destructive."""

import re
from typing import NamedTuple

from cutonce.policy.fields import Risk
from cutonce_adapters.base import Json
from cutonce_adapters.wire import member

_READS = frozenset(["describe", "fetch", "find", "get", "list", "lookup", "read", "search", "show", "view"])
_WRITES = frozenset(["add", "append", "create", "insert", "mkdir"])
_DESTROYS = frozenset(
    ["clear", "delete", "destroy", "drop", "exec", "execute", "kill", "overwrite", "purge", "remove", "reset", "run"]
)


class Guess(NamedTuple):
    risk: Risk
    reason: str


def guess(definition: Json) -> Guess:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", definition["name"]).lower())
    hints = member(definition, "annotations")
    if verbs := _DESTROYS.intersection(words):
        return Guess(Risk.DESTRUCTIVE, f"its name says `{min(verbs)}`")
    if hints.get("readOnlyHint") is True:
        return Guess(Risk.READ, "its server marks it read-only")
    if hints.get("destructiveHint") is True:
        return Guess(Risk.DESTRUCTIVE, "its server marks it destructive")
    if hints.get("destructiveHint") is False or _WRITES.intersection(words):
        return Guess(Risk.REVERSIBLE, "it only adds")
    if words and words[0] in _READS and hints.get("readOnlyHint") is not False:
        return Guess(Risk.READ, f"its name says `{words[0]}`")
    return Guess(Risk.DESTRUCTIVE, "nothing shows that it is safe")
