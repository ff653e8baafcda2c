"""JSON values with `${{ }}` holes. Only the policy's own text is searched for them, never data."""

import re
from collections.abc import Iterator, Set
from typing import Any

from cutonce.policy.expressions import STRING_LITERAL, UNKNOWN, Expression, ExpressionError, Scope, compile_expression
from cutonce_adapters.wire import to_text

Location = tuple[str | int, ...]

_BRACE = re.compile(rf"{STRING_LITERAL}|[{{}}]", re.DOTALL)


class TemplateError(ValueError):
    def __init__(self, problems: list[tuple[Location, str]]) -> None:
        super().__init__(problems[0][1])
        self.problems = problems


class _Text(tuple[str | Expression, ...]):
    """A string with at least one hole."""


class Template:
    def __init__(self, source: Any) -> None:
        self.source = source
        self.holes: list[tuple[Location, Expression]] = []
        problems: list[tuple[Location, str]] = []
        self._tree = self._parse(source, (), problems)
        if problems:
            raise TemplateError(problems)

    def render(self, scope: Scope, late: Set[str] = frozenset()) -> Any:
        """Fills the holes. A string that needs one of the `late` names becomes `UNKNOWN`."""
        return _render(self._tree, scope, late)

    def text(self, scope: Scope, late: Set[str] = frozenset()) -> str:
        return to_text(self.render(scope, late))

    def needs(self, names: Set[str]) -> bool:
        return any(hole.names & names for _, hole in self.holes)

    def _parse(self, source: Any, at: Location, problems: list[tuple[Location, str]]) -> Any:
        if isinstance(source, dict):
            return {key: self._parse(each, (*at, key), problems) for key, each in source.items()}
        if isinstance(source, list):
            return [self._parse(each, (*at, i), problems) for i, each in enumerate(source)]
        if not isinstance(source, str) or "${{" not in source:
            return source
        try:
            text = _Text(part for part in _split(source) if part != "")
        except ExpressionError as error:
            problems.append((at, str(error)))
            return None
        self.holes += [(at, part) for part in text if isinstance(part, Expression)]
        return text


def _split(text: str) -> Iterator[str | Expression]:
    at = 0
    while (start := text.find("${{", at)) >= 0:
        yield text[at:start]
        end = _closing(text, start + 3)
        yield compile_expression(text[start + 3 : end])
        at = end + 2
    yield text[at:]


def _closing(text: str, start: int) -> int:
    """Where the `}}` is that ends a hole, past any in CEL's own strings and maps."""
    depth = 0
    for token in _BRACE.finditer(text, start):
        if depth == 0 and text.startswith("}}", token.start()):
            return token.start()
        depth += {"{": 1, "}": -1}.get(token[0], 0)
    raise ExpressionError("A `${{` has no `}}`. To write those characters themselves, use `${{ '${{' }}`.")


def _render(node: Any, scope: Scope, late: Set[str]) -> Any:
    if isinstance(node, dict):
        return {key: _render(each, scope, late) for key, each in node.items()}
    if isinstance(node, list):
        return [_render(each, scope, late) for each in node]
    if not isinstance(node, _Text):
        return node
    if late and any(part.names & late for part in node if isinstance(part, Expression)):
        return UNKNOWN
    values = [part.evaluate(scope) if isinstance(part, Expression) else part for part in node]
    return values[0] if len(values) == 1 else "".join(map(to_text, values))
