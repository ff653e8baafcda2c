"""Tells which paths git ignores, and which folders a build makes again."""

import os
import subprocess
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from cutonce.checkpoints.repository import Repository
from cutonce.files.git import GitFailed, start

_NODE = "package.json"
_PYTHON = "pyproject.toml setup.py"
_GRADLE = "build.gradle build.gradle.kts settings.gradle settings.gradle.kts"

# For each name, the manifests of which one stands beside the folder. A marker in the folder does as well.
_OF_TOOLS = {
    **dict.fromkeys("node_modules .next .nuxt .svelte-kit .turbo .parcel-cache".split(), _NODE),
    **dict.fromkeys(".venv __pycache__ .mypy_cache .pytest_cache .ruff_cache".split(), ""),
    ".tox": f"tox.ini {_PYTHON}",
    ".nox": "noxfile.py",
    ".gradle": _GRADLE,
    ".dart_tool": "pubspec.yaml",
    ".zig-cache": "build.zig",
    ".stack-work": "stack.yaml",
    "bower_components": "bower.json",
}
# People also keep their own work under these names, but then git does not ignore it.
BUILD_NAMES = {
    **dict.fromkeys("venv env obj DerivedData".split(), ""),
    "build": f"{_NODE} {_PYTHON} {_GRADLE} CMakeLists.txt meson.build pubspec.yaml",
    "_build": "mix.exs dune-project rebar.config conf.py",
    ".build": "Package.swift",
    "dist": f"{_NODE} {_PYTHON}",
    "target": "Cargo.toml pom.xml build.sbt project.clj",
    "coverage": _NODE,
    "htmlcov": _PYTHON,
    "Pods": "Podfile",
}
_MARKERS = """CACHEDIR.TAG pyvenv.cfg CMakeCache.txt .package-lock.json .modules.yaml .yarn-integrity
    project.assets.json ModuleCache.noindex""".split()


class Ignores:
    """It uses an empty repository, so the project's may be missing or broken."""

    _BATCH_BYTES = 4096  # Fits in any pipe, so neither side waits for the other.

    def __init__(self, root: Path, repository: Repository | None) -> None:
        self._root = root
        self.exclude = str(repository.shared / "info/exclude") if repository else os.devnull
        self._running: tuple[subprocess.Popen[bytes], tempfile.TemporaryDirectory[str]] | None = None

    def among(self, folder: str, names: Sequence[str]) -> frozenset[str]:
        verdicts: list[bool] = []
        batch = b""
        for name in names:
            batch += os.fsencode(f"{folder}/{name}\0")
            if len(batch) > self._BATCH_BYTES:
                verdicts += self._ask(batch)
                batch = b""
        if batch:
            verdicts += self._ask(batch)
        return frozenset(name for name, ignored in zip(names, verdicts, strict=True) if ignored)

    def close(self) -> None:
        if self._running:
            self._running[0].communicate()
            self._running[1].cleanup()

    def _ask(self, paths: bytes) -> list[bool]:
        self._running = self._running or self._start()
        process = self._running[0]
        assert process.stdin and process.stdout and process.stderr
        os.write(process.stdin.fileno(), paths)
        answer = b""
        while answer.count(0) < 4 * paths.count(0):  # Each path gets a source, a line, a pattern and itself.
            if not (more := os.read(process.stdout.fileno(), 1 << 16)):
                raise GitFailed(f"`git check-ignore` failed: {process.stderr.read().decode(errors='replace')[-500:]}")
            answer += more
        return [pattern[:1] not in (b"", b"!") for pattern in answer.split(b"\0")[2::4]]

    def _start(self) -> tuple[subprocess.Popen[bytes], tempfile.TemporaryDirectory[str]]:
        empty = tempfile.TemporaryDirectory(prefix="cutonce-")
        Path(empty.name, "objects").mkdir()
        Path(empty.name, "refs").mkdir()
        Path(empty.name, "HEAD").write_text("ref: refs/heads/main\n")
        arguments = ["check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching"]
        env = {"GIT_DIR": empty.name, "GIT_WORK_TREE": str(self._root), "GIT_FLUSH": "1"}
        return start(arguments, env, {"core.excludesFile": self.exclude}, self._root), empty


def is_rebuilt(parent: str, name: str, beside: Collection[str], ignored: bool) -> bool:
    """`beside` has the names of the files in `parent`. A name is never enough: anyone may keep data in a `target`."""
    manifests = _OF_TOOLS.get(name, BUILD_NAMES.get(name) if ignored else None)
    if manifests is None:
        return False
    if name == "__pycache__":
        return os.access(f"{parent}/{name}", os.R_OK) and all(".pyc" in each for each in os.listdir(f"{parent}/{name}"))
    return any(each in beside for each in manifests.split()) or any(
        os.path.lexists(f"{parent}/{name}/{each}") for each in _MARKERS
    )
