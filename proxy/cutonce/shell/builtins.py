"""The commands that data cannot describe: those that change the shell, make text, or build other commands."""

import os
import re
from collections.abc import Callable

from cutonce.shell.arguments import parse
from cutonce.shell.findings import DEEP, FILE, SOME, UNKNOWN
from cutonce.shell.state import Shell
from cutonce.shell.words import unescaped

Builtin = Callable[[Shell, list[str], str | None], str]

_XARGS_OPTIONS = frozenset("-I -J -L -n -P -s -d -E -a -i= --arg-file --delimiter --max-args --max-procs".split())
_PARALLEL_OPTIONS = _XARGS_OPTIONS | {"-j", "--jobs", "-N", "--colsep", "--joblog", "--timeout"}
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_FIND_NAMES = ("-name", "-iname", "-path", "-ipath", "-wholename")


def _cd(shell: Shell, words: list[str], stdin: str | None) -> str:
    folder = next(iter(parse(words).operands), shell.variable("HOME"))
    shell.enter(shell.variable("OLDPWD") if folder == "-" else folder)
    return ""


def _pushd(shell: Shell, words: list[str], stdin: str | None) -> str:
    shell.variables["DIRSTACK"] = f"{shell.variable('PWD')}\n{shell.variable('DIRSTACK')}"
    return _cd(shell, words or [UNKNOWN], stdin)


def _popd(shell: Shell, words: list[str], stdin: str | None) -> str:
    folder, _, shell.variables["DIRSTACK"] = shell.variable("DIRSTACK").partition("\n")
    shell.enter(folder or UNKNOWN)
    return ""


def _read(shell: Shell, words: list[str], stdin: str | None) -> str:
    shell.variables.update(dict.fromkeys(words, UNKNOWN))
    return ""


def _shift(shell: Shell, words: list[str], stdin: str | None) -> str:
    shell.bind([UNKNOWN])
    return ""


def _set(shell: Shell, words: list[str], stdin: str | None) -> str:
    if "--" in words:
        shell.bind(words[words.index("--") + 1 :])
    return UNKNOWN


def _eval(shell: Shell, words: list[str], stdin: str | None) -> str:
    return shell.run(" ".join(words), stdin)


def _echo(shell: Shell, words: list[str], stdin: str | None) -> str:
    if words and re.fullmatch("-[neE]+", words[0]):
        return unescaped(" ".join(words[1:])) + "\n"
    return " ".join(words) + "\n"


