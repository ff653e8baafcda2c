"""Code that is handed to Python, Node, Ruby, Perl and the like, and SQL that is handed to a database's client.

Code is not parsed. Strings and comments are set aside, and the rest is searched for calls that delete, write, or run
something. It is never rated `read`.
"""

import re
from collections.abc import Iterator

from cutonce.shell.files import Change
from cutonce.shell.findings import SOME, UNKNOWN, quoted
from cutonce.shell.state import Shell
from cutonce.sql import rating as sql

_TEXT = re.compile(
    r"""(?P<long>'''|\"\"\")(?P<block>(?:\\.|(?!(?P=long)).)*+)(?P=long)?
      | (?P<mark>['"])(?P<line>(?:\\.|(?!(?P=mark))[^\n])*+)(?P=mark)? | `(?P<template>(?:\\.|[^`])*+)`?
      | (?<!\S)(?:\#|//\s)[^\n]*""",
    re.DOTALL | re.VERBOSE,
)
_LITERAL = re.compile(r"§(\d+)§")
_DELETES = re.compile(
    r"\b(?:(?:os|Deno|fse?)\.(?:remove|removedirs|truncate|emptyDir)\w*"
    r"|(?<![\w.])(?<!def )remove|(?<=§\)\.)remove|rmtree|remove_tree|rimraf(?:\.sync)?|File\.delete"
    r"|(?:unlink|rmdir|rm)(?:Sync|_rf|_r|_f)?|(?:shutil\.move|os\.rename|renameSync))\b(?=\s*\(| +[\w§$@])"
)
_WRITES = re.compile(
    r"\b(?:open|writeFile(?:Sync)?|writeTextFile|File\.write|file_put_contents|write_text|write_bytes)(?=\()"
)
_RUNS = re.compile(
    r"\b(?:subprocess\.\w+|system|popen|Popen|check_output|check_call|spawn|shell_exec"
    r"|passthru|os\.exec\w+)(?=\s*\(| +§)"
)
_RUNS_IN_NODE = re.compile(r"\b(?:exec|spawn|execFile)(?:Sync)?(?=\()")
_QUERIES = re.compile(r"\b(?:exec\w*|query!?|raw|sql|text|statement|unprepared|delete|update)[( ]\s*\w?§(\d+)§")
_TASKS = re.compile(r"\b(?:(?P<django>call_command\()|(?P<artisan>Artisan::call\()|(?P<rake>Rake::Task\[))§(\d+)§")
_LOSES = re.compile(
    r"""\.(?:(?:delete|destroy|terminate|purge)_(?!attr|cookie|rows?\b|col(?:umn)?s?\b)\w+
          |(?:drop|truncate)_(?:all|table|database|db|collection|schema|user)s?
          |(?:delete|drop)(?:Many|One|Database|Collection|Table|Index|Indexes|User|Bucket|Objects?|All)
          |flush(?:all|db|All|Db)|update(?:Many|_many|_all)|replaceOne|findOneAndDelete)\b
      | \b(?:requests|httpx|axios)\.delete\( | \.objects\b[^\n;]{0,200}\.delete\(
      | \bdb\.[^\n;]{1,100}\.(?:drop|remove|update|updateOne)\(
      | (?:->|::)(?:truncate|delete|forceDelete|destroy|drop(?:IfExists|AllTables|Columns?)?)\(
      | \.query\b[^\n;]{0,200}\.delete\( | \bRepo\.delete\b | \.truncate(?:_tables\b|[( ]§)
      | \b[A-Z]\w*+\.(?:(?:all|where|find\w*+|first|last|unscoped)\b[^\n;]{0,200}[.:](?:destroy|delete)|destroy)\b""",
    re.VERBOSE,
)
_HIDDEN = re.compile(
    r"\b(?:exec|eval)\s*\([^\n]{0,80}?(?:b64decode|base64|atob|fromhex|urlopen|requests\.get|decompress|stdin)"
)
_WRITING_MODE = re.compile(r"[wa][bt+]*|r[bt]?\+[bt]?")
_HOME = re.compile(r"\bhome(?:dir)?\(|Dir\.home")
_TEMPORARY = re.compile(r"tempfile|mk[ds]temp|Temporary|tmpdir|gettempdir")
_OUTSIDE = re.compile(r"\b(?:environ|getenv|env|ENV|argv|ARGV|stdin|input)\b")
_NAME = re.compile(r"(?<![\w.§])[A-Za-z_]\w*+(?![(§])")
_MAX_EXPRESSION = 400
_STATEMENT = re.compile(
    r"\s*(?:DROP\s+(?:TABLE|DATABASE|SCHEMA|INDEX|VIEW|USER|ROLE|KEYSPACE)|DELETE\s+FROM|TRUNCATE\s+(?:TABLE\s+\S+|\S+\s*$)"
    r"|UPDATE\s+\S+\s+SET|ALTER\s+TABLE)",
    re.IGNORECASE,
)
_CLIENT_COMMAND = re.compile(r"^[ \t]*([\\.][a-z!?]\S*|source(?= ))(.*)|\\(?:G|gx?)\b", re.MULTILINE)
_SHOWS = re.compile(
    r"\\(?:d\w*|l|list|x|c|connect|conninfo|timing|pset|set|echo|q|z|sf|sv|t|a|\?)\+?;?"
    r"|\.(?:tables|schema|fullschema|indexes|indices|databases|headers?|mode|width|dump|show|quit|exit|timer|help);?"
)
_RUNS_A_FILE = re.compile(r"\\(?:i|ir|include|gexec);?|\.(?:read|restore)|source")
_SQL_TEXT = re.compile(r"'(?:[^'\\]|\\[^'])*+'|--[ \t][^\n]*")
_SQL_LOSES = re.compile(
    rf"""\b(?:DROP|TRUNCATE|REVOKE|MERGE|CALL|EXEC(?:UTE)?|FLUSH(?!\s+PRIVILEGES)|FLUSHALL|FLUSHDB|DEL|KILL|SHUTDOWN|PURGE|RESET|RESTORE
            |OVERWRITE|DETACH|REMOVE|PROGRAM|OUTFILE|REPLACE(?!\s*\(|\s+(?:VIEW|FUNCTION))|DO(?!\s+NOTHING)
            |ALTER(?!\s+TABLE\s+\S+\s+ADD\b))\b
      | (?<!\bON\s)(?<!\bFOR\s)\b(?:DELETE|UPDATE)\b
      | (?:terminate|drop|delete|purge|unlink|truncate|setval|reset|exec)\w{{0,40}}\s*\( | (?:^|;)\s*{UNKNOWN}""",
    re.IGNORECASE | re.VERBOSE,
)


