"""How to fix the mistakes that people commonly make in an expression."""

import re
from collections.abc import Collection

from cutonce.errors import did_you_mean

FUNCTIONS = """abs all bool bytes charAt contains diff distinct double duration endsWith exists exists_one filter
    flatten format fromJson has hasValue indexOf int join lastIndexOf lowerAscii map matches orValue replace reverse
    shellRisk size slice sort sortBy split sqlCount sqlName sqlRisk sqlValue startsWith string substring timestamp trim
    type under upperAscii""".split()
"""The names that are worth suggesting."""

_ELSEWHERE = {
    "True": "true",
    "False": "false",
    "None": "null",
    "nil": "null",
    "len": "size",
    "length": "size",
    "str": "string",
    "float": "double",
    "any": "exists",
    "some": "exists",
    "lower": "lowerAscii",
    "toLowerCase": "lowerAscii",
    "upper": "upperAscii",
    "toUpperCase": "upperAscii",
    "strip": "trim",
    "includes": "contains",
    "min": "math.least",
    "max": "math.greatest",
    "round": "math.round",
}
"""What other languages call things."""

_IN_CODE = {
    r"\$\{\{": "This key is an expression already. Leave out the `${{ }}`.",
    r"\b(and|or|not)\b": "Write `&&`, `||` and `!` for and, or and not.",
    r"(?<![=!<>])=(?!=)|===": "Compare with `==`.",
    r"[^\x00-\x7f]": "Retype its quotes, dashes and spaces: some are typographic ones.",
    r"^\s*$": "It is empty.",
}
_IN_MESSAGE = {
    "unterminated string": "If it holds ` #`, put the whole value in double quotes: YAML starts a comment there.",
    "escape sequence": "For a regular expression, write a raw string, like `r'\\d+'`.",
}
_OBSCURE = {
    "Iteration budget": "it loops more than 10,000 times; use `forEach`",
    "Unimplemented type": "its value is not JSON; end an optional with `.orValue(...)`",
}


def on_syntax(code: str, said: str) -> str:
    """`code` is the expression with its strings emptied."""
    found = [advice for sign, advice in _IN_MESSAGE.items() if sign in said]
    found += [advice for sign, advice in _IN_CODE.items() if re.search(sign, code)]
    return f" {found[0]}" if found else ""


def on_name(name: str, in_scope: Collection[str]) -> str:
    return _translated(name) or did_you_mean(name, in_scope) or f" In scope: {', '.join(sorted(in_scope))}."


def on_function(name: str) -> str:
    if name in FUNCTIONS:
        return f" It has another form: check its arguments, and whether it is `{name}(x)` or `x.{name}()`."
    return _translated(name) or did_you_mean(name, FUNCTIONS)


def reworded(failure: str) -> str:
    return next((plain for sign, plain in _OBSCURE.items() if sign in failure), failure)


def _translated(name: str) -> str:
    return f" Did you mean `{_ELSEWHERE[name]}`?" if name in _ELSEWHERE else ""
