"""A word's value after quotes, variables and substitutions, as far as the command shows it."""

import fnmatch
import re
from typing import TYPE_CHECKING

from cutonce.shell.findings import FILE, GAP, MAX_CHARACTERS, UNKNOWN, Unreadable
from cutonce.shell.state import Shell
from cutonce.shell.syntax import substitution_end

if TYPE_CHECKING:
    from tree_sitter import Node


# What has a meaning only outside quotes is swapped for a noncharacter until the word is whole.
_OPEN, _COMMA, _CLOSE = "\ufdd5\ufdd6\ufdd7"
_UNQUOTED = {"{": _OPEN, ",": _COMMA, "}": _CLOSE}
_RESTORED = str.maketrans({GAP: " ", _OPEN: "{", _COMMA: ",", _CLOSE: "}"})
_BRACES = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}{_COMMA}]*+{_COMMA}[^{_OPEN}{_CLOSE}]*+){_CLOSE}")
_SPECIAL = re.compile(r"\\(.)|[{,}]", re.DOTALL)
_QUOTED_ESCAPE = re.compile(r'\\([$`"\\])|\\\n')
_C_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|0?([0-7]{1,3})|(.))", re.DOTALL)
_PARAMETER = re.compile(r"\$\{?(\w+|[@*])(?:\[[@*]\])?(?:(:?[-=?]|%%?|##?|//?)(.*?))?\}?", re.DOTALL)
_BACKTICKS = re.compile(r"`((?:\\.|[^`\\])*+)`", re.DOTALL)
_IN_HEREDOC = re.compile(r"\\([$`\\])|\$\w+|\$\{[^}$`]*+\}|`(?:\\.|[^`\\])*+`|\$\(", re.DOTALL)


