"""What one command does, given its words: by what is known of its program, or else by a guess."""

import os
import re
from collections.abc import Mapping
from typing import Any

from cutonce.shell import builtins, code, guess
from cutonce.shell.arguments import Arguments, parse
from cutonce.shell.files import CHANGES, join
from cutonce.shell.findings import NAME, SOME, UNKNOWN, Push, quoted
from cutonce.shell.programs import Program
from cutonce.shell.state import Shell

_INSTALLED = frozenset({"", "/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"})
_CUTONCE = re.compile(r"(?:^|/)cutonce(?:/(?:cli/)?__\w+__\.py|[-.@=<>[][^/]*)?/?$", re.IGNORECASE)
_CUTONCE_READS = frozenset("pending schema classify usage grants".split())
_CUTONCE_REVEALS = frozenset("show log sessions diff".split())
_CUTONCE_TRIES = frozenset("check explain test suggest replay compare".split())
_DEFAULT_REASONS = {
    "read": "only reads",
    "reversible": "makes changes that lose nothing",
    "destructive": "cannot be undone",
}


def run(shell: Shell, path: str, words: list[str], stdin: str | None) -> str:
    """Rates the command, and gives its output as far as that is known."""
    folder, name = os.path.split(path)
    if path in shell.functions:
        return shell.call(path, words, stdin)
    if UNKNOWN in name or name == NAME:
        shell.findings.add_unreadable("the program to run is not known until it runs")
        return UNKNOWN
    if _CUTONCE.search(path[-200:]):
        return _cutonce(shell, words)
    if folder not in _INSTALLED:
        shell.findings.add("reversible", f"It runs {quoted(path)}, with no sign of harm.")
    program = shell.programs.get(name)
    if (folder or not program) and (text := shell.findings.written.get(shell.path(path))) is not None:
        is_shell = re.match(r"#!.*sh\b", text[:100]) or (
            text[:2] != "#!" and not re.search(r"\.(?!(?:ba|z)?sh$)", name)
        )
        _interpret(shell, "script" if is_shell else "code", text, words, quoted(path), name)
    if name in builtins.BUILTINS:
        return builtins.BUILTINS[name](shell, words, stdin)
    if program:
        return _known(shell, name, program, words, stdin)
    _guess(shell, name, parse(words, guess.NAMING_OPTIONS), stdin, known=False)
    return UNKNOWN


def _cutonce(shell: Shell, words: list[str]) -> str:
    """This is code and not data, so that no policy opens it up by accident."""
    arguments = parse(words, {"-c", "--config"})
    command = arguments.operands[:2] if arguments.operands[:1] == ["hook"] else arguments.operands[:1]
    name = " ".join(command)
    asks_for_help = words[len(command) :] in (["--help"], ["-h"])
    if not name or asks_for_help or name in _CUTONCE_READS or words == ["diff"]:
        return UNKNOWN
    if name in _CUTONCE_REVEALS:
        reason = f"`cutonce {name}` can show what agents did in other projects."
        shell.findings.add("destructive", reason, f"cutonce {name}")
    elif name in _CUTONCE_TRIES or name == "hook check":
        shell.findings.add("reversible", f"`cutonce {name}` decides nothing, but may start servers or write a report.")
    else:
        shell.findings.runs_cutonce = shell.findings.runs_cutonce or name.replace(UNKNOWN, "…")[:80]
        shell.findings.add("destructive", f"{quoted('cutonce ' + name)} is for a person to run.", f"cutonce {name}")
    return UNKNOWN


