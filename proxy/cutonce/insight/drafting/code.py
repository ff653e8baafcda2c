"""CEL that is put together before it is known what its variables will be called."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from cutonce.insight.mining.steps import Source, Step
from cutonce.ledger.outlines import ID, IDS, LINES
from cutonce.policy.writer import quoted, selector
from cutonce.values.json_paths import Path, leaves


@dataclass(frozen=True)
class Code:
    parts: tuple[str | Source, ...]

    def text(self, names: Mapping[Source, str]) -> str:
        return "".join(part if isinstance(part, str) else names.get(part, part.name) for part in self.parts)


def code(*parts: "str | Source | Code") -> Code:
    return Code(tuple(each for part in parts for each in (part.parts if isinstance(part, Code) else [part])))


def sources(value: Any) -> Iterator[Source]:
    """Those that a value with `Code` in it uses."""
    for _, leaf in leaves(value):
        yield from (part for part in leaf.parts if not isinstance(part, str)) if isinstance(leaf, Code) else ()


def expression(value: Any) -> Code:
    """A JSON value with `Code` in it, as one expression."""
    if isinstance(value, dict):
        return code("{", joined(", ", [code(quoted(key), ": ", expression(each)) for key, each in value.items()]), "}")
    if isinstance(value, list):
        return code("[", joined(", ", [expression(each) for each in value]), "]")
    return value if isinstance(value, Code) else code(quoted(value) if isinstance(value, str) else json.dumps(value))


def template(value: Any, names: Mapping[Source, str]) -> Any:
    """A JSON value with `Code` in it, as a policy has it. A `${{` in its text stays text."""
    if isinstance(value, dict):
        return {key: template(each, names) for key, each in value.items()}
    if isinstance(value, list):
        return [template(each, names) for each in value]
    if isinstance(value, Code):
        return f"${{{{ {value.text(names)} }}}}"
    return value.replace("${{", "${{ '${{' }}") if isinstance(value, str) else value


def joined(separator: str, codes: list[Code]) -> Code:
    return code(*[part for each in codes for part in (separator, each)][1:])


def reference(source: Source, path: Path) -> Code:
    """The real value at a place in an outline."""
    if isinstance(source, Step) and path[0] == IDS:
        which = ".reverse()[0]" if path[1:] == (-1,) else selector(path[1:])
        return code("regex.extractAll(", source, f".text, r'{ID}')", which)
    if isinstance(source, Step) and path[0] == LINES:
        label = str(path[1])
        picked = f"map(line, line.startsWith({quoted(label)}), line.substring({len(label)}))"
        return code(source, ".text.split('\\n').", picked if label else "filter(line, line != '')", selector(path[2:]))
    return code(source, selector(path))
