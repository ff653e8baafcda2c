"""The functions that Cutonce adds to CEL."""

import difflib
import posixpath
import unicodedata

_LONGEST_DIFF = 5000
"""Changed lines. Matching is quadratic, so past this they are shown as one replacement."""


def diff(before: str, after: str) -> str:
    """A unified diff, or nothing if the texts are equal."""
    if before == after:
        return ""
    old, new = _lines(before), _lines(after)
    same_start = _common(old, new)
    same_end = _common(old[same_start:][::-1], new[same_start:][::-1])
    skip, drop = max(same_start - 3, 0), max(same_end - 3, 0)
    old, new = old[skip : len(old) - drop], new[skip : len(new) - drop]
    if len(old) * len(new) > _LONGEST_DIFF**2:
        hunks = [[("replace", 0, len(old), 0, len(new))]]
    else:
        hunks = [list(hunk) for hunk in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes()]
    lines = ["--- before\n", "+++ after\n"]
    for hunk in hunks:
        first, last = hunk[0], hunk[-1]
        lines.append(f"@@ -{_span(skip, first[1], last[2])} +{_span(skip, first[3], last[4])} @@\n")
        for kind, i1, i2, j1, j2 in hunk:
            lines += [(" " if kind == "equal" else "-") + line for line in old[i1:i2]]
            lines += ["+" + line for line in new[j1:j2] if kind != "equal"]
    return "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)


def _lines(text: str) -> list[str]:
    *whole, last = text.split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])


def _common(a: list[str], b: list[str]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _span(offset: int, start: int, end: int) -> str:
    length = end - start
    return str(offset + start + 1) if length == 1 else f"{offset + start + bool(length)},{length}"


def under(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it, once `.`, `..` and doubled slashes are resolved.

    Where the text alone cannot tell, this raises, so that the call is denied whichever way the rule asks.
    """
    for each in (path, folder):
        if not each.startswith("/") or "\0" in each:
            raise ValueError(f"under() needs absolute paths, and `{each}` is not one")
    inside = _lies_in(path, folder)
    if not inside and _lies_in(_folded(path), _folded(folder)):
        # Some file systems and servers take the two spellings for one name, and some do not.
        raise ValueError(f"`{path}` spells `{folder}` with other capitals or Unicode forms; spell it the same way")
    return inside


def _lies_in(path: str, folder: str) -> bool:
    path, folder = (posixpath.normpath("/" + each.lstrip("/")) for each in (path, folder))
    return posixpath.commonpath([path, folder]) == folder


def _folded(path: str) -> str:
    return unicodedata.normalize("NFD", path).casefold()
