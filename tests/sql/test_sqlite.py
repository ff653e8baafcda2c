"""For random tables, values and statements: the preview is what happens, and the undo restores every byte."""

import contextlib
import random
import sqlite3

import pytest

from cutonce.calls.answers import Refusal, Status
from cutonce.calls.changes import agrees
from cutonce.sql import sqlite, statements
from cutonce.sql.effects import Database, Row

TYPES = [
    "",
    "INTEGER",
    "TEXT",
    "REAL",
    "NUMERIC",
    "BLOB",
    "VARCHAR(3) COLLATE NOCASE",
    "DATE DEFAULT '7'",
    "DEFAULT (1+1)",
]
VALUES = """NULL 0 -1 1.0 0.1 1e300 9e999 -9e999 9223372036854775807 -9223372036854775808 1.0/3 ''
    '5' '5.0' '1e2' '12ab'
    'O''Brien' 'é😀' '\\' '");--' x'' x'00ff' x'35' 'a'||char(0)||'b' char(10) 'NULL' '[1]' 9007199254740993""".split()
SHAPES = [
    "(id INTEGER PRIMARY KEY, {})",
    "(id TEXT PRIMARY KEY, {}, g AS (typeof(id)))",
    "(id INT, {}, k DEFAULT 1, PRIMARY KEY (k, id)) WITHOUT ROWID",
]
STATEMENTS = [
    "DELETE FROM {t} WHERE id % 2",
    "WITH x(n) AS (VALUES (1), (3)) DELETE FROM main.{t} AS o WHERE o.id + 0 IN x RETURNING id",
    "UPDATE {t} SET {a} = {v}, B = {w} WHERE id + 0 > 1",
    "UPDATE {t} SET ({a}, b) = (b, {a})",
    "UPDATE {t} SET id = id + 10, b = random() WHERE id + 0 < 3",
    "UPDATE {t} AS o SET b = x.v FROM (SELECT 2 AS n, {v} AS v) AS x WHERE o.id = x.n",
    "UPDATE {t} SET b = 1 WHERE 0",
    "INSERT INTO {t} (id, {a}) VALUES (7, {v}), ('8', {w})",
    "INSERT INTO {t} (id, b, {a}) SELECT id + 20, {a}, b FROM {t}",
    "INSERT INTO {t} (id, b) VALUES (9, datetime('now')) RETURNING b",
]


class Scratch:
    def __init__(self, db):
        self.db, db.row_factory = db, sqlite3.Row
        self.database = Database("sqlite", self.ask, max_rows=100, max_bytes=100_000, seconds=1)

    async def ask(self, sql):
        try:
            return [dict(row) for row in self.db.execute(sql)]
        except sqlite3.Error as error:
            raise Refusal(Status.FAILED, str(error)) from None

    async def preview(self, sql):
        [piece] = statements.split(sql, "sqlite")
        return await sqlite.preview(self.database, statements.parse(piece))

    def dump(self, table):
        return sorted(repr(tuple(row)) for row in self.db.execute(f"SELECT * FROM {table}"))

    async def round_trip(self, table, sql):
        start = self.dump(table)
        effect = await self.preview(sql)
        assert (effect.no_undo, self.dump(table)) == ("", start), sql
        self.db.execute("BEGIN")
        self.db.execute(sql).fetchall()
        plain = self.dump(table)
        self.db.execute("ROLLBACK")
        rows, _ = await sqlite.written(self.database, effect, await self.ask(effect.checked))
        assert "random" in sql or "now" in sql or self.dump(table) == plain, sql
        assert len(rows) == len(effect.rows), sql
        for shown in effect.rows:
            after = shown.after and (shown.before or {}) | shown.after
            assert any(row.before == shown.before and agrees(after, row.after) for row in rows), sql
        if rows:
            await self.ask(sqlite.restoring(effect.tables, [Row(name, new, old) for name, old, new in rows]))
        assert self.dump(table) == start, sql


@pytest.fixture
def scratch():
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        yield Scratch(db)


async def test_the_preview_is_what_happens_and_the_undo_is_exact(scratch):
    for seed in range(20):
        pick = random.Random(seed).choice
        t, a = f'"T\'{seed}"', pick(["a", '"a ""b"', "[select]", "items"])
        scratch.db.execute(f"CREATE TABLE {t} " + pick(SHAPES).format(f"{a} {pick(TYPES)}, b {pick(TYPES)}"))
        for n in range(1, 6):
            scratch.db.execute(f"INSERT INTO {t} (id, {a}, b) VALUES ({n}, {pick(VALUES)}, {pick(VALUES)})")
        for sql in STATEMENTS:
            await scratch.round_trip(t, sql.format(t=t, a=a, v=pick(VALUES), w=pick(VALUES)))


async def test_any_float_comes_back(scratch):
    chance = random.Random(1)
    scratch.db.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, x REAL)")
    floats = [(chance.random() * 10.0 ** chance.randint(-320, 308),) for _ in range(100)]
    scratch.db.executemany("INSERT INTO t (x) VALUES (?)", floats)
    await scratch.round_trip("t", "DELETE FROM t")


async def test_upserts_and_numbered_rows(scratch):
    scratch.db.executescript("""
        CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT UNIQUE, n INT DEFAULT 1, at DEFAULT CURRENT_TIMESTAMP);
        INSERT INTO t (name) VALUES ('a'), ('b')""")
    for sql in [
        "INSERT INTO t (name) VALUES ('c'), ('d')",
        "INSERT INTO t VALUES (NULL, 'c', '2', 0)",
        "INSERT INTO t (name) VALUES ('a') ON CONFLICT (name) DO UPDATE SET n = n + excluded.n, at = excluded.at",
        "INSERT INTO t (name) VALUES ('a'), ('b') ON CONFLICT (name) DO UPDATE SET n = 5 WHERE id = 2",
        "INSERT INTO t (name) VALUES ('a'), ('c') ON CONFLICT (name) DO NOTHING",
    ]:
        await scratch.round_trip("t", sql + " -- now")


async def test_a_write_or_an_undo_of_other_rows_writes_nothing(scratch):
    scratch.db.executescript("CREATE TABLE t (id INTEGER PRIMARY KEY, flag); INSERT INTO t VALUES (1, 1), (2, 0)")
    for sql in [
        "DELETE FROM t WHERE flag",
        "UPDATE t SET flag = 7 WHERE flag",
        "INSERT INTO t SELECT id + 5, 0 FROM t WHERE flag",
    ]:
        effect = await scratch.preview(sql)
        scratch.db.execute("UPDATE t SET flag = 1 - flag")
        start = scratch.dump("t")
        with pytest.raises(Refusal, match="nothing was written"):
            await sqlite.written(scratch.database, effect, await scratch.ask(effect.checked))
        assert scratch.dump("t") == start
    for target in [None, {"id": "1", "flag": "5"}]:
        with pytest.raises(Refusal, match="nothing was written"):
            await scratch.ask(sqlite.restoring(effect.tables, [Row("t", {"id": "1", "flag": "9"}, target)]))
    # Each row's subquery sees the rows that were updated before it, which no SELECT foresees.
    effect = await scratch.preview("UPDATE t SET flag = (SELECT sum(flag + 1) FROM t AS o WHERE o.id <= t.id) + 1")
    with pytest.raises(Refusal, match="nothing was written"):
        await scratch.ask(effect.checked)
    assert scratch.dump("t") == start
