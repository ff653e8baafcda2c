"""SQL that is handed to a database's client."""

import re

from cutonce.shell.findings import UNKNOWN
from cutonce.shell.state import Shell
from cutonce.sql import rating as sql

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
_TEXT = re.compile(r"'(?:[^'\\]|\\[^'])*+'|--[ \t][^\n]*")
_LOSES = re.compile(
    rf"""\b(?:DROP|TRUNCATE|REVOKE|MERGE|CALL|EXEC(?:UTE)?|FLUSH(?!\s+PRIVILEGES)|FLUSHALL|FLUSHDB|DEL|KILL|SHUTDOWN|PURGE|RESET|RESTORE
            |OVERWRITE|DETACH|REMOVE|PROGRAM|OUTFILE|REPLACE(?!\s*\(|\s+(?:VIEW|FUNCTION))|DO(?!\s+NOTHING)
            |ALTER(?!\s+TABLE\s+\S+\s+ADD\b))\b
      | (?<!\bON\s)(?<!\bFOR\s)\b(?:DELETE|UPDATE)\b
      | (?:terminate|drop|delete|purge|unlink|truncate|setval|reset|exec)\w{{0,40}}\s*\( | (?:^|;)\s*{UNKNOWN}""",
    re.IGNORECASE | re.VERBOSE,
)


def is_statement(text: str) -> bool:
    """Whether text that could be anything is SQL that changes what exists."""
    return bool(_STATEMENT.match(text))


def rate(shell: Shell, text: str, title: str, shape: str) -> None:
    for name, rest in _CLIENT_COMMAND.findall(text):
        shell.findings.spend()
        if name in ("\\!", ".shell", ".system"):
            shell.child().run(rest)
        elif _RUNS_A_FILE.fullmatch(name):
            shell.findings.add_unreadable(f"{title} runs statements from elsewhere")
        elif name and not _SHOWS.fullmatch(name):
            shell.findings.add("reversible", f"{title} runs one of its own commands.")
    # A line such as `\c app DROP TABLE t` keeps its words, so that they are seen below.
    statements = _CLIENT_COMMAND.sub(lambda found: found[2] if found[2] and is_statement(found[2]) else ";", text)
    if not statements.strip("; \n\t"):
        return
    # `sql.risk` trusts only what it knows. Here `BEGIN`, `CREATE DATABASE` and the like need not be held.
    if len(statements) > sql.MAX_CHARACTERS or _LOSES.search(_TEXT.sub("''", statements)):
        risk = "destructive"
        if not is_statement(statements):
            shell.findings.spend(2000)
            risk = sql.risk(statements)
    else:
        shell.findings.spend(500)
        risk = "read" if sql.risk(statements.replace(UNKNOWN, "x")) == "read" else "reversible"
    if risk == "destructive":
        shell.findings.add("destructive", f"{title} runs SQL that can change or drop what a database holds.", shape)
    elif risk == "reversible":
        shell.findings.add("reversible", f"{title} runs SQL that drops and overwrites nothing.")
