"""Packages import one way, and masking cannot be skipped."""

import ast
import graphlib
import re

from tests.support.programs import ROOT

SOURCE = ROOT / "proxy/cutonce"


def test_a_package_imports_only_those_above_it_in_the_architecture():
    table = (ROOT / "docs/architecture.md").read_text().split("| `proxy/cutonce/` |")[1].split("\n\n")[0]
    rows = [row.split("|")[1] for row in table.splitlines()[2:]]
    order = list(dict.fromkeys(name for row in rows for name in re.findall(r"`(\w+)/", row)))
    assert set(order) == {path.parent.name for path in SOURCE.glob("*/__init__.py")}
    upward = [
        (str(path.relative_to(SOURCE)), imported)
        for rank, package in enumerate(order)
        for path in (SOURCE / package).rglob("*.py")
        for imported in re.findall(r"from cutonce\.(\w+)", path.read_text())
        if imported in order[rank + 1 :]
    ]
    assert upward == []


def test_only_a_calls_context_and_sender_make_a_backend_call_or_teach_the_mask():
    making = [path.name for path in SOURCE.rglob("*.py") if re.search(r"BackendCall\(|\.learn\(", path.read_text())]
    assert sorted(making) == ["context.py", "sending.py"]


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside a function, or only for the type checker, count too."""
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for package in (SOURCE, ROOT / "adapters/cutonce_adapters")
        for path in package.rglob("*.py")
    }
    graph = {module: set(imports(path, paths)) for module, path in paths.items()}
    assert "cutonce.server.serve" in graph["cutonce.cli.serve"]
    graphlib.TopologicalSorter(graph).prepare()  # Its error names the circle.


def imports(path, modules):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{each.name}" for each in node.names)
            yield from (name if name in modules else node.module for name in names)
