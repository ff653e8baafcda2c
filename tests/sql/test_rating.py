"""`sqlRisk` and `sqlCount`."""

import contextlib
import re
import sqlite3
import subprocess
import sys

import asyncpg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cutonce.policy.expressions import compile_expression
from cutonce.sql import rating as sql
from cutonce.sql.statements import counting_query

READS = [
    "SHOW search_path",
    "show time zone;",
    "TABLE public.users",
    "SELECT to_date(a, 'YYYY'), to_timestamp(b), to_timestamp(a, 'YYYY') FROM t",
    "SELECT a #>> '{b,c}', a#>'{b}'->>'c' AS \"d\"\nFROM t WHERE a #> '{b}' IS NULL",
    "SELECT a['b'] FROM t WHERE tags && ARRAY['a', 'b-c'] AND c = ANY(ARRAY['x@y.z'])",
    "SELECT 1",
    "SELECT date('now', '-1 day'), strftime('%Y', 'now', 'localtime')",
    "select * from t where name = 'DROP TABLE t; -- it''s' ;;",
    "/* DELETE */ SELECT a -- ; DROP TABLE t\r\nFROM t --tidy",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5) SELECT * FROM n",
    "(SELECT 1) UNION (SELECT 2); VALUES (1)",
    "SELECT count(*), lower(a), replace(a, 'x', ''), row_number() OVER (ORDER BY a) FROM t GROUP BY 2",
    "SELECT datetime('now', '-1 day'), date(a), time(a), strftime('%Y', a), julianday(a), printf('%d', a) FROM t",
    "SELECT value, a ->> '$.b', json_extract(a, '$.c'), typeof(a), ifnull(a, 0) FROM t, json_each(t.a)",
    'SELECT `a b`, [c d], "delete", "é" AS "drop", größe, backup FROM t',
    "SELECT * FROM t WHERE a LIKE 'x\\_%' ESCAPE '\\'",
    "SELECT a::numeric(10, 2), ARRAY[1, 2], now() FROM t WHERE a = $1 AND b ILIKE :name AND c = ? AND d = ''",
    "SELECT TOP 5 * FROM t",
    "EXPLAIN QUERY PLAN SELECT * FROM t",
    "PRAGMA main.table_info('t');",
    "EXPLAIN (FORMAT JSON) SELECT 1",
    "explain(analyze true, buffers, format 'yaml')select 1",
    "EXPLAIN FORMAT=JSON SELECT 1",
    "EXPLAIN (SELECT 1)",
    "SELECT pg_size_pretty(n), pg_catalog.pg_total_relation_size('t'), current_setting('x') FROM t",
    "SELECT * FROM pg_catalog.pg_get_keywords()",
    "SELECT json_unquote(a), object_name(b) FROM t",
    "SHOW TABLES",
    "DESCRIBE t",
    "SELECT t.a, value FROM t, jsonb_array_elements(t.a)",
    "SHOW ALL TABLES",
    "SHOW CREATE TABLE t",
    "SHOW ALL; SHOW TRANSACTION ISOLATION LEVEL; EXPLAIN SELECT 1",
    "SELECT $$plain text$$, $tag$100%$tag$ FROM t WHERE a = 'x' AND b = $$O'Brien$$",
    'SELECT $${"a": 1}$$::jsonb',
    "BEGIN; SELECT 1",
    "begin transaction isolation level repeatable read, read only; SELECT 1; SHOW a; commit;",
    "START TRANSACTION; SET LOCAL statement_timeout = '5s'; SELECT 1; ROLLBACK",
    "PRAGMA compile_options; PRAGMA freelist_count; pragma main.synchronous",
    'PRAGMA table_info("Refund log"); PRAGMA index_list([a b]); PRAGMA table_info = t',
    "SELECT (jsonb_each(a)).key, (jsonb_each(a)).*, e.value, s.t.a FROM s.t, jsonb_each(t.a) e",
    "SELECT g.i, h.h, u.n, u.x FROM generate_series(1, 2) g(i), abs(1) h, unnest(a) WITH ORDINALITY u(x, n)",
    "SELECT c.name, l.b FROM pragma_table_info('t') c, LATERAL (SELECT 1 AS b) l",
]
ADDITIONS = [
    "INSERT INTO tag(tag, note) VALUES ('urgent', 'delete' || ' soon')",
    "INSERT INTO t VALUES (1, 'DELETE'), (2, 'a ''quote''')",
    "INSERT OR IGNORE INTO t SELECT * FROM u RETURNING id",
    "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING",
    "WITH x AS (INSERT INTO t VALUES (1) RETURNING a) SELECT * FROM x",
    "CREATE TABLE t (a INTEGER PRIMARY KEY AUTOINCREMENT, b TEXT REFERENCES u (id) ON DELETE CASCADE) STRICT",
    "CREATE UNIQUE INDEX i ON t (a); CREATE VIEW v AS SELECT 1",
    "SELECT 1; ALTER TABLE t ADD COLUMN a INT",
]
LOSSES = [
    "INSERT INTO t(t) VALUES ('delete-all')",
    "INSERT INTO t(t) SELECT 'del'||'ete-all'",
    "INSERT INTO t(a, T) VALUES (1, 'x'), (2, lower('REBUILD'))",
    "INSERT INTO t(t, rank) VALUES ('rank', 'bm25(2.0)')",
    "INSERT INTO sqlite_dbpage VALUES (2, zeroblob(4096))",
    "DELETE FROM t WHERE a = 1",
    "UPDATE t SET a = 1",
    "DROP TABLE t",
    "TRUNCATE t",
    "ALTER TABLE t ADD COLUMN a INT, DROP COLUMN b",
    "ALTER TABLE t RENAME TO u",
    "REPLACE INTO t VALUES (1)",
    "INSERT OR REPLACE INTO t VALUES (1)",
    "INSERT OVERWRITE TABLE t SELECT 1",
    "INSERT INTO t VALUES (1) ON CONFLICT (a) DO UPDATE SET a = 2",
    "INSERT INTO t VALUES (1) ON DUPLICATE KEY UPDATE a = 2",
    "CREATE OR REPLACE TABLE t (a INT)",
    "CREATE TRIGGER x AFTER INSERT ON t BEGIN DELETE FROM u; END",
    "SELECT 1; DELETE FROM t",
    "WITH x AS (SELECT 1) DELETE FROM t",
    "WITH x AS (DELETE FROM t RETURNING *) SELECT * FROM x",
    "WITH x AS (UPDATE t SET a = 1 RETURNING *) INSERT INTO u SELECT * FROM x",
    "SELECT * INTO u FROM t",
    "SELECT * FROM t INTO OUTFILE '/tmp/t'",
    "SELECT * FROM t FOR UPDATE",
    "EXPLAIN ANALYZE DELETE FROM t",
    "EXPLAIN (ANALYZE, FORMAT JSON) DELETE FROM t",
    "SELECT pg_size_pretty(pg_terminate_backend(1))",
    "SELECT mine.pg_size_pretty(1)",
    "SELECT mine.pg_catalog.pg_size_pretty(1)",
    "SELECT * FROM mine.pg_get_keywords()",
    "SELECT pg_catalog.set_config('a', 'b', false)",
    "EXPLAIN (ANALYZE) DELETE FROM t",
    "DESCRIBE ANALYZE DELETE FROM t",
    "SELECT setval('s', 1)",
    "SELECT NEXT VALUE FOR s",
    "SELECT s.nextval FROM dual",
    "SELECT a FROM t WHERE b IN (SELECT purge_all())",
    "SELECT own.total(1)",
    "SELECT * FROM own.json_each(1)",
    "SELECT @a := 1",
    "PRAGMA user_version = 3",
    "PRAGMA journal_mode(off)",
    "PRAGMA table_info(t); DROP TABLE t",
    "VACUUM",
    "ATTACH 'x' AS x",
    "CALL f()",
    "COMMIT",
    "GRANT ALL ON t TO u",
    "SELECT (pid).pg_terminate_backend FROM pg_stat_activity",
    'SELECT (a.pid)."pg_cancel_backend" FROM pg_stat_activity a',
    "SELECT (pid).abs.pg_terminate_backend FROM pg_stat_activity",
    "SELECT (pid).pg_terminate_backend.text FROM pg_stat_activity",
    "SELECT pids[1].pg_terminate_backend FROM t",
    "SELECT 1 FROM t WHERE (SELECT 7).purge_customer",
    "SELECT p.pg_terminate_backend FROM unnest(ARRAY[1]) p",
    "SELECT unnest.pg_terminate_backend FROM unnest(ARRAY[1])",
    "SELECT p.pg_terminate_backend FROM t, LATERAL abs(pid) AS p",
    "SELECT p.pg_terminate_backend FROM t, LATERAL unnest(pids) AS p",
    "SELECT p.pg_terminate_backend FROM ROWS FROM (abs(1)) p",
    "SELECT generate_series.purge_customer FROM generate_series(1, 9)",
    "SELECT ceiling.purge_customer FROM ceiling(1)",
    "SELECT abs.purge_customer FROM pg_catalog.abs(1)",
    "SELECT int4.pg_terminate_backend FROM CAST(1 AS int)",
    "BEGIN",
    "BEGIN; DELETE FROM t; ROLLBACK",
    "BEGIN; INSERT INTO t VALUES (1); COMMIT",
    "BEGIN EXCLUSIVE; SELECT 1",
    "COMMIT; SELECT 1",
    "PRAGMA optimize",
    "PRAGMA wal_checkpoint",
    "PRAGMA synchronous = 0",
    "PRAGMA cache_size(1)",
]
UNCLEAR = [
    "",
    "-- nothing",
    "SELEC 1 FORM t",
    "SELECT 'open",
    "SELECT 1\0; DROP TABLE t",
    # Each of these is one harmless SELECT to some dialect, and deletes in another.
    "SELECT 'a\\'; DELETE FROM t; --'",
    "SELECT 'a\\''; DELETE FROM t; -- '",
    'SELECT "a\\""; DELETE FROM t; -- "',
    "SELECT 1 /*! ; DELETE FROM t */",
    "SELECT 1 /*M! ; DELETE FROM t */",
    "SELECT 1 /* /* */ ; DELETE FROM t; -- */",
    "SELECT 1 /* /* */ ' */ ; DELETE FROM t; -- '",
    "SELECT 1 --1; DELETE FROM t",
    "SELECT 1 -- x\r; DELETE FROM t",
    "SELECT 1 # 1; DELETE FROM t",
    "SELECT 1 #> '\n; DELETE FROM t; -- '",
    "SELECT 1 #> 1 /*\n; DELETE FROM t; -- */",
    "SELECT a -#> 1; DELETE FROM t",
    "SELECT wipe #> '{a}' +\n(1)",
    "SELECT a[']; DELETE FROM t; --']",
    "SHOW a; DELETE FROM t",
    "SELECT 1 // '\n; DELETE FROM t; -- '",
    "SELECT $$'$$; DELETE FROM t; -- '",
    "SELECT $a$'$a$; DELETE FROM t; -- '",
    "SELECT 1 AS $$; DELETE FROM t; SELECT 1 AS $$",
    "SELECT 1 AS $$, wipe() AS $$",
    "SELECT $$a'$$, '; DELETE FROM t; --'",
    "SELECT 1 AS a$$; DELETE FROM t; --$$",
    "SHOW a DELETE FROM t",
    "SELECT 1 AS [']; DELETE FROM t; -- ']",
    "SELECT 1 AS [a-- b]; DELETE FROM t; --\n]",
    "SELECT 1 AS [a]] -- ]; DELETE FROM t; --\n]",
    "SELECT 1 AS `; DELETE FROM t; --`",
    "SELECT q'[']'; DELETE FROM t; -- '",
    "SELECT '''a'b'''; DELETE FROM t; -- '",
    "SELECT :a('); DELETE FROM t; -- ')",
    "SELECT 1 {# ; DELETE FROM t; #}",
    "SELECT 1 DELETE FROM t",
    "SELECT * FROM t SHUTDOWN",
]


