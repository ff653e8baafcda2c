"""Follows a script through its parse tree: lists, pipes, loops, redirections, variables and `cd`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cutonce.shell import builtins, commands, syntax, words
from cutonce.shell.findings import DOCUMENT, MAX_CHARACTERS, UNKNOWN, Unreadable
from cutonce.shell.state import Shell, few

if TYPE_CHECKING:
    from tree_sitter import Node

_WORDS = frozenset(
    """word string raw_string ansi_c_string concatenation expansion simple_expansion command_substitution
    process_substitution arithmetic_expansion""".split()
)
_SETTING = re.compile(r"([A-Za-z_]\w*)=(?!=)(.*)", re.DOTALL)


class Walker(Shell):
    def run(self, text: str, stdin: str | None = None) -> str:
        return self.statements(syntax.parse(text, self.findings).named_children, stdin)

    def execute(self, command: list[str], stdin: str | None = None) -> str:
        shell = self
        while command and (setting := _SETTING.fullmatch(command[0])):  # After `env` or `sudo`.
            shell, command = shell.child(), command[1:]
            shell.assign(setting[1], setting[2])
        if not command:
            return UNKNOWN
        with self.findings.nested(1 + len(command) // 10):
            return commands.run(shell, command[0], command[1:], stdin)

    def statements(self, nodes: Sequence["Node"], stdin: str | None = None) -> str:
        outer = self.left, self.conditional
        output, self.conditional = [], False
        for node in nodes:
            self.left = ()
            output.append(self.walk(node, stdin))
            if self.left:
                self.folders = few(self.folders + self.left)
        self.left, self.conditional = outer
        return "".join(output)

    def walk(self, node: "Node", stdin: str | None = None, redirects: Sequence["Node"] = ()) -> str:
        with self.findings.nested():
            output = self._node(node, stdin, redirects)
        return output if len(output) <= MAX_CHARACTERS else UNKNOWN

    def _node(self, node: "Node", stdin: str | None, redirects: Sequence["Node"]) -> str:
        children = node.named_children
        # The parser hangs a redirection on a whole list or pipeline, where it belongs to the last command.
        match node.type:
            case "redirected_statement":
                body = node.child_by_field_name("body")
                own = [*(each for each in children if each != body), *redirects]
                return self.walk(body, stdin, own) if body else self._redirected(None, stdin, own)
            case "list":
                return self._list(node, stdin, redirects)
            case "pipeline":
                stages = [each for each in children if each.type != "comment"]
                for stage in stages:
                    # The parser also takes `a && b > f | c` for a list in a pipeline.
                    shell = self if stage.type == "redirected_statement" and stage.children[0].type == "list" else None
                    stdin = (shell or self.child()).walk(stage, stdin, redirects if stage == stages[-1] else ())
                return stdin or ""
            case "negated_command":
                return self.walk(children[0], stdin, redirects)
            case "command":
                own = [each for each in children if each.type.endswith("_redirect")]
                return self._redirected(node, stdin, [*own, *redirects])
            case _ if redirects:
                return self._redirected(node, stdin, redirects)
            case "file_redirect":  # As in `$(< file)`.
                return self._redirected(None, stdin, [node]) + UNKNOWN
            case "subshell":
                return self.child().statements(children, stdin)
            case "variable_assignment":
                self._assignment(node)
            case "unset_command":
                self.variables.update({words.source(each): "" for each in children})
            case "function_definition":
                if (body := node.child_by_field_name("body")) is not None:
                    self.child().statements(children[2:])
                    self.functions[words.source(children[0])] = body
            case "for_statement" | "while_statement" | "c_style_for_statement":
                return self._loop(node, stdin)
            case "if_statement" | "case_statement" | "elif_clause" | "else_clause" | "case_item":
                return self._branches(children, stdin)
            case kind if kind in _WORDS:
                words.expand(self, node)
            case _:
                return self.statements(children, stdin)
        return ""

    def _list(self, node: "Node", stdin: str | None, redirects: Sequence["Node"]) -> str:
        later = []
        while node.type == "list":  # A long list is a deep tree.
            later.append((node.children[1].type, node.named_children[-1]))
            node = node.named_children[0]
        outer, output = self.conditional, [self.walk(node, stdin)]
        for operator, each in reversed(later):
            own = redirects if each == later[0][1] else ()
            self.conditional = True
            if operator == "&&":
                output.append(self.walk(each, stdin, own))
            elif re.match(r"(?:exit|return|continue)\b", words.source(each)):
                self.walk(each, stdin, own)
                self.left = ()
            else:
                self.folders = few(self.folders + self.left)
                branch = self.child()
                output.append(branch.walk(each, stdin, own))
                self._merge(branch)
        self.conditional = outer
        return "".join(output)

    def _branches(self, nodes: Sequence["Node"], stdin: str | None) -> str:
        clauses = [each for each in nodes if each.type in ("elif_clause", "else_clause", "case_item")]
        branches = [[each for each in nodes if each not in clauses], *(each.named_children for each in clauses)]
        shells = [self.child() for _ in branches]
        output = [shell.statements(branch, stdin) for shell, branch in zip(shells, branches, strict=True)]
        for shell in shells:
            self._merge(shell)
        return "".join(output)

    def _merge(self, branch: Shell) -> None:
        """Takes in a branch that may or may not have run."""
        self.findings.spend(len(branch.variables) // 20)
        self.folders = few(self.folders + branch.folders)
        self.functions.update(branch.functions)
        for name, value in branch.variables.items():
            self.variables[name] = value if self.variables.get(name) == value else UNKNOWN

    def _loop(self, node: "Node", stdin: str | None) -> str:
        name, values, parts = "", [UNKNOWN], node.named_children
        if node.type == "for_statement":
            name, parts = words.source(parts[0]), parts[-1:]
            given = [words.expand(self, each) for each in node.children_by_field_name("value")]
            values = [value for raw in given or [self.variable("@")] for value in words.fields(self, raw)]
        elif reads := re.fullmatch(r"(?:IFS=\S* )?read(?: -r| -d \S+)* (\w+)", words.source(parts[0])):
            name, parts, values = reads[1], parts[1:], builtins.lines(stdin)
        body, output = self.child(), []
        for value in dict.fromkeys(values or [UNKNOWN]):
            body.variables[name] = value
            output.append(body.statements(parts, stdin))
        if body.folders != self.folders:  # The next round starts somewhere else.
            body.statements(parts, stdin)
        self._merge(body)
        return "".join(output)

    def _assignment(self, node: "Node") -> None:
        name, value = words.source(node.children[0]), node.child_by_field_name("value")
        text = words.expand(self, value, in_quotes=True) if value else ""
        if node.children[0].type == "subscript" or node.children[1].type == "+=":
            self.walk(node.children[0])
            name, text = name.partition("[")[0], UNKNOWN
        self.assign(name, text)

    def _redirected(self, node: "Node | None", stdin: str | None, redirects: Sequence["Node"]) -> str:
        arguments: list[Node] = []
        targets: list[tuple[str, str, bool]] = []
        for redirect in redirects:
            parts = [each for each in redirect.named_children if each.type != "file_descriptor"]
            if redirect.type == "heredoc_redirect":
                raise Unreadable("a here-document in it is not understood")
            if parts:
                first, *rest = _adjacent(parts)
                word = words.plain("".join(words.expand(self, each, in_quotes=True) for each in first))
                arguments += [each for group in rest for each in group]
                operator = next((each.type for each in redirect.children if not each.is_named), "")
                if operator == "<<<":
                    stdin = word + "\n"
                elif word[:1] == DOCUMENT:
                    stdin = words.document(self, word[1:])
                elif operator == "<":
                    stdin = "" if word == "/dev/null" else self.text_of(word)
                elif ">" in operator and not (operator == ">&" and re.fullmatch(r"\d+-?|-", word)):
                    targets.append((operator, word, words.source(redirect)[0] in ">&1"))
        before = replace(self) if targets else self  # The command may be a `cd`.
        if node is None:
            output = ""
        else:
            output = self._command(node, arguments, stdin) if node.type == "command" else self.walk(node, stdin)
        for operator, word, is_output in targets:
            empties = is_output and not output.strip()
            before.change("adds" if ">>" in operator else "edits" if empties else "overwrites", word, operator)
            if is_output and output != UNKNOWN:
                earlier = self.findings.written.get(before.path(word), "") if ">>" in operator else ""
                self.findings.written[before.path(word)] = (earlier + output)[:MAX_CHARACTERS]
        if any(is_output and not word.startswith("/dev/std") for _, word, is_output in targets):
            output = ""
        return output

    def _command(self, node: "Node", more: list["Node"], stdin: str | None) -> str:
        parts = [each for each in node.named_children if not each.type.endswith("_redirect") and each.type != "comment"]
        settings = [each for each in parts if each.type == "variable_assignment"]
        lines: list[list[str]] = [[]]
        for group in _adjacent([*parts[len(settings) :], *more]):
            if _starts_a_line(group[0]):
                lines.append([])
            lines[-1] += words.fields(self, "".join(words.expand(self, each) for each in group))
        shell = self.child() if settings else self
        for setting in settings:
            shell._assignment(setting)
        return "".join(shell.execute(line, stdin) for line in lines if line)


def _gap(before: "Node", after: "Node") -> bytes:
    if (size := after.start_byte - before.end_byte) < 2 or (parent := after.parent) is None:
        return b" " * size
    start = before.end_byte - parent.start_byte
    return (parent.text or b"")[start : start + size] if start >= 0 else b" "


def _adjacent(nodes: Sequence["Node"]) -> list[list["Node"]]:
    """The nodes of each word. The parser cuts some words up."""
    groups: list[list[Node]] = []
    for node in nodes:
        if groups and _gap(groups[-1][-1], node) == b"" and not _starts_a_line(node):
            groups[-1].append(node)
        else:
            groups.append([node])
    return groups


def _starts_a_line(node: "Node") -> bool:
    """The parser can miss the end of a command, and take the next line for more arguments."""
    if (node.text or b"")[:1] == b"\n":
        return True
    before = node.prev_sibling
    if before is None or before.end_point[0] == node.start_point[0]:
        return False
    return node.start_byte - before.end_byte == 1 or b"\n" in _gap(before, node).replace(b"\\\n", b"")
