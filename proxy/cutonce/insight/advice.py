"""Tools to merge, to hide or to look into. A tripwire is meant to be unused and refused, so none is named here."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

from cutonce.catalog.guess.verbs import Effect, effect, words
from cutonce.catalog.guess.wording import in_name, summary
from cutonce.catalog.snapshots import Snapshot
from cutonce.insight.history import History
from cutonce.insight.usage import Usage
from cutonce_adapters.base import Json

_FEWEST_REFUSALS = 3
_LISTING = ("list", "search", "find", "query", "browse")
_QUALIFYING = ("by", "with", "for", "from", "in", "as")
_FILLERS = frozenset("a an the of its their all and or to given specified single multiple many batch bulk v".split())


async def advise(history: History, usage: Usage) -> Json:
    refused = [
        tool
        for tool in usage.called
        if tool.listed and tool.listed.kind != "tripwire"
        if tool.refusals >= _FEWEST_REFUSALS and 2 * tool.refusals > tool.calls
    ]
    return {
        "overlapping": [group for snapshot in usage.snapshots for group in _overlapping(snapshot)],
        "unused": [
            {"tool": name, "kind": each.kind, "target": each.target, "definitionBytes": each.definition_bytes}
            for name, each in usage.never_called.items()
            if each.kind != "tripwire"
        ],
        "refused": [
            {
                "tool": tool.name,
                "calls": tool.calls,
                "refusals": tool.refusals,
                "reason": await history.commonest_refusal(tool.name),
            }
            for tool in refused
        ],
    }


@dataclass(frozen=True)
class _Meaning:
    """What a tool's name and description say, reduced so that `get_user` and `fetch_users_by_email` agree."""

    action: str
    subject: tuple[str, ...]
    description: frozenset[str]

    def overlaps(self, other: "_Meaning") -> bool:
        shorter, longer = sorted((self.subject, other.subject), key=len)
        # The last word says what the thing is: a text file is a file, and a user's order is no user.
        if shorter and longer[-len(shorter) :] == shorter:
            return shorter == longer or self._likeness(other) >= 0.3
        return len(self.description) >= 3 and self._likeness(other) >= 0.85

    def _likeness(self, other: "_Meaning") -> float:
        return len(self.description & other.description) / max(len(self.description | other.description), 1)


def _meaning(definition: Json) -> _Meaning | None:
    if (verb := in_name(definition["name"])) is None:
        return None
    reading = "listing" if verb.word in _LISTING else "getting"
    named = itertools.takewhile(lambda word: word not in _QUALIFYING, words(definition["name"]))
    said = words(summary(definition.get("description") or ""))
    return _Meaning(
        action=reading if verb.effect is Effect.READS else verb.word,
        subject=tuple(word.removesuffix("s") for word in named if word != verb.word and word not in _FILLERS),
        description=frozenset(
            word.removesuffix("s") for word in said if word not in _FILLERS and effect(word) is not Effect.READS
        ),
    )


def _overlapping(snapshot: Snapshot) -> list[Json]:
    definitions = snapshot.definitions()
    by_action: dict[str, dict[str, _Meaning]] = defaultdict(dict)
    for name, listed in snapshot.listed.items():
        if listed.target and (meaning := _meaning(definitions[listed.target])):
            by_action[meaning.action][name] = meaning
    groups: list[list[str]] = []
    for meanings in by_action.values():
        while meanings:
            # The plainest name leads, and the rest must resemble it. Chaining likenesses would join unlike tools.
            lead = meanings.pop(name := min(meanings, key=lambda name: (len(meanings[name].subject), name)))
            alike = [other for other, meaning in meanings.items() if lead.overlaps(meaning)]
            if alike:
                groups.append([name, *alike])
            meanings = {other: meaning for other, meaning in meanings.items() if other not in alike}
    return [
        {"tools": group, "definitionBytes": sum(snapshot.listed[name].definition_bytes for name in group)}
        for group in groups
    ]
