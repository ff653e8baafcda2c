"""Parses a script. This is the only module that calls tree-sitter, whose grammar for bash needs some help.

The grammar misreads many here-documents: one that starts with a backslash, or has more on its first line. So each is
lifted out first, and the parser sees a plain `<` in its place. The tree must then agree that a redirection is there.
"""

import functools
import re
from typing import TYPE_CHECKING

from cutonce.shell.findings import DOCUMENT, MAX_CHARACTERS, Document, Findings, Unreadable

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_MAX_OPERATORS = 1000
"""The parser takes time and memory quadratic in the length of a pipeline."""
_MAX_CODE = 200_000
_SHORT = 2000
_DELIMITER = r"""(?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()'"\\`])++"""
_IN_CODE = re.compile(
    rf"""\\. | \$'(?:\\.|[^'\\])*+' | '[^']*+' | (?<![^\s;&|(])\#[^\n]*+ | \(\([^()\n]*+(?:\([^()\n]*+\)[^()\n]*+)*+\)\)
      | <<< | <<(?P<tabs>-?)[ \t]*+(?P<delimiter>{_DELIMITER}) | \$[$?#!] | \$(?=[\s;&|)/<>`]|\Z) | <> | ["()|\n]""",
    re.DOTALL | re.VERBOSE,
)
_REPLACED = {"$": "\\$", "<>": ">", "\\\n": ""}
_IN_QUOTES = re.compile(r'\\.|\$\((?!\()|\$[$?#!]|\$(?![\w{(@*-])|"', re.DOTALL)


@functools.cache
def _language() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def parse(text: str, findings: Findings) -> "Node":
    from tree_sitter import Parser

    if len(text) > MAX_CHARACTERS:
        raise Unreadable("it is too long")
    if "\0" in text:
        raise Unreadable("it holds a NUL character")
    findings.spend(1 + len(text) // 1000)
    code = _simplified(text.removeprefix("\ufeff").replace("\r\n", "\n") + "\n", findings)[0].encode(errors="replace")
    if len(code) > _MAX_CODE:
        raise Unreadable("it is too long")
    findings.spend(len(code) // 50)
    parser = Parser(_language())
    if len(code) > _SHORT:  # A trial, which ends the text early if time runs out.
        parser.parse(lambda at, _: b"" if findings.is_late else code[at : at + 256])
        findings.spend(2)
    root = parser.parse(code).root_node
    marks = (
        root.descendant_for_byte_range(*each.span()) for each in re.finditer(b"<(?= " + DOCUMENT.encode() + b")", code)
    )
    if root.has_error or not all(mark and mark.type == "<" for mark in marks):
        findings.add_unreadable("it is not valid shell, or uses syntax that is not understood")
    return root


def has_background_job(text: str) -> bool:
    """Whether the script puts a command in the background with `&`."""
    try:
        nodes = [parse(text, Findings())] if "&" in text.replace("&&", "") else []
    except Unreadable:
        return True
    for node in nodes:
        nodes += node.children
    return any(node.type == "&" for node in nodes)


def substitution_end(text: str, at: int, findings: Findings) -> int:
    """Where the `$(` that ends at `at` is closed."""
    return _simplified(text, findings, at)[1]


def _simplified(text: str, findings: Findings, start: int = 0) -> tuple[str, int]:
    """The same script without here-documents, line continuations, `<>` or a `$` that stands for itself, and its end."""
    parts, at, pipes = [], start, 0
    inside = ["("] if start else []
    waiting: list[tuple[re.Match[str], int, int]] = []
    while found := (_IN_QUOTES if inside[-1:] == ['"'] else _IN_CODE).search(text, at):
        parts.append(text[at : found.start()])
        token, at = found[0], found.end()
        if (pipes := pipes + (token == "|")) > _MAX_OPERATORS or len(inside) > _MAX_OPERATORS or len(parts) > _MAX_CODE:
            raise Unreadable("it has too many parts")
        if inside and inside[-1][-1] == {'"': '"', ")": "("}.get(token):
            inside.pop()
            if start and not inside:
                return "", at
        elif token in ('"', "(", "$("):
            inside.append("$(" if text.endswith("$(", 0, at) else token)
        elif token in _REPLACED:
            token = _REPLACED[token]
        elif token == "\n":
            # A line break within a later `$(` does not end the line that a here-document was opened on.
            for opening, number, depth in [each for each in waiting if each[2] >= inside.count("$(")]:
                findings.documents[number], at = _lift(text, at, opening, "$(" in inside)
                waiting.remove((opening, number, depth))
        elif found.lastgroup == "delimiter":
            findings.spend(10)
            token = f"< {DOCUMENT}{len(findings.documents)} "
            waiting.append((found, len(findings.documents), inside.count("$(")))
            findings.documents.append(Document("", False))
        parts.append(token)
    if start:
        raise Unreadable("a `$(` is not closed")
    return "".join([*parts, text[at:]]), len(text)


def _lift(text: str, at: int, start: re.Match[str], substituted: bool) -> tuple[Document, int]:
    """The here-document whose text begins here, and where the script goes on. In a `$(`, `EOF)` ends one too."""
    word = re.sub(r"""\\(.)|'([^']*)'|"([^"]*)\"""", r"\1\2\3", start["delimiter"])
    tabs = "\t*" if start["tabs"] else ""
    after = r"(?:\n|(?=\)))" if substituted else "\n"
    end = re.compile(rf"^{tabs}{re.escape(word)}{after}", re.MULTILINE).search(text, at)
    body = text[at : end.start() if end else None]
    document = Document(re.sub(r"(?m)^\t+", "", body) if tabs else body, word == start["delimiter"])
    return document, end.end() if end else len(text)
