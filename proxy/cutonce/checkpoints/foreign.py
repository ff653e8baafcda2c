"""Finds the changes to a repository that stand for something outside the project, and so must stay."""

import re
from collections.abc import Collection, Iterator, Sequence

from cutonce.checkpoints.contents import Contents
from cutonce.checkpoints.repository import AMONG_WORKTREES
from cutonce.checkpoints.things import HEAD, STASHES, Area, Thing, lookup

_STASHED_ON = r"(\w{40,64}) (?:[^\t\n]*<.*\t)?(?:WIP on|On) ([^:\n]+):"


def foreign(contents: Contents, changed: Collection[Thing], ends: Sequence[str]) -> Iterator[tuple[Thing, str]]:
    """Those of the things that changed over these checkpoints, each with the reason."""
    first, last = ends[0], ends[-1]

    def found(checkpoint: str, pattern: str, *things: Thing) -> set[tuple[str, str]]:
        entries = filter(None, (lookup(contents, checkpoint, each) for each in things))
        return set(re.findall(pattern, "\n".join(map(contents.text, entries))))

    if mirrors := [each for each in changed if each.area == Area.REF and each.name.startswith("refs/remotes/")]:
        # The refs of a remote that was added or removed go back with it.
        old, new = (found(each, r'\[(remote) "(.+)"\]', Thing(Area.GIT, "config")) for each in (first, last))
        lasting = tuple(f"refs/remotes/{name}/" for _, name in old & new)
        why = "it shows what the remote has, where a push stays"
        yield from ((each, why) for each in mirrors if each.name.startswith(lasting))
    if stash := [each for each in STASHES if each in changed]:
        old, new = (found(each, _STASHED_ON, *STASHES) for each in (first, last))
        # A stash names only its branch, so one from a detached HEAD may be any worktree's.
        here = {name for end in ends for _, name in found(end, "(refs/heads/)(.+)", HEAD, Thing(Area.REF, "HEAD"))}
        modes = (entry.mode for end in ends if (entry := lookup(contents, end, STASHES[0])))
        if any(name not in here for _, name in new - old) and AMONG_WORKTREES in modes:
            yield from ((each, "a stash may have been made in another worktree") for each in stash)
