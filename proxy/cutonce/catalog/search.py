"""Finds tools by what an agent says that it wants to do."""

import heapq
import re
import sqlite3
import textwrap
import unicodedata
import weakref
from collections import Counter
from collections.abc import Iterable, Sequence

from cutonce.catalog.signatures import first_sentence
from cutonce_adapters.base import Json
from cutonce_adapters.wire import member

LONGEST_QUERY = 500
LONGEST_OVERVIEW = 1900
_LONGEST_TEXT = 2000
_SHORTEST_PREFIX = 4
"""A word this long also finds those that start with it: `react` finds `reactions`."""

# BM25 marks a row down for its whole length. In one table, a long description would hide a name that fits exactly.
_WEIGHTS = {"names": 1.0, "summaries": 1.0, "details": 0.5}
_FIT = 2
"""What a score gains, as a multiple of itself, if the query has every word of the name."""

_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_WORD = re.compile(r"[^\W_]+")
_FILLERS = frozenset("a an and as at by for from i in info into is it of on or that the this to with".split())
_LONG_FORMS = {
    "config": "configuration",
    "db": "database",
    "dir": "directory",
    "env": "environment",
    "folder": "directory",
    "msg": "message",
    "my": "my authenticated",
    "org": "organization",
    "pr": "pull request",
    "repo": "repository",
}
_USUAL_VERBS = {
    other: usual
    for usual, others in {
        "get": "read fetch show view retrieve look",
        "create": "add new make open post publish",
        "update": "edit change modify set",
        "delete": "remove clear drop erase",
        "search": "find query",
    }.items()
    for other in others.split()
}
"""A query's verb also finds the one that tools are most often named with."""
_VERBS = {"list", *_USUAL_VERBS, *_USUAL_VERBS.values()}


class ToolIndex:
    """An index in memory. It may be built in one thread and searched in another."""

    def __init__(self, definitions: Iterable[Json]) -> None:
        tools = list(definitions)
        self._names: list[str] = [tool["name"] for tool in tools]
        self._stems = [_stems(_words(name)) for name in self._names]
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        texts = [_texts(tool) for tool in tools]
        with self._db:
            for table in _WEIGHTS:
                self._db.execute(f"CREATE VIRTUAL TABLE {table} USING fts5(words, content='', tokenize=porter)")
                rows = ((row, " ".join(_words(each[table]))) for row, each in enumerate(texts))
                self._db.executemany(f"INSERT INTO {table} (rowid, words) VALUES (?, ?)", rows)

    def search(self, query: str, limit: int) -> list[str]:
        """The names of the best matches, best first. The query is plain words, never FTS5's syntax."""
        words = _words(query[:LONGEST_QUERY])
        # Only the first word is taken for a verb: `open` is none in `list open issues`.
        words += [_USUAL_VERBS[word] for word in words[:1] if word in _USUAL_VERBS]
        scores = {row: float("inf") for row, name in enumerate(self._names) if name == query.strip()}
        terms = [f'"{word}"*' if len(word) >= _SHORTEST_PREFIX else f'"{word}"' for word in dict.fromkeys(words)]
        if match := " OR ".join(terms):
            for table, weight in _WEIGHTS.items():
                for row, rank in self._db.execute(f"SELECT rowid, rank FROM {table} WHERE words MATCH ?", [match]):
                    scores[row] = scores.get(row, 0) - weight * rank
        asked = _stems(words)
        if words and words[0] not in _VERBS:
            asked |= _stems(["create", "update"])  # An action such as `comment` or `close` is one of these.
        for row in scores:
            # Of two names that have the query's words, the one with fewer others is the tool for just that.
            scores[row] *= 1 + _FIT * len(self._stems[row] & asked) / (len(self._stems[row]) or 1)
        return [self._names[row] for row in heapq.nsmallest(limit, scores, key=lambda row: (-scores[row], row))]


def overview(names: Sequence[str]) -> str:
    """The names or, if they are too many, the first word of each that is no verb, with its count."""
    if len(text := f"Tools: {', '.join(names)}.") <= LONGEST_OVERVIEW:
        return text if names else ""
    groups = Counter(next((word for word in _words(name) if word not in _VERBS), name)[:30] for name in names)
    text = f"{len(names):,} tools, about: {', '.join(f'{word} ({count})' for word, count in groups.most_common())}."
    return textwrap.shorten(text, LONGEST_OVERVIEW, placeholder=" ...")


def _texts(tool: Json) -> dict[str, str]:
    description = tool.get("description")
    arguments = " ".join(member(member(tool, "inputSchema"), "properties"))
    return {
        "names": tool["name"],
        "summaries": first_sentence(description),
        "details": f"{arguments[:_LONGEST_TEXT]} {description[:_LONGEST_TEXT] if isinstance(description, str) else ''}",
    }


def _stems(words: list[str]) -> set[str]:
    return {word[:_SHORTEST_PREFIX] for word in words}


def _words(text: str) -> list[str]:
    found = _WORD.findall(_CASE_CHANGE.sub(" ", unicodedata.normalize("NFC", text)).lower())
    return " ".join(_LONG_FORMS.get(word.removesuffix("s"), word) for word in found if word not in _FILLERS).split()
