"""Tells a folder that a build makes again. Its name is never enough: anyone may keep data in a `target`."""

import os
from collections.abc import Collection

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


def is_rebuilt(parent: str, name: str, beside: Collection[str], ignored: bool) -> bool:
    """`beside` has the names of the files in the folder's parent."""
    manifests = _OF_TOOLS.get(name, BUILD_NAMES.get(name) if ignored else None)
    if manifests is None:
        return False
    if name == "__pycache__":
        return os.access(f"{parent}/{name}", os.R_OK) and all(".pyc" in each for each in os.listdir(f"{parent}/{name}"))
    return any(each in beside for each in manifests.split()) or any(
        os.path.lexists(f"{parent}/{name}/{each}") for each in _MARKERS
    )