def source(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def fields(shell: Shell, raw: str) -> list[str]:
    """The arguments that one expanded word makes."""
    if raw.isascii():
        return [raw]
    done, waiting = [], [raw]
    while waiting:
        shell.findings.spend(1 + len(waiting[-1]) // 1000)
        if found := _BRACES.search(word := waiting.pop()):
            waiting += [word[: found.start()] + each + word[found.end() :] for each in found[1].split(_COMMA)[::-1]]
        else:
            done += [plain(each) for each in word.split(GAP) if each]
    return done


def plain(raw: str) -> str:
    return raw if raw.isascii() else raw.translate(_RESTORED)


def unescaped(text: str) -> str:
    """As `$'...'` and `printf` read it."""

    def character(found: re.Match[str]) -> str:
        if found[4]:
            return {"n": "\n", "t": "\t", "r": "\r"}.get(found[4], found[4])
        code = int(found[3], 8) if found[3] else int(found[1] or found[2], 16)
        return chr(code) if 0 < code < 0xD800 else "\n"

    return _C_ESCAPE.sub(character, text)


def expand(shell: Shell, node: "Node", in_quotes: bool = False) -> str:
    """Rates each command inside the word on the way."""
    shell.findings.spend()
    text = source(node)
    match node.type:
        case "word" | "number" | "variable_name":
            text = text.lstrip("\n")
            text = re.sub(r"(?<=^[io]f=)~(?=/)", lambda _: shell.variable("HOME"), text)
            if text[:1] == "~":
                user, slash, rest = text.partition("/")
                text = (shell.variable("HOME") if user == "~" else "/home/" + user[1:]) + slash + rest
            return _SPECIAL.sub(lambda found: _UNQUOTED.get(found[0]) or found[1].strip("\n"), text)
        case "raw_string":
            return text[1:-1]
        case "ansi_c_string":
            return unescaped(text[2:-1])
        case "string":
            return _string(shell, node)
        case "concatenation" | "command_name" | "translated_string":
            return _bounded([expand(shell, child) for child in node.children])
        case "array":
            return GAP.join(expand(shell, child) for child in node.named_children if child.type != "comment")
        case "simple_expansion" | "expansion":
            for child in node.named_children:
                if child.named_child_count:
                    shell.walk(child)
            value = _parameter(shell, text.strip())
        case "command_substitution":
            value = (
                _backticks(shell, text) if text.lstrip()[:1] == "`" else shell.child().statements(node.named_children)
            )
            value = UNKNOWN if FILE in value else value.rstrip("\n")
        case "process_substitution":
            path = f"/dev/fd/{shell.findings.steps}"
            stdin = UNKNOWN if text[0] == ">" else None
            shell.findings.written[path] = shell.child().statements(node.named_children, stdin)
            return path
        case _:
            for child in node.named_children:
                shell.walk(child)
            return "0" if node.type in ("arithmetic_expansion", "brace_expression") else text
    return value if in_quotes else re.sub(r"\s+", GAP, value)


def document(shell: Shell, number: str) -> str:
    """A here-document's text."""
    if not re.fullmatch("[0-9]{1,6}", number) or int(number) >= len(shell.findings.documents):
        raise Unreadable("a here-document in it is not understood")
    body, expands = shell.findings.documents[int(number)]
    if not expands:
        return body
    parts, at = [], 0
    while found := _IN_HEREDOC.search(body, at):
        shell.findings.spend()
        parts.append(body[at : found.start()])
        at = found.end()
        if found[0] == "$(":
            at = substitution_end(body, at, shell.findings)
            inner = body[found.end() : at - 1]
            parts.append("0" if inner[:1] == "(" and "$(" not in inner else shell.child().run(inner))
        else:
            parts.append(found[1] or (_backticks if found[0][0] == "`" else _parameter)(shell, found[0]))
    return plain(_bounded([*parts, body[at:]]))


def _string(shell: Shell, node: "Node") -> str:
    data, parts, at = node.text or b"", [], 1
    for child in [*(each for each in node.named_children if each.type != "string_content"), None]:
        # The parser counts the spaces before a substitution as part of it.
        inner = (child.text or b"") if child else b""
        end = child.start_byte - node.start_byte + len(inner) - len(inner.lstrip()) if child else -1
        parts.append(_QUOTED_ESCAPE.sub(r"\1", data[at:end].decode(errors="replace")))
        if child:
            parts.append(expand(shell, child, in_quotes=True))
            at = child.end_byte - node.start_byte
    return _bounded(parts)


def _backticks(shell: Shell, text: str) -> str:
    """The parser takes two of these side by side for one, and does not see one inside another."""
    return " ".join(shell.child().run(re.sub(r"\\([`$\\])", r"\1", each)) for each in _BACKTICKS.findall(text))


def _parameter(shell: Shell, text: str) -> str:
    if text in ("$$", "$!", "$?", "$#") or text.startswith("${#"):
        return "99999"
    if len(text) > 1000 or not (found := _PARAMETER.fullmatch(text)):
        return UNKNOWN
    value, operator, operand = shell.variable(found[1]), found[2] or "", found[3] or ""
    if not operator or "?" in operator or value == UNKNOWN:
        return value
    if re.search(r"[$`'\"\\~]", operand) or len(value) > 1000:
        return value if value and operator[-1] in "-=" else UNKNOWN
    if operator[-1] in "-=":
        return value or operand
    if operator[0] == "/":
        old, _, new = operand.partition("/")
        return UNKNOWN if re.search(r"[*?[#%]", old) else value.replace(old, new, 1 if operator == "/" else -1)
    shell.findings.spend(len(value) // 20)
    sizes = range(len(value) + 1) if len(operator) == 1 else range(len(value), -1, -1)
    for size in sizes:
        cut = size if operator[0] == "#" else len(value) - size
        gone, kept = (value[:cut], value[cut:]) if operator[0] == "#" else (value[cut:], value[:cut])
        if fnmatch.fnmatchcase(gone, operand):
            return kept
    return value


def _bounded(parts: list[str]) -> str:
    if sum(map(len, parts)) > MAX_CHARACTERS:
        raise Unreadable("a word in it grows too long")
    return "".join(parts)