@pytest.mark.parametrize(
    ("queries", "risk"),
    [(READS, "read"), (ADDITIONS, "reversible"), (LOSSES, "destructive"), (UNCLEAR, "destructive")],
    ids=["reads", "additions", "losses", "unclear"],
)
def test_risk(queries, risk, caplog):
    rate = compile_expression("sqlRisk(query)")
    assert [query for query in queries if rate.evaluate({"query": query}) != risk] == []
    assert not caplog.records, "a query may hold secrets"


def test_postgresql_s_dollar_quotes_may_hold_anything():
    rate = compile_expression("sqlRisk(query, 'postgresql')")
    for query, risk in [
        ("SELECT $$it's; DELETE FROM t; -- (\\$$, 'x'", "read"),
        ("SELECT $a$ $$; DROP TABLE t; $a$", "read"),
        ("SELECT $$'$$; DELETE FROM t; -- '", "destructive"),
        ("SELECT 1 AS a$$; DELETE FROM t; --$$", "destructive"),
        ("DO $$BEGIN DELETE FROM t; END$$", "destructive"),
    ]:
        assert rate.evaluate({"query": query}) == risk, query


def test_input_past_a_bound_is_destructive():
    for query in [
        f"SELECT '{'x' * sql.MAX_CHARACTERS}'",
        "SELECT 1" + ", 1" * sql.MAX_TOKENS,
        "SELECT " + "(" * 30 + "1" + ")" * 30,
        "SELECT " + "NOT " * 2000 + "1",
        "SELECT * FROM t" + " JOIN t" * 60,  # The parser's work doubles with each of these.
        "SELECT " + "struct(" * 19 + "1" + ")" * 19,
    ]:
        assert sql.risk(query) == "destructive", query[:40]
    assert sql.risk("SELECT 1" + " + 1" * 2000) == "read"