def _guess(shell: Shell, name: str, arguments: Arguments, stdin: str | None, known: bool) -> None:
    words, operands = arguments.words, arguments.operands
    shell.findings.folders.update(shell.folders if shell.machine == "local" else ())
    subcommand = guess.subcommand(operands)
    title = quoted(" ".join([name, *subcommand[:2]]))
    if sign := guess.harm("" if known else name, subcommand, arguments.typed):
        word, count = sign
        reason = f"{title} is not known, and {quoted(word)} is a sign of harm."
        shell.findings.add("destructive", reason, _shape(shell, name, subcommand[:count], arguments))
    else:
        shell.findings.add("reversible", f"It runs {title}, with no sign of harm.")
    if known:
        return
    # It may be a wrapper, or a database's client.
    for at, word in enumerate(words[:20]):
        wraps = at and words[at - 1] in ("--", "run", "exec") and shell.programs.get(os.path.basename(word))
        if wraps or os.path.basename(word) in ("cutonce", "rm", "sudo"):
            shell.child().execute(words[at:], stdin)
            break
    takes_sql = re.search("sql|db|query|exec", " ".join([name, *subcommand, *arguments.typed]))
    for word in [*operands, *arguments.values(*arguments.options)] if takes_sql else ():
        if code.is_sql_change(word):
            _interpret(shell, "sql", word, [], title, _shape(shell, name, subcommand[:1], arguments))


def _known(shell: Shell, name: str, program: Program, words: list[str], stdin: str | None) -> str:
    general, output = parse(words, program.options, program.options_end), UNKNOWN
    if words in (["--version"], ["--help"]):
        return output
    for rule in program.rules:
        arguments = general
        if "options" in rule.keys:
            arguments = parse(words, program.options.union(rule.keys["options"].split()), program.options_end)
        if (taken := rule.match(arguments)) is None:
            continue
        command = _Command(shell, name, arguments, taken, stdin)
        output = command.apply(rule.keys) or output
        shell = command.shell
        if rule.risk:
            risk, reason = rule.risk, rule.keys.get("reason", _DEFAULT_REASONS[rule.risk])
            if words[-1:] == ["--help"] and arguments.typed == ["--help"]:
                risk = "read"
            elif risk == "destructive" and guess.is_dry_run(words):
                risk, reason = "reversible", "is a dry run"
            if risk != "read":
                shell.findings.add(risk, f"{command.title} {reason}.", command.shape)
                shell.findings.folders.update(shell.folders if shell.machine == "local" else ())
            if risk == "destructive" and name == "git" and arguments.operands[:1] == ["push"]:
                command.note_push()
            return output
    _guess(shell, name, parse(words, program.options | guess.NAMING_OPTIONS), stdin, known=True)
    return output


