"""What a checkpoint costs in time and disk, beside `git status`. Arguments are the project sizes, in files."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from cutonce.checkpoints.project import Project
from cutonce.checkpoints.store import Store


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def disk(folder: Path) -> int:
    """Kilobytes that deleting the folder would free, so not the hard links to the project's objects."""
    found = (each.stat() for each in folder.rglob("*") if each.is_file())
    return sum(each.st_blocks for each in found if each.st_nlink == 1) // 2


def measure(folder: Path, count: int) -> dict[str, str]:
    root = folder / "project"
    for number in range(count):
        path = root / f"p{number // 1000}/m{number // 20}/f{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 60)
    for number in range(30_000):
        (package := root / f"node_modules/p{number // 20}").mkdir(parents=True, exist_ok=True)
        (package / f"f{number}.js").write_text(f"exports.value = {number}\n")
    for number in range(1_000):  # 200 MB that does not compress.
        (part := root / f"data/d{number // 100}").mkdir(parents=True, exist_ok=True)
        (part / f"f{number}.bin").write_bytes(os.urandom(200_000))
    (root / "package.json").write_text("{}\n")
    (root / ".gitignore").write_text("node_modules\ndata\n")

    def git(*arguments: str) -> None:
        env = {"PATH": os.environ["PATH"]}
        settings = "-c user.name=a -c user.email=a@example.com -c gc.auto=0 -c core.bigFileThreshold=1".split()
        subprocess.run(["git", *settings, *arguments], cwd=root, env=env, check=True, capture_output=True)

    git("init")
    git("add", ".")
    git("commit", "-qm", "first")
    time.sleep(1)
    git("status")
    store, project = Store(folder / "store"), Project.at(root)
    first = timed(lambda: store.take(project))
    pairs = [(timed(lambda: git("status")), timed(lambda: store.take(project))) for _ in range(15)]
    status, unchanged = (median(each) for each in zip(*pairs, strict=True))
    before, size = store.take(project), disk(folder / "store")
    path.write_text("changed\n")
    edit = timed(lambda: store.take(project, before=before))
    git("commit", "-qam", "second")
    commit = timed(lambda: store.take(project, before=before))
    grown = disk(folder / "store") - size
    span = [before, store.take(project, before=before)]
    return {
        "`git status`": f"{status:.0f} ms",
        "A checkpoint, nothing changed": f"{unchanged:.0f} ms ({unchanged / status:.1f} times)",
        "After an edit": f"{edit:.0f} ms",
        "After a commit": f"{commit:.0f} ms",
        "Taking both back": f"{timed(lambda: store.revert(project, [span])):.0f} ms",
        "The first checkpoint": f"{first / 1000:.1f} s",
        "Disk for the first": f"{size / 1024:.1f} MB",
        "Disk for the edit and the commit": f"{grown} kB",
    }


def main() -> None:
    counts = [int(each) for each in sys.argv[1:]] or [10_000, 100_000]
    columns = []
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(measure(Path(folder), count))
    print(f"| Files | {' | '.join(f'{each:,}' for each in counts)} |\n|---|{'---|' * len(counts)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(each[name] for each in columns)} |")


if __name__ == "__main__":
    main()