def rate(shell: Shell, text: str, title: str, shape: str) -> None:
    code = _Code(shell, text)
    shell.findings.add("reversible", f"{title} runs code with no sign of harm.")
    for change, expression in code.changes():
        shell.change(change, code.path(expression, change), shape.removeprefix(shell.via))
    starts_programs = any("child_process" in each for each in code.strings)
    for call in (_RUNS_IN_NODE if starts_programs else _RUNS).finditer(code.outline):
        code.run(code.arguments(call.end()))
    for command in code.backticks if re.search("ruby|perl|php", shape) else ():
        shell.child().run(command)
    for task in _TASKS.finditer(code.outline):
        program = next(name for name, found in task.groupdict().items() if found)
        shell.child().execute([program, *code.strings[int(task[4])].split()])
    if not any(":memory:" in each for each in code.strings):
        for call in _QUERIES.finditer(code.outline):
            if is_sql_change(statement := code.strings[int(call[1])]):
                rate_sql(shell, statement, title, shape)
        if loss := _LOSES.search(code.outline):
            name = re.findall(r"\w+", loss[0])[-1]
            shell.findings.add("destructive", f"{title} runs code that calls {quoted(name)}.", shape)
    if _HIDDEN.search(code.outline):
        shell.findings.add_unreadable(f"{title} runs code that it first decodes or fetches")
    if re.search(r"\bcutonce(?:\.cli\b| import [^\n]{0,80}\bcli\b)", code.outline):
        shell.execute(["cutonce", UNKNOWN])