def test_sqlglot_is_imported_on_first_use():
    code = "import sys, cutonce.policy.expressions; sys.exit('sqlglot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@contextlib.contextmanager
def database():
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.executescript("""
            CREATE TABLE t (a, "where"); INSERT INTO t VALUES (1, 'x'), (2, ' WHERE '), (16, '2020-01-01'), (5, NULL);
            CREATE TABLE "set" (a); INSERT INTO "set" VALUES (1), (2);
        """)
        yield db


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM t",
        "delete from main.t as x where x.\"where\" = ' WHERE ' returning a;",
        'DELETE FROM "set" -- WHERE a = 1',
        "DELETE FROM [set] WHERE/**/a>1",
        "DELETE FROM t WHERE a = 0x10 OR a / 2 = 2",
        'DELETE FROM t WHERE CAST("where" AS DATE) = 2020',
        'UPDATE t SET a = (SELECT a FROM "set" WHERE a = 2)',
        "UPDATE OR IGNORE t SET \"where\" = 'RETURNING;' WHERE a IS NOT DISTINCT FROM 1",
        'WITH s AS (SELECT a FROM "set" WHERE a > 0) UPDATE t SET a = 0 WHERE a IN (SELECT a FROM s)',
    ],
)
def test_the_count_is_the_number_of_rows_that_sqlite_changes(query):
    with database() as db:
        [(count,)], before = db.execute(counting_query(query)), db.total_changes
        db.execute(query).fetchall()
        assert count == db.total_changes - before > 0


