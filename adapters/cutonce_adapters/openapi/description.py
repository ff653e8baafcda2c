"""A description, from its bytes: its version, its servers, and what its references point to."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urljoin

import yaml

from cutonce_adapters.base import Json
from cutonce_adapters.documents.references import pointed_at
from cutonce_adapters.documents.yaml_builder import Fault, Node, YamlBuilder, pasted_space
from cutonce_adapters.wire import decode_leniently, deeper_than, listed, member

VARIABLE = re.compile(r"\{([^{}]*)\}")
MAX_EFFORT = 100_000_000
"""References let a small file describe huge tools. Effort is counted in about the bytes that they would take."""
STEP = 50
"""The effort of visiting one object."""
_MOST_SERVERS = 50
MAX_BYTES = 64 << 20
MAX_VALUES = 2_000_000
"""For YAML. Both hold with aliases expanded."""
MAX_DEPTH = 128

_TOO_DEEP = f"it nests more than {MAX_DEPTH} deep"


class Unsupported(Exception):
    """An operation cannot become a tool. The text is a sentence that says why."""


class Description:
    """Creating one raises ValueError if the document is of no known version."""

    def __init__(self, root: Any, warn: Callable[[str], None] = lambda text: None) -> None:
        if not isinstance(root, dict) or not (version := root.get("openapi") or root.get("swagger")):
            raise ValueError("it has no `openapi` or `swagger` key. Give the JSON or YAML file, not a page about it")
        if not re.match(r"(2|2\.0|3|3\.[012](\..*)?)$", str(version)):
            raise ValueError(f"its version is `{str(version)[:20]}`. OpenAPI 3.0 to 3.2 and Swagger 2.0 are supported")
        self.root: Json = root
        self.warn = warn
        self.is_swagger = str(version).startswith("2")
        self._effort = 0

    def servers(self, scheme: str) -> list[str]:
        """Where it says the service is, perhaps relative to itself. `scheme` is preferred where there is a choice."""
        if not self.is_swagger:
            return servers_of(self.root)
        path, host = "/" + words(self.root, "basePath").lstrip("/"), words(self.root, "host")
        schemes = listed(self.root, "schemes") or [scheme]
        return [f"{scheme if scheme in schemes else schemes[0]}://{host}{path}" if host else path]

    def spend(self, effort: int) -> None:
        self._effort += effort
        if self._effort > MAX_EFFORT:
            raise Unsupported("The description expands to too much. Remove the operations that you do not need.")

    def target(self, ref: str) -> Any:
        self.spend(STEP + len(ref))
        address, mark, pointer = ref.partition("#")
        if address and not self._is_own(address):
            raise Unsupported(f"It refers to `{ref[:200]}` in another document, which is never fetched. Bundle them.")
        if not isinstance(node := pointed_at(mark + pointer, self.root), dict | bool):
            raise Unsupported(f"It refers to `{ref[:200]}`, which the description does not define.")
        return node

    def _is_own(self, address: str) -> bool:
        with contextlib.suppress(ValueError):
            return urljoin(own := words(self.root, "$self"), address) == own
        return False

    def resolve(self, node: Any) -> Json:
        """A path item, an operation, a parameter or a body, wherever it is defined. Keys beside a `$ref` win."""
        merged: Json = {}
        seen = set()
        while isinstance(node, dict):
            self.spend(STEP + len(node) + len(merged))
            merged = node | merged
            if not isinstance(ref := merged.pop("$ref", None), str):
                return merged
            if ref in seen:
                raise Unsupported(f"`{ref[:200]}` refers only to itself.")
            seen.add(ref)
            node = self.target(ref)
        raise Unsupported("A part of it that must be an object is not one.")


def servers_of(node: Json) -> list[str]:
    return [_filled(server) for server in listed(node, "servers")[:_MOST_SERVERS] if words(server, "url")]


def _filled(server: Json) -> str:
    variables, url = member(server, "variables"), server["url"][:2000]
    return VARIABLE.sub(lambda found: str(member(variables, found[1]).get("default", found[0]))[:200], url)


def words(parent: Any, key: str) -> str:
    return value if isinstance(parent, dict) and isinstance(value := parent.get(key), str) else ""


def parse(data: bytes, warn: Callable[[str], None] = lambda text: None) -> Any:
    """Raises ValueError, whose text completes "the description cannot be used: ..."."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is over the limit of {MAX_BYTES >> 20} MiB")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise ValueError("it is not text in UTF-8") from None
    is_json = text.lstrip().startswith(("{", "//", "/*"))
    try:
        value = decode_leniently(text) if is_json else (builder := _Builder(text)).document()
    except ValueError:
        if not (found := is_json and re.search(r"(?m)^[ \t]*(/[/*]|\xa0)", text)):
            raise
        line, what = text.count("\n", 0, found.end()) + 1, "no-break space" if found[1].isspace() else "comment"
        raise ValueError(f"line {line} starts with a {what}, which JSON does not allow. Remove it") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tabs = re.match(r" *\t", "".join(text.split("\n", line)[line - 1 : line])) and "Indent with spaces, not tabs"
        said = filter(None, (error.problem, tabs or pasted_space(text.encode())))
        raise ValueError(f"line {line} is not valid YAML: {'. '.join(said)}") from None
    except yaml.reader.ReaderError as error:
        raise ValueError(f"it is not valid YAML: {error.reason}") from None
    if not is_json and not member(value, "paths") and (cause := pasted_space(text.encode())):
        raise ValueError(f"it has no `paths`. {cause}")
    if not is_json and (line := builder.misindented):
        warn(f"A no-break space indents line {line} of its description, so that key is misread. Type a plain one.")
    if deeper_than(MAX_DEPTH, value):
        raise ValueError(_TOO_DEEP)
    return value


class _Builder(YamlBuilder):
    max_values, max_bytes, max_depth = MAX_VALUES, MAX_BYTES, MAX_DEPTH
    decimal = re.compile(r"[-+]?((0|[1-9][0-9]{0,99})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
    misindented = 0
    """The line of a key that starts with a no-break space. It parses, under another name and perhaps parent."""

    def document(self) -> Any:
        first = next((event for event in self.events if isinstance(event, yaml.NodeEvent)), None)
        return first and self.node(first)[1]

    def error(self, fault: Fault, event: Any) -> ValueError:
        line = event.start_mark.line + 1
        messages = {
            "depth": _TOO_DEEP,
            "size": f"it expands to more than {MAX_VALUES:,} values or {MAX_BYTES >> 20} MiB",
            "alias": f"`*{event.anchor}` on line {line} refers to no earlier anchor",
            "key": f"a key on line {line} is not text",
        }
        return ValueError(messages[fault])

    def mapping(self, start: Any, pairs: Iterator[tuple[Any, Node]]) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key, (_, value) in pairs:
            if key.value.startswith("\xa0") and not key.style:
                self.misindented = self.misindented or key.start_mark.line + 1
            if key.value != "<<":
                entries[key.value] = value
                continue
            for parent in value if isinstance(value, list) else [value]:
                for name, inherited in parent.items() if isinstance(parent, dict) else ():
                    entries.setdefault(name, inherited)
        return entries
