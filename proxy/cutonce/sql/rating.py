"""What a text of SQL would do, told without knowing which database will run it."""

import functools
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

READ, REVERSIBLE, DESTRUCTIVE = _RISKS = ("read", "reversible", "destructive")

# Parsing holds up every other call, so its work is bounded. What lies past a bound is destructive.
MAX_CHARACTERS = 100_000
MAX_TOKENS = 5_000
MAX_NESTING = 20
_MAX_STEPS = 20_000  # The parser backtracks, which for some short texts would take years.

_NAME = r"""(\w+|'[^']*'|"[^"]*"|`[^`]*`|\[[^]]*\])"""
_DIALECTS = ("sqlite", "postgres", "mysql", "tsql")

# Only what every dialect cuts up in the same way. They disagree on where a string ends after `\'`, on `'''`, `q'` and
# `$$`, on whether `#`, `//` and `--x` start a comment, on whether CR ends one, and on `/*` and `/*!` inside one.
# To some, `[`, a backtick and `:name(` open a name, so these must end at the same place either way.
# PostgreSQL's `#>` is a comment to MySQL, so its line must end between two tokens, and the next must not open a call.
_TOKEN = re.compile(
    r"""(?P<space>   [ \t\r\n]+ )
      | (?P<comment> --(?:[ \t][^\r\n]* | [-\w ]*)(?=\r?\n|\Z) | /\*(?![!+]|M!)(?:[^*/]|\*(?!/)|/(?!\*))*+\*/ )
      | (?P<quoted>  (?!''')'(?:[^'\\]|''|\\[^'])*+' | (?!''')'[^']*+'(?=[^']*+\Z)
                   | (?!"{3})"(?:[^"\\]|""|\\[^"])*+" | `(?:[\w .]|-(?!-))*+` )
      | (?P<dollar>  (?<![\w$])(?P<tag>\$(?:[^\W\d]\w*+)?\$)(?P<text>(?s:.*?))(?P=tag) )
      | (?P<word>    (?![nN]?[qQ]')\w++ )
      | (?P<mark>    \[(?=(?:[\w .,:+*]|-(?!-)|'[^]'\\]*+')*+\](?!\]))
                   | \#>(?=(?:[^'"`[/\r\n-]|->|'[^'\\\r\n]*+'|"\w+")*+(?:\s*\Z|\r?\n\s*[\w,);]))
                   | [:@$](?!=|\w*+(?:\$|\((?![\w, ]*+\))))
                   | -(?!-) | /(?![/*]) | [](),;.+*%=<>!|&^~?] )""",
    re.VERBOSE,
)
_EXPLAIN = re.compile(
    r"""\A\s*EXPLAIN\b(
        \s*\(\s*(ANALY[SZ]E|BUFFERS|COSTS|FORMAT|GENERIC_PLAN|MEMORY|SERIALIZE|SETTINGS|SUMMARY|TIMING|VERBOSE|WAL)\b
        [\w\s,']*\)
      | (\s+(QUERY\s+PLAN|ANALY[SZ]E|VERBOSE|EXTENDED|FORMAT\s*=\s*\w+)\b)*
    )""",
    re.IGNORECASE | re.VERBOSE,
)

_VERBS = frozenset(
    """alter backup checkpoint commit create dbcc delete deny drop exec execute grant insert kill merge reconfigure
    restore revert revoke rollback setuser shutdown truncate update use""".split()
)
"""SQL Server needs no semicolon, so `SELECT 1 DELETE FROM t` is two statements there. sqlglot sees an alias."""

PURE_FUNCTIONS = yaml.load(Path(__file__).with_name("pure_functions.yaml").read_bytes(), yaml.CSafeLoader)
_PURE = frozenset(" ".join(PURE_FUNCTIONS.values()).split())