class _Command:
    """A command that a rule has matched."""

    def __init__(self, shell: Shell, name: str, arguments: Arguments, taken: int, stdin: str | None) -> None:
        self.shell, self._name, self._arguments, self._taken, self._stdin = shell, name, arguments, taken, stdin
        self._subcommand = guess.subcommand(arguments.operands[:taken])
        self._operands = arguments.operands[taken:]

    @property
    def title(self) -> str:
        return quoted(" ".join([self._name, *self._subcommand]))

    @property
    def shape(self) -> str:
        # A `+` or `:` before a branch does the work of a flag.
        marks = [each[0] for each in self._arguments.operands[: self._taken] if each[0] in "+:"]
        return _shape(self.shell, self._name, [*self._subcommand, *marks], self._arguments)

    def apply(self, keys: Mapping[str, Any]) -> str | None:
        """Does what the rule says of the arguments, and gives the output if it says what that is."""
        output = None
        if "chdir" in keys and (folders := self._select(keys["chdir"])):
            self.shell = self.shell.child()
            for folder in folders:
                self.shell.enter(folder)
        for change in CHANGES:
            for word in self._select(keys[change]) if change in keys else ():
                self.shell.change(change, word, self.shape.removeprefix(self.shell.via), keys.get("hosts", False))
        self.shell.findings.takes_ignored |= keys.get("ignored", False) and self.shell.machine == "local"
        inner = self.shell
        if "where" in keys:
            inner = inner.child()
            inner.machine, inner.folders, inner.via = keys["where"], ("/home/" + SOME,), f"{inner.via}{self._name} "
        if "runs" in keys and (start := self._taken + int(keys["runs"]) - 1) < len(self._arguments.places):
            words = self._arguments.words[self._arguments.places[start] :]
            output = inner.execute(words[1:] if words[0] == "--" else words, self._stdin)
        for language in ("script", "code", "sql"):
            if language in keys and (texts := self._select(keys[language])):
                first = str(keys[language]) == "1"
                text = (" " if language == "script" else ";\n").join(texts)
                stdin = None if texts == [self._stdin] else self._stdin
                output = _interpret(
                    inner, language, text, self._operands[2:] if first else [], self.title, self.shape, stdin
                )
        if "prints" in keys:
            printed = self._select(keys["prints"])
            output = "\n".join(printed) + "\n" if printed or keys["prints"] == "nothing" else UNKNOWN
        return output

    def note_push(self) -> None:
        if self.shell.machine == "local" and len(self.shell.folders) == 1:
            push = Push(
                self.shell.folders[0], tuple(self._arguments.operands[1:]), self._arguments.has("-d", "--delete")
            )
            self.shell.findings.pushes.append(push)

    def _select(self, selectors: str | int) -> list[str]:
        """The words that a rule's key names. docs/coding-agents.md has the grammar."""
        selected = []
        for term in str(selectors).split():
            for choice in term.split("|"):
                if found := self._choose(choice.strip("</")):
                    if choice[0] == "<":
                        found = [self._stdin or "" if each == "-" else self.shell.text_of(each) for each in found]
                    selected += [self._inside(each) for each in found] if choice[-1] == "/" else found
                    break
        return selected

    def _inside(self, word: str) -> str:
        is_file = re.search(r"[^./]\.\w+$|\*", os.path.basename(word)) and not self._is_folder(word)
        return word if is_file else f"{word.rstrip('/')}/{SOME}"

    def _is_folder(self, word: str) -> bool:
        return self.shell.machine == "local" and self.shell.files.is_folder(join(self.shell.folders[0], word))

    def _choose(self, choice: str) -> list[str]:
        operands = self._operands
        if choice[:1] == "-":
            return self._arguments.values(choice)
        if choice.endswith("="):
            return [each.removeprefix(choice) for each in operands if each.startswith(choice)]
        if choice.rstrip(".").isdigit():
            start = int(choice.rstrip(".")) - 1
            return operands[start:] if choice.endswith("..") else operands[start : start + 1]
        folders = self._arguments.values("-t", "--target-directory")
        sources = operands if folders else operands[:-1]
        match choice:
            case "all":
                return operands
            case "matched":
                return self._arguments.operands[: self._taken][-1:]
            case "rest" if operands:
                return self._arguments.words[self._arguments.places[self._taken] :]
            case "last":
                return operands[-1:]
            case "sources":
                return sources
            case "target" if sources:
                last = (folders or operands)[-1]
                is_folder = folders or len(sources) > 1 or last[-1:] in "/.:" or self._is_folder(last)
                if not is_folder or self._arguments.has("--no-target-directory"):
                    return [last]
                names = [os.path.basename(each.rpartition(":")[2]) for each in sources]
                return [f"{last.rstrip('/')}/{name}" for name in names]
            case "installed":
                return [f"/usr/bin/{each}" for each in operands]
            case "name" | "anything":
                return [NAME if choice == "name" else UNKNOWN]
            case "root":
                return [self.shell.files.root if self.shell.path(".").startswith(self.shell.files.root) else UNKNOWN]
            case "stdin":
                return [] if self._stdin is None else [self._stdin]
        return [choice] if choice in (".", "*") else []


def _interpret(
    shell: Shell, language: str, text: str, words: list[str], title: str, shape: str, stdin: str | None = None
) -> str:
    text = shell.files.text(text, shell.machine)
    if text.strip()[:1] == UNKNOWN and (language != "script" or not text.strip(UNKNOWN + " \n")):
        shell.findings.add_unreadable(f"what {title} is given to run is not known until it runs")
    elif language == "script":
        inner = shell.child()
        if words:
            inner.bind(words)
        return inner.run(text, stdin)
    elif language == "code":
        code.rate(shell, text, title, shape)
    else:
        code.rate_sql(shell, text, title, shape)
    return UNKNOWN


def _shape(shell: Shell, name: str, subcommand: list[str], arguments: Arguments) -> str:
    return shell.via + " ".join([name, *subcommand, *sorted(set(arguments.typed))])
