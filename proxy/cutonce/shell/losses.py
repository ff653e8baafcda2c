"""What a held command would lose, where that is cheap and safe to find out."""

import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cutonce.errors import NotPossible
from cutonce.files import git
from cutonce.files.paths import printable

if TYPE_CHECKING:  # The parser is slow to load.
    from cutonce.shell.findings import Push
    from cutonce.shell.rating import Rating

_SHOWN = 10
_MAX_ENTRIES = 20_000
_MAX_BRANCHES = 5
_MAX_COMMITS = 1000
_MOST_NEW_FILES = 10
_LOG_BYTES = 2**20
_REF = re.compile(r"\w[\w./@^~-]*")


def would_lose(rating: "Rating") -> dict[str, Any]:
    """JSON for an approver, or nothing. It reads the disk and may run git, so call it off the event loop."""
    losses: dict[str, Any] = {}
    if files := _files(rating.lost):
        losses["files"] = files
    if commits := [each for push in rating.pushes[:2] for each in _dropped(push)]:
        losses["commits"] = commits
    return losses


def has_grown(shown: dict[str, Any], now: dict[str, Any]) -> bool:
    """Whether more would be lost than was shown. A folder in use is never the same twice, so a log may grow."""
    if any(each not in shown.get("commits", ()) for each in now.get("commits", ())):
        return True
    if not (new := now.get("files")):
        return False
    return bool(
        not (old := shown.get("files"))
        or set(new["paths"]) - set(old["paths"])
        or new["complete"] < old["complete"]
        or new["count"] > old["count"] + min(old["count"] // 10, _MOST_NEW_FILES)
        or new["bytes"] > old["bytes"] * 1.1 + _LOG_BYTES
    )


def _files(paths: Sequence[Path]) -> dict[str, Any]:
    named = set(paths)
    roots = [str(path) for path in paths if named.isdisjoint(path.parents) and os.path.lexists(path)]
    waiting, count, size, seen, complete = roots[::-1], 0, 0, len(roots), True
    while waiting:
        try:
            status = os.lstat(path := waiting.pop())
            if not stat.S_ISDIR(status.st_mode):
                count, size = count + 1, size + status.st_size
            elif path in ("/proc", "/sys", "/dev"):
                complete = False
            else:
                with os.scandir(path) as entries:
                    for entry in entries:
                        if (seen := seen + 1) > _MAX_ENTRIES:
                            complete = False
                            break
                        waiting.append(entry.path)
        except OSError:
            complete = False
    shown = [printable(each) for each in roots[:_SHOWN]]
    return {"paths": shown, "count": count, "bytes": size, "complete": complete} if roots else {}


def _dropped(push: "Push") -> list[dict[str, Any]]:
    """By the remote's branches as they were last fetched."""
    current = "".join(_git(push.folder, "symbolic-ref", "--short", "-q", "HEAD"))
    upstream = _git(push.folder, "config", "--get", f"branch.{current}.remote")
    remote, *refspecs = push.operands or upstream or ["origin"]
    dropped = []
    for refspec in refspecs[:_MAX_BRANCHES] or [current]:
        source, colon, branch = refspec.removeprefix("+").partition(":")
        branch = (branch if colon else current if source == "HEAD" else source).removeprefix("refs/heads/")
        kept = [] if push.deletes or not source else [source]
        if not all(_REF.fullmatch(each) for each in (remote, branch, *kept)):
            continue
        others = kept or [f"--exclude={remote}/{branch}", f"--exclude={remote}/HEAD", f"--remotes={remote}"]
        listing = ["rev-list", f"--max-count={_MAX_COMMITS}", "--oneline", f"refs/remotes/{remote}/{branch}"]
        if commits := _git(push.folder, *listing, "--not", *others, "--"):
            newest = [each[:120] for each in commits[:_SHOWN]]
            dropped.append({"branch": f"{remote}/{branch}", "count": len(commits), "newest": newest})
    return dropped


def _git(folder: str, *arguments: str) -> list[str]:
    try:
        return git.run("-C", folder, *arguments, timeout=1).decode(errors="replace").split("\n")[:-1]
    except (OSError, NotPossible):
        return []