def test_there_is_no_count_where_it_could_mislead_or_write():
    for query in [
        "SELECT 1",
        "INSERT INTO t VALUES (1)",
        "DELETE FROM t; DELETE FROM u",
        "DELETE FROM t LIMIT 1",
        "DELETE FROM t USING u WHERE t.a = u.a",
        "UPDATE t SET a = u.a FROM u",
        "UPDATE t JOIN u ON t.a = u.a SET t.a = 1",
        "DELETE FROM t WHERE random() > 0",
        "DELETE FROM t WHERE purge_all()",
        "WITH x AS (DELETE FROM u RETURNING a) DELETE FROM t",
        "WITH T AS (SELECT 1 WHERE 0) DELETE FROM t",
        "DELETE FROM t -- \r WHERE a = 1",
    ]:
        assert counting_query(query) == "", query


PIECES = [*"'\"`[];\n\r\\()#", "--", "-- ", "/*", "*/", " a", " AS ", "; DELETE FROM t;", "; SELECT 1", ", 'x'", "#>"]
PIECES += [" AS $$", "$$"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=8))
def test_sqlite_changes_nothing_on_what_is_rated_a_read(pieces):
    query = "SELECT 1 " + "".join(pieces)
    with database() as db:
        before = db.total_changes
        with contextlib.suppress(sqlite3.Error):
            db.executescript(query)
        assert db.total_changes == before or sql.risk(query) == "destructive"


@pytest.mark.parametrize(
    ("query", "tables"),
    [
        ('INSERT INTO main."Orders" (a) SELECT a FROM u; UPDATE t AS x SET a = 1', ["orders", "t"]),
        ("WITH x AS (DELETE FROM t RETURNING *) INSERT INTO u SELECT * FROM x", ["t", "u"]),
        ("DELETE FROM t; DROP TABLE u", []),
        ("not sql at all", []),
    ],
)
def test_written_tables(query, tables):
    assert sql.written_tables(query) == tables


async def test_postgresql_agrees_on_which_functions_change_nothing(postgres):
    connection = await asyncpg.connect(postgres.new_database())
    rows = await connection.fetch("SELECT proname, bool_or(provolatile = 'v') FROM pg_proc GROUP BY 1")
    await connection.close()
    volatile = {name for name, is_volatile in rows if is_volatile}
    assert set(sql.PURE_FUNCTIONS["postgresql"].split()) - {name for name, _ in rows} == set()
    # These are volatile because their answer moves, and not because they move anything.
    moving = r"pg_\w+_(size|lsn)|pg_partition_\w+|pg_(blocking_pids|is_in_recovery|last_xact_replay_timestamp)"
    moving += "|clock_timestamp|timeofday|current_query|random|gen_random_uuid"
    passed = {name for name in volatile for args in ("", "a", "a, b") if sql.risk(f"SELECT {name}({args})") == "read"}
    assert {name for name in passed if not re.fullmatch(moving, name)} == set()
