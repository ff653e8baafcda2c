"""A scratch project, shell commands run in it as an agent's calls, and an independent account of its state."""

import os
import stat
import subprocess
from pathlib import Path

from cutonce.checkpoints.project import Limits, Project
from cutonce.checkpoints.store import Store


class Scratch:
    def __init__(self, folder, **limits):
        self.root = folder / "project"
        self.root.mkdir(parents=True, exist_ok=True)
        self.folder = folder / "the: store"
        self.store = Store(self.folder)
        self.project = Project.rooted(self.root.resolve(), Limits(**limits))
        self.spans = []
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CEILING_DIRECTORIES": str(folder),
            "GIT_EDITOR": "true",
            **{f"GIT_{who}_{what}": "a@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
            **{f"GIT_{who}_DATE": "2020-01-01T00:00:00Z" for who in ("AUTHOR", "COMMITTER")},
        }

    def sh(self, command, check=True):
        """What a person does."""
        done = subprocess.run(["bash", "-ec", command], cwd=self.root, env=self.env, capture_output=True)
        assert not (check and done.returncode), done.stderr
        return os.fsdecode(done.stdout)

    def take(self, *named, before=None):
        return self.store.take(self.project, [self.root / each for each in named], before=before)

    def call(self, command, *named, check=True):
        """What an agent does."""
        before = self.take(*named)
        self.sh(command, check)
        self.spans.append([before, self.take(*named, before=before)])
        return self.spans[-1]

    def revert(self, spans=None, **options):
        return self.store.revert(self.project, spans or self.spans, **options)

    def conflicts(self):
        return names(self.store.conflicts(self.project, self.spans)[0])

    def read(self, name):
        return (self.root / name).read_text()

    def state(self):
        if not (self.root / ".git").exists():
            return files(self.root), None
        git = self.sh(
            """export GIT_OPTIONAL_LOCKS=0
            git for-each-ref --format='%(refname) %(objectname) %(symref)'
            git symbolic-ref -q HEAD || git rev-parse HEAD
            git ls-files -s -v; git stash list --format='%H %gs'; git config --local -l
            git diff --cached --name-status; git status --long | grep -Ei 'merg|rebas|cherry' || true"""
        )
        return files(self.root), git, files(self.root / ".git/hooks")

    def fsck(self):
        self.sh("git fsck --no-dangling --connectivity-only")

    def disk(self):
        """The bytes that deleting the store would free."""
        return sum(
            each.stat().st_size for each in self.folder.rglob("*") if each.is_file() and each.stat().st_nlink == 1
        )


def files(root):
    found = {}
    for folder, folders, others in os.walk(root):
        for path in (Path(folder, name) for name in folders + others if name != ".git"):
            mode = path.lstat().st_mode
            value = os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            found[str(path.relative_to(root))] = (oct(mode), value)
        folders[:] = [name for name in folders if name != ".git"]
    return found


def names(changes):
    return [f"{each['kind']} {each['name']}" for each in changes]