# SQLite's pragmas that only report: the first kind with any argument, and the second with none.
_PRAGMAS_OF_A_TABLE = "table_(x?info|list)|index_(x?info|list)|foreign_key_(list|check)|(integrity|quick)_check"
_PRAGMAS_OF_A_SETTING = """(database|collation|function|module|pragma)_list|compile_options|(schema|user|data)_version
    |(page|freelist|max_page)_count|(page|cache|mmap)_size|(journal|locking)_mode|(journal_size|\\w+_heap)_limit
    |(defer_)?foreign_keys|application_id|auto_vacuum|automatic_index|busy_timeout|cache_spill|cell_size_check|encoding
    |(checkpoint_)?fullfsync|ignore_check_constraints|legacy_alter_table|query_only|read_uncommitted|recursive_triggers
    |reverse_unordered_selects|secure_delete|synchronous|temp_store|threads|trusted_schema|wal_autocheckpoint"""
_NO_VERB = rf"(?!(?:into|{'|'.join(sorted(_VERBS))})\b)"
_REPORT = re.compile(
    rf"""PRAGMA\s+(\w+\.)?({_PRAGMAS_OF_A_TABLE})(\s*\(\s*{_NAME}\s*\) | \s*=\s*{_NAME})?
       | PRAGMA\s+(\w+\.)?({_PRAGMAS_OF_A_SETTING}) | SHOW(\s+{_NO_VERB}[\w.]+)+ | TABLE\s+[\w."]+""",
    re.IGNORECASE | re.VERBOSE,
)
_TRANSACTION = re.compile(
    r"""(?P<opens>BEGIN|START\s+TRANSACTION)([\s,]+(WORK|TRANSACTION|(NOT\s+)?DEFERRABLE|DEFERRED|READ\s+ONLY
            |ISOLATION\s+LEVEL\s+(SERIALIZABLE|REPEATABLE\s+READ|READ\s+(UN)?COMMITTED)))*
      | (COMMIT|END|ROLLBACK)(\s+(WORK|TRANSACTION))? | SET\s+TRANSACTION\s+READ\s+ONLY
      | SET\s+LOCAL\s+(statement|lock)_timeout\s*(=|TO)\s*(\d+|'[\w ]+')""",
    re.IGNORECASE | re.VERBOSE,
)
# Only PostgreSQL takes `$$…$$` for text. Elsewhere it must be harmless as code, or leave a quote open and so fail.
_HARMLESS_AS_CODE = re.compile(rf"""(?:{_NO_VERB}\w++|[\s,.%!?=+<>{{}}]|:\s|-(?!-)|"[\w ]*+")*+""", re.IGNORECASE)
_RECORD_FUNCTION = re.compile(r"pragma_|jsonb?_(each|tree)|pg_(get_keywords|stat_get_activity|partition_tree)|aclexpl")

_EFFECTS = frozenset("command delete drop into lock merge nextvaluefor truncatetable update".split())
_FIELDS = _PURE | {"key", "value", "*"}
_ROW_CHANGES = ("insert", "update", "delete")
_INDEX_COMMAND = re.compile(
    r"delete|rebuild|secure-delete|(auto|crisis|user)merge|pgsz|rank|hashsize|insttoken", re.IGNORECASE
)
"""Those that drop entries from a full-text index, or overwrite one of its settings."""
_QUERIES = frozenset("describe except intersect select show subquery union values".split())


@functools.lru_cache(maxsize=16)  # Several rules ask about the same query.
def risk(query: str, dialect: str = "") -> str:
    """`read`, `reversible` if it only adds rows, tables, views, indexes or columns, or else `destructive`.

    `dialect` may be left out. With `'postgresql'`, text between `$$` marks can hold anything.
    """
    if not (parts := statements(query, dialect)):
        return DESTRUCTIVE
    # A COMMIT with no BEGIN of its own would end another's transaction, such as a server's read-only one.
    if wrapped := (first := _TRANSACTION.fullmatch(parts[0])) and first["opens"]:
        parts = [part for part in parts if not _TRANSACTION.fullmatch(part)]
    # EXPLAIN ANALYZE runs its statement, so an explanation is rated as what it explains.
    trees = _parsed(code := ";".join("SELECT 1" if _REPORT.fullmatch(sql) else _EXPLAIN.sub("", sql) for sql in parts))
    worst = max((each for tree in trees for each in _risks(tree)), key=_RISKS.index, default=DESTRUCTIVE)
    return DESTRUCTIVE if (wrapped and worst != READ) or _may_call_by_field(trees, code) else worst


