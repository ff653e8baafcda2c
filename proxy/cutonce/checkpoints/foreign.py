"""Finds the changes to a repository that stand for something outside the project, and so must stay."""

import re
from collections.abc import Collection, Iterator

from cutonce.checkpoints.contents import Contents
from cutonce.checkpoints.repository import ELSEWHERE
from cutonce.checkpoints.things import STASHES, Area, Thing, lookup

_STASHED_ON = r"(\w{40,64}) (?:[^\t\n]*<.*\t)?(?:WIP on|On) (\S+):"


def foreign(contents: Contents, changed: Collection[Thing], first: str, last: str) -> Iterator[tuple[Thing, str]]:
    """Those of the things that changed between two checkpoints, each with the reason."""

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
        branches = (lookup(contents, last, Thing(Area.REF, f"refs/heads/{name}")) for _, name in new - old)
        if any(each and each.mode == ELSEWHERE for each in branches):
            yield from ((each, "a stash was made in another worktree") for each in stash)
