"""Finds the changes to a repository that stand for something outside the project, and so must stay."""

import os
import re
from collections.abc import Collection, Iterator

from cutonce.checkpoints.contents import Contents
from cutonce.checkpoints.entries import Kind
from cutonce.checkpoints.repository import ELSEWHERE, STASH, STASH_LOG
from cutonce.checkpoints.things import Area, Thing, lookup

_STASH = (Thing(Area.REF, STASH), Thing(Area.GIT, STASH_LOG))


def foreign(contents: Contents, changed: Collection[Thing], first: str, last: str) -> Iterator[tuple[Thing, str]]:
    """Those of the things that changed between two checkpoints, each with the reason."""

    def found(checkpoint: str, pattern: str, *things: Thing) -> set[tuple[str, str]]:
        entries = filter(None, (lookup(contents, checkpoint, each) for each in things))
        texts = (os.fsdecode(b"".join(contents.get(e.value))) if e.kind == Kind.FILE else e.value for e in entries)
        return set(re.findall(pattern, "\n".join(texts)))

    if mirrors := [each for each in changed if each.area == Area.REF and each.name.startswith("refs/remotes/")]:
        # The refs of a remote that was added or removed go back with it.
        old, new = (found(each, r'\[(remote) "(.+)"\]', Thing(Area.GIT, "config")) for each in (first, last))
        lasting = tuple(f"refs/remotes/{name}/" for _, name in old & new)
        why = "it shows what the remote has, where a push stays"
        yield from ((each, why) for each in mirrors if each.name.startswith(lasting))
    if stash := [each for each in _STASH if each in changed]:
        old, new = (
            found(each, r"(\w{40,64}) (?:[^\t\n]*<.*\t)?(?:WIP on|On) (\S+):", *_STASH) for each in (first, last)
        )
        branches = (lookup(contents, last, Thing(Area.REF, f"refs/heads/{name}")) for _, name in new - old)
        if any(each and each.mode == ELSEWHERE for each in branches):
            yield from ((each, "a stash was made in another worktree") for each in stash)