def _printf(shell: Shell, words: list[str], stdin: str | None) -> str:
    if words[:1] in ([], ["-v"]):
        return _read(shell, words[1:2], stdin)
    form, values = re.split(r"%[-\d.]*[a-z]", unescaped(words[0])), words[1:]
    size, output = len(form) - 1, []
    for start in range(0, len(values) or 1, size) if size else [0]:
        shell.findings.spend(1 + len(words[0]) // 100)
        output += [
            text + value for text, value in zip(form, values[start : start + size] + [""] * len(form), strict=False)
        ]
    return "".join(output)


def _tee(shell: Shell, words: list[str], stdin: str | None) -> str:
    arguments = parse(words)
    for word in arguments.operands:
        shell.change("adds" if arguments.has("-a", "--append") else "overwrites", word, "tee")
        if stdin not in (None, UNKNOWN):
            shell.findings.written[shell.path(word)] = stdin
    return stdin or UNKNOWN


def _mktemp(shell: Shell, words: list[str], stdin: str | None) -> str:
    arguments = parse(words, {"-p", "--suffix"})
    here = os.path.dirname("".join(arguments.operands[:1]))
    path = f"{next(iter(arguments.values('-p', '--tmpdir')), here or shell.files.temporary)}/tmp.XXXXXXXXXX"
    shell.findings.paths[shell.path(path)] = None
    shell.findings.add("reversible", "It makes a temporary file.")
    return path + "\n"


def _dirname(shell: Shell, words: list[str], stdin: str | None) -> str:
    return "".join((UNKNOWN if UNKNOWN in each else os.path.dirname(each) or ".") + "\n" for each in words)


def _basename(shell: Shell, words: list[str], stdin: str | None) -> str:
    name = os.path.basename("".join(words[:1]).rstrip("/")).replace(DEEP, "")
    return name.removesuffix("".join(words[1:2])).replace(UNKNOWN, "*") + "\n"


def _each(shell: Shell, command: list[str], mark: str, items: list[str]) -> str:
    """Runs the command once an item, in place of the mark or else at the end."""
    for item in dict.fromkeys(items or [UNKNOWN]):
        shell.findings.spend(sum(word.count(mark) for word in command) * (1 + len(item) // 100) if mark else 0)
        shell.child().execute([word.replace(mark, item) for word in command] if mark else [*command, item])
    return UNKNOWN


def lines(stream: str | None) -> list[str]:
    return [UNKNOWN] if stream is None or FILE in stream else [each for each in stream.split("\n") if each]


def _xargs(shell: Shell, words: list[str], stdin: str | None) -> str:
    arguments = parse(words, _XARGS_OPTIONS, end=1)
    mark = next(iter(arguments.values("-I", "-J", "-i", "--replace")), "{}" if arguments.has("-i", "--replace") else "")
    items = lines(None if arguments.has("-a", "--arg-file") else stdin)
    if not arguments.operands:
        return " ".join(items)
    command = words[arguments.places[0] :]
    if mark:
        return _each(shell, command, mark, items)
    return shell.child().execute([*command, *(" ".join(items).split() or [UNKNOWN])])


def _parallel(shell: Shell, words: list[str], stdin: str | None) -> str:
    cut = words.index(":::") if ":::" in words else len(words)
    command = " ".join(parse(words[:cut], _PARALLEL_OPTIONS, end=1).operands)
    command = re.sub(r"\{[./#\d]+\}", "{}", command if "{" in command else command + " {}")
    return _each(shell, ["sh", "-c", command], "{}", words[cut + 1 :] or lines(stdin))


def _fd(shell: Shell, words: list[str], stdin: str | None) -> str:
    cut = next((at for at, word in enumerate(words) if word in ("-x", "-X", "--exec", "--exec-batch")), len(words))
    folders = parse(words[:cut], {"-e", "-t", "-E", "-d", "--extension", "--type", "--exclude"}).operands[1:]
    sees_ignored = parse(words[:cut]).has("-I", "-u", "--no-ignore", "--unrestricted")
    found = [folder if sees_ignored else f"{folder}/{SOME}" for folder in folders or ["."]]
    if command := [re.sub(r"\{[./]+\}", "{}", word) for word in words[cut + 1 :]]:
        return _each(shell, command, "{}" if "{}" in "".join(command) else "", found)
    return "\n".join(found) + "\n"


def _find(shell: Shell, words: list[str], stdin: str | None) -> str:
    """Follows the tests on names, and takes every other test to pass."""
    while words[:1] in (["-H"], ["-L"], ["-P"], ["-E"]):
        words = words[1:]
    cut = next((at for at, word in enumerate(words) if word[:1] in "-(!"), len(words))
    branches: list[list[str]] = [[]]
    """The names that each side of an `-o` asks for."""
    actions: list[list[str]] = []
    remaining, previous = iter(words[cut:]), ""
    for word in remaining:
        if word in _FIND_NAMES:
            pattern = next(remaining, "*")
            if previous not in ("!", "-not") and not actions:
                branches[-1].append(pattern.rpartition("/")[2] if "/" in pattern or "name" in word else "*")
        elif word in ("-o", "-or"):
            branches[-1:] = [[]] if previous == "-prune" else [branches[-1], []]
        elif word == "-delete":
            actions.append(["find", "{}"])
        elif word in _FIND_RUNS:
            actions.append([])
            while (part := next(remaining, ";")) not in (";", "+"):
                actions[-1].append(part)
        elif word in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            shell.change("overwrites", next(remaining, ""), f"find {word}")
        previous = word
    depth = "" if " -maxdepth 1 " in f" {' '.join(words)} " else DEEP
    found = []
    for folder in words[:cut] or ["."]:
        for names in branches:
            if name := max(names, key=len, default="").replace("*", "", names == ["*"]):
                found.append(f"{folder.rstrip('/')}/{depth}{name}")
            else:
                found.append(f"{folder}/{SOME}" if "-empty" in words else folder)
    for action in actions:
        if action == ["find", "{}"]:
            for path in found:
                shell.change("deletes", path, "find -delete")
        else:
            _each(shell, action, "{}", found)
    return UNKNOWN if actions or "-printf" in words else "\n".join(found) + "\n"


BUILTINS: dict[str, Builtin] = {
    "cd": _cd,
    "pushd": _pushd,
    "popd": _popd,
    "pwd": lambda shell, words, stdin: shell.variable("PWD") + "\n",
    **dict.fromkeys([":", "true"], lambda shell, words, stdin: ""),
    **dict.fromkeys(["read", "mapfile", "readarray", "getopts"], _read),
    "shift": _shift,
    "set": _set,
    "eval": _eval,
    "echo": _echo,
    "printf": _printf,
    "tee": _tee,
    "mktemp": _mktemp,
    "dirname": _dirname,
    "basename": _basename,
    "xargs": _xargs,
    "parallel": _parallel,
    **dict.fromkeys(["fd", "fdfind"], _fd),
    **dict.fromkeys(["find", "gfind"], _find),
}