def statements(query: str, dialect: str = "") -> list[str]:
    """Each statement's text, without comments. Empty if the text is too big, or dialects would read it differently."""
    code = _uncommented(query, dialect)
    return [code[slice(*part.span())].strip() for part in re.finditer(r"[^;\s][^;]*", _outline(code))]


def written_tables(query: str) -> list[str]:
    """The names, in lower case, of the tables whose rows it changes. Empty unless that is all that it does."""
    trees = _parsed(_uncommented(query))
    if not all(statement.key in _ROW_CHANGES for statement in trees):
        return []
    names = {_table_of(node) for statement in trees for node in statement.walk() if node.key in _ROW_CHANGES}
    return [] if "" in names else sorted(names)


def _table_of(change: Any) -> str:
    target = change.this.this if getattr(change.this, "key", None) == "schema" else change.this
    return str(target.name).lower() if getattr(target, "key", None) == "table" else ""


def _uncommented(query: str, dialect: str = "") -> str:
    """The text with a space for each comment, or nothing if it is too big or dialects would read it differently."""
    if len(query) > MAX_CHARACTERS or "\0" in query:
        return ""
    parts, at, tokens, depth = [], 0, 0, 0
    while at < len(query):
        if (token := _TOKEN.match(query, at)) is None:
            return ""
        if token["dollar"] and dialect != "postgresql":
            code, quote, _ = token["text"].partition("'")
            if not _HARMLESS_AS_CODE.fullmatch(code) or (quote and query.count("'", at) > 1):
                return ""
        tokens += token.lastgroup != "space"
        depth += (token[0] == "(") - (token[0] == ")")
        if tokens > MAX_TOKENS or depth > MAX_NESTING:
            return ""
        parts.append(" " if token.lastgroup == "comment" else token[0])
        at = token.end()
    return "".join(parts)


def _outline(code: str) -> str:
    """A text of the same length, in which only the outermost statement's own words are left."""
    parts, depth = [], 0
    for token in _TOKEN.finditer(code):
        depth += token[0] in ("(", "[")
        parts.append("#" * len(token[0]) if depth or token["quoted"] or token["dollar"] else token[0])
        depth -= token[0] in (")", "]")
    return "".join(parts)


def _parsed(code: str) -> list[Any]:
    """The statements, as read by the first dialect that understands them all."""
    steps = iter(range(_MAX_STEPS))
    code = _TOKEN.sub(lambda token: " 'text'" if token["dollar"] else token[0], code) if "$" in code else code
    code = code.replace("#>", " ->")  # As harmless an operator, which no dialect takes for a comment.
    for name in _DIALECTS:
        try:
            trees = _parser(name)(code, steps)
        except Exception:  # On odd input sqlglot raises far more than its own errors.
            continue
        if all(statement.key != "command" for statement in trees):
            return trees
    return []


@functools.cache
def _parser(name: str) -> Callable[[str, Iterator[int]], list[Any]]:
    from sqlglot import Dialect

    logging.getLogger("sqlglot").setLevel(logging.ERROR)  # Its warnings quote the query.
    dialect = Dialect.get_or_raise(name)

    # sqlglot's own `max_nodes` does not bound the time: it raises the very error that starts backtracking.
    class Bounded(dialect.parser_class):  # type: ignore[name-defined,misc]
        steps: Iterator[int]

        def _advance(self, times: int = 1) -> None:
            if next(self.steps, None) is None:
                raise TimeoutError
            super()._advance(times)

    def parse(code: str, steps: Iterator[int]) -> list[Any]:
        parser = Bounded(dialect=dialect)
        parser.steps = steps
        return [each for each in parser.parse(dialect.tokenize(code), code) if each]

    return parse


