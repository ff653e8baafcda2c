"""Fills in a path's template, and sees to it that the result still leads to the same operation.

Escaping is not enough. Many services unescape a path before they route it, some twice, and some ignore case.
And `/users/{id}` with the id `all` is another operation, if there is a `/users/all`.
"""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from urllib.parse import quote, unquote

from cutonce_adapters.base import NotSent
from cutonce_adapters.openapi.description import VARIABLE


class Paths:
    def __init__(self, routes: Iterable[tuple[str, str]]) -> None:
        """`routes` are the method and template of every operation, withheld or not."""
        self._routes: dict[tuple[str, int], list[tuple[str, list[str]]]] = defaultdict(list)
        for method, template in routes:
            segments = _segments(template)
            self._routes[_served_as(method), len(segments)].append((template, list(map(_pattern, segments))))

    def fill(self, method: str, template: str, texts: Mapping[str, str]) -> str:
        """`texts` are escaped already. Raises `NotSent` if they would lead anywhere else."""
        pieces = VARIABLE.split(template)
        path = "".join(texts[each] if i % 2 else quote(each, "/%!$&'()*+,;=:@") for i, each in enumerate(pieces))
        once = unquote(path)
        for reading in (path, once, unquote(once)) if texts else ():
            segments = _segments(reading)
            if re.search(r"[\x00-\x1f\x7f]", reading):
                raise NotSent("a path argument holds a control character")
            if _hollow(segments) > _hollow(_segments(template)) or "" in texts.values():
                raise NotSent("a path argument must not be blank, `.` or `..`, nor have such a part between slashes")
            if other := self._rival(method, template, segments):
                raise NotSent(f"with these path arguments, the service could take the call for `{method} {other}`")
        return path

    def _rival(self, method: str, template: str, segments: list[str]) -> str | None:
        """Another route that matches, and has fixed text where ours has an argument."""
        ours = _segments(template)
        # To Rails, `/users/all.json` is `/users/all`.
        bare = [*segments[:-1], segments[-1].rpartition(".")[0] or segments[-1]]
        for other, patterns in self._routes.get((_served_as(method), len(segments)), ()):
            if any(all(map(fnmatchcase, each, patterns)) for each in (segments, bare)):
                theirs = _segments(other)
                if len(theirs) != len(ours) or any(_fixed(a) > _fixed(b) for a, b in zip(theirs, ours, strict=True)):
                    return other
        return None


def _served_as(method: str) -> str:
    return "GET" if method == "HEAD" else method


def _segments(path: str) -> list[str]:
    return re.split(r"[/\\]", path.lower())


def _hollow(segments: list[str]) -> int:
    """How many segments a server may drop or climb out of. Java servers trim each, and ignore what follows a `;`."""
    return sum(not each.strip() or each.partition(";")[0].strip() in (".", "..") for each in segments)


def _pattern(segment: str) -> str:
    return "?*".join(map(glob.escape, VARIABLE.split(segment)[::2]))


def _fixed(segment: str) -> int:
    return len(VARIABLE.sub("", segment))