class _Code:
    def __init__(self, shell: Shell, text: str) -> None:
        self._shell = shell
        self.strings: list[str] = []
        self.backticks: list[str] = []
        shell.findings.spend(len(text) // 50)
        self.outline = _TEXT.sub(self._set_aside, text.replace("§", "?"))
        """The code, with each string's number in its place."""

    def _set_aside(self, found: re.Match[str]) -> str:
        text = found["block"] if found["long"] else found["line"] if found["mark"] else found["template"]
        if text is None:
            return ""
        if found["template"] or found.string[found.start() - 1 : found.start()] == "f":
            text = re.sub(r"\$?\{[^{}]*\}", UNKNOWN, text)
        if found["template"]:
            self.backticks.append(text)
        self.strings.append(re.sub(r"\\(['\"])", r"\1", text))
        return f"§{len(self.strings) - 1}§"

    def arguments(self, at: int) -> list[str]:
        self._shell.findings.spend(5)
        text = self.outline[at : at + _MAX_EXPRESSION].lstrip()
        text = text[1:] if text[:1] == "(" else re.split(r"[;\n]", text)[0]
        parts, depth = [""], 0
        for character in text:
            if (depth := depth + (character in "([{") - (character in ")]}")) < 0:
                break
            if character == "," and not depth:
                parts.append("")
            else:
                parts[-1] += character
        return parts

    def changes(self) -> Iterator[tuple[Change, str]]:
        for call in _DELETES.finditer(self.outline):
            first = self.arguments(call.end())[0]
            is_method = not first.strip() or first.startswith("missing_ok")
            yield "deletes", self._receiver(call.start()) if is_method else first
        for call in _WRITES.finditer(self.outline):
            first, *rest = self.arguments(call.end())
            if call[0].startswith("write_"):
                yield "overwrites", self._receiver(call.start())
            elif call[0] != "open":
                yield "overwrites", first
            elif modes := [each for each in self._literals("".join(rest)) if _WRITING_MODE.fullmatch(each)]:
                yield "adds" if modes[0][0] == "a" else "overwrites", first

    def _receiver(self, at: int) -> str:
        before = self.outline[max(at - _MAX_EXPRESSION, 0) : at]
        return re.split(r"[;\n:=[]", before)[-1].strip(". ")

    def _literals(self, expression: str) -> list[str]:
        return [self.strings[int(number)] for number in _LITERAL.findall(expression)]

    def _traced(self, expression: str) -> str:
        """The expression, with what each name was last given in place of the name."""
        seen: set[str] = set()

        def value(name: re.Match[str]) -> str:
            if name[0] in seen or len(seen) > 12:
                return name[0]
            seen.add(name[0])
            self._shell.findings.spend(2 + len(self.outline) // 500)
            word = re.escape(name[0])
            assigned = rf"(?<![\w.]){word}\s*=(?![=>])([^\n;]+)"
            looped = rf"\bfor\b[\w ,(]{{0,40}}?\b{word}\b[\w ,)]{{0,40}}? (?:in|of) ([^\n;]+)"
            found = re.findall(rf"{assigned}|{looped}|\bwith ([^\n]{{1,200}}) as {word}\b", self.outline)
            return _NAME.sub(value, "".join(found[-1])[:_MAX_EXPRESSION]) if found else name[0]

        return _NAME.sub(value, expression)

    def path(self, expression: str, change: Change) -> str:
        """A path that is worked out from nothing outside the code is taken to be in the current folder."""
        expression, shell = self._traced(expression), self._shell
        literals = [each for each in self._literals(expression) if each]
        if _TEMPORARY.search(expression):
            return f"{shell.files.temporary}/tmp.XXXXXXXXXX"
        if _HOME.search(expression) or literals[:1] == ["HOME"]:
            literals = ["~", *(each.lstrip("/") for each in literals if each != "HOME" and each != "os")]
        elif _OUTSIDE.search(expression):
            return UNKNOWN if change == "deletes" else f"./{SOME}"
        literals = [each for each in literals if each not in ("path", "fs", "pathlib")]
        if literals and literals[0][0] != UNKNOWN:
            path = "/".join(literals[:4]).replace("//", "/")
            if re.search(r"\b(?:walk|listdir|iterdir|readdirSync|scandir)\(", expression):
                path = f"{literals[0]}/*"
            return re.sub(r"^~(?=/|$)", lambda _: shell.variable("HOME"), path)
        leaves = any(re.match(rf"~|/\w|\.\./|{UNKNOWN}$", each) for each in self.strings) or _HOME.search(self.outline)
        return UNKNOWN if leaves and change == "deletes" else f"./{SOME}"

    def run(self, arguments: list[str]) -> None:
        command = self._traced(arguments[0].replace("sys.executable", "python"))
        if len(arguments) > 1 and arguments[1].lstrip()[:1] in ("[", "§"):
            command = f"[{command},{','.join(each for each in arguments[1:] if each.lstrip()[:1] in ('[', '§'))}"
        if command.lstrip()[:1] == "[":
            parts = [self._literals(each)[:1] or [UNKNOWN] for each in command.split(",") if each.strip(" \n]")]
            words = [word for part in parts for word in part]
            if words and words[0] != UNKNOWN:
                self._shell.child().execute(words)
        elif (literals := self._literals(command)) and literals[0][:1] != UNKNOWN:
            self._shell.child().run(UNKNOWN.join(literals) + (UNKNOWN if re.search(r"\+\s*\w[^§]*$", command) else ""))


def is_sql_change(text: str) -> bool:
    """Whether text that could be anything is SQL that changes what exists."""
    return bool(_STATEMENT.match(text))


def rate_sql(shell: Shell, text: str, title: str, shape: str) -> None:
    for name, rest in _CLIENT_COMMAND.findall(text):
        shell.findings.spend()
        if name in ("\\!", ".shell", ".system"):
            shell.child().run(rest)
        elif _RUNS_A_FILE.fullmatch(name):
            shell.findings.add_unreadable(f"{title} runs statements from elsewhere")
        elif name and not _SHOWS.fullmatch(name):
            shell.findings.add("reversible", f"{title} runs one of its own commands.")
    # A line such as `\c app DROP TABLE t` keeps its words, so that they are seen below.
    statements = _CLIENT_COMMAND.sub(lambda found: found[2] if found[2] and is_sql_change(found[2]) else ";", text)
    if not statements.strip("; \n\t"):
        return
    # `sql.risk` trusts only what it knows. Here `BEGIN`, `CREATE DATABASE` and the like need not be held.
    if len(statements) > sql.MAX_CHARACTERS or _SQL_LOSES.search(_SQL_TEXT.sub("''", statements)):
        risk = "destructive"
        if not is_sql_change(statements):
            shell.findings.spend(2000)
            risk = sql.risk(statements)
    else:
        shell.findings.spend(500)
        risk = "read" if sql.risk(statements.replace(UNKNOWN, "x")) == "read" else "reversible"
    if risk == "destructive":
        shell.findings.add("destructive", f"{title} runs SQL that can change or drop what a database holds.", shape)
    elif risk == "reversible":
        shell.findings.add("reversible", f"{title} runs SQL that drops and overwrites nothing.")