def _risks(statement: Any) -> Iterator[str]:
    yield READ if statement.key in _QUERIES or statement.key in _ADDS else DESTRUCTIVE
    for node in statement.walk():
        if node.key in _ADDS:
            yield REVERSIBLE if _ADDS[node.key](node) else DESTRUCTIVE
        elif node.key in _EFFECTS or _may_hide_effect(node):
            yield DESTRUCTIVE


def _inserts_only(insert: Any) -> bool:
    conflict = insert.args.get("conflict")
    return (
        str(insert.args.get("alternative") or "abort").lower() in ("abort", "ignore", "rollback")
        and not insert.args.get("overwrite")
        and not _may_command_search_index(insert)
        and not _table_of(insert).startswith("sqlite_")
        and not insert.args.get("where")
        and (conflict is None or conflict.text("action").upper() == "DO NOTHING")
    )


def _may_command_search_index(insert: Any) -> bool:
    """SQLite's full-text tables take commands in a column of their own name: `INSERT INTO t(t) VALUES ('delete-all')`.

    An ordinary table may have such a column too, so a value that is written out and is no command passes.
    """
    columns = [each.name.lower() for each in insert.this.expressions]
    if (table := _table_of(insert)) not in columns:
        return False
    if getattr(insert.expression, "key", None) != "values":
        return True
    rows = (zip(columns, row.expressions, strict=False) for row in insert.expression.expressions)
    values = (value for row in rows for column, value in row if column == table)
    return any(value.key not in ("literal", "null") or _INDEX_COMMAND.match(value.name) for value in values)


_ADDS: dict[str, Callable[[Any], bool]] = {
    "insert": _inserts_only,
    "create": lambda node: node.kind in ("TABLE", "VIEW", "INDEX") and not node.args.get("replace"),
    "alter": lambda node: bool(node.actions) and all(action.key == "columndef" for action in node.actions),
}
"""For each kind of statement that can be harmless, a test of whether this one is."""


def _may_hide_effect(node: Any) -> bool:
    if node.key.startswith("anonymous"):
        schema = node.parent.this if node.parent.key == "dot" else node.parent.args.get("db")
        is_builtin = schema is None or schema.sql().lower() == "pg_catalog"
        return not is_builtin or node.name.lower() not in _PURE
    if node.key == "identifier" and not node.quoted:
        is_alias = node.arg_key == "alias" or node.parent.key == "tablealias"
        return node.name.lower() == "nextval" or (is_alias and node.name.lower() in _VERBS)
    return False


def _may_call_by_field(trees: list[Any], query: str) -> bool:
    """To PostgreSQL, `(x).f` can mean `f(x)`. So can `x.f`, where `x` names the result of a function in FROM."""
    nodes = [node for tree in trees for node in tree.walk()]
    fields = {node.name for node in nodes if node.key == "dot" and not node.expression.key.startswith("anonymous")}
    columns = {(node.table.lower(), node.name.lower()) for node in nodes if node.key == "column" and node.table}
    sources = [node for node in nodes if node.key in ("table", "lateral", "unnest", "subquery")]
    tables = {node.alias_or_name.lower() for node in sources}
    called = set(re.findall(r'\b(\w++)"?\s*+\(', query.lower())) | {table for table, _ in columns} - tables
    for node in sources:
        inner = node.this or node
        if {node.key, inner.key} & {"identifier", "subquery"} or _RECORD_FUNCTION.match(inner.name.lower()):
            continue
        own = " ".join([node.alias, *node.alias_column_names, str(node.args.get("offset")), "ordinality"]).lower()
        # With no alias, the result is named after its function, whose spelling sqlglot does not keep.
        names = {node.alias.lower()} if node.alias else called
        fields |= {name for table, name in columns if table in names} - set(own.split())
    return any(name.lower() not in _FIELDS for name in fields)
