"""What a `git checkout` would overwrite. No tool of the git server shows an ignored file, so this asks git itself."""

import os
from pathlib import Path

from cutonce.errors import NotPossible
from cutonce.files import git
from cutonce.files.paths import printable, with_parents


def overwrites(repository: str, branch: str) -> list[str] | None:
    """The untracked files, ignored ones too, that stand where a local branch has files of its own.

    It is null if git cannot read that branch on the proxy's disk.
    """

    def paths(*arguments: str) -> list[str]:
        listed = git.run(*arguments, cwd=repository, env={"GIT_LITERAL_PATHSPECS": "1"}, timeout=10)
        return os.fsdecode(listed).split("\0")[:-1]

    try:
        new = paths("diff-index", "--cached", "--name-only", "--diff-filter=D", "-z", f"refs/heads/{branch}", "--")
        there = {each for each in with_parents(new) if os.path.lexists(Path(repository, each))}
        folders = {
            each for each in there if Path(repository, each).is_dir() and not Path(repository, each).is_symlink()
        }
        files, replaced = there - folders, folders.intersection(new)
        tracked = paths("ls-files", "-z", "--", *files) if files else ()
        inside = paths("ls-files", "--others", "-z", "--", *replaced) if replaced else ()
        return sorted(map(printable, files.difference(tracked).union(inside)))
    except (NotPossible, OSError, ValueError):
        return None
