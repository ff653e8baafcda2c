"""`sqlValue` and `sqlName`, read back by the real databases."""

import contextlib
import json
import sqlite3

import asyncpg
import pytest

from cutonce.policy.expressions import ExpressionError, compile_expression

TEXTS = ["O'Brien", "", "\\", "\\'; DROP TABLE t; --", "a\r\nb", "é😀", "$$", "%s ? :a $1", '"']
VALUES = [*TEXTS, None, True, False, 0, -5, 2**63 - 1, 1.5]


def written(value, dialect):
    return compile_expression("sqlValue(value, dialect)").evaluate({"value": value, "dialect": dialect})


def test_sqlite_reads_each_value_back():
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        for value in [*VALUES, "a\0'b"]:
            assert db.execute(f'SELECT {written(value, "sqlite")} FROM (SELECT 7 AS "true")').fetchall() == [(value,)]
        assert db.execute(f"SELECT 1-{written(-5, 'sqlite')}").fetchall() == [(6,)]
        for name in TEXTS:
            quoted = compile_expression("sqlName(name)").evaluate({"name": name})
            assert db.execute(f"SELECT 1 AS {quoted}").description[0][0] == name


@pytest.mark.parametrize("conforming", ["on", "off"])
async def test_postgresql_reads_each_value_back(postgres, conforming):
    settings = {"standard_conforming_strings": conforming, "backslash_quote": "off"}
    db = await asyncpg.connect(postgres.new_database(), server_settings=settings)
    assert [await db.fetchval(f"SELECT {written(value, 'postgresql')}") for value in VALUES] == VALUES
    assert json.loads(await db.fetchval(f"SELECT {written({'a': TEXTS}, 'postgresql')}::jsonb")) == {"a": TEXTS}
    await db.close()


@pytest.mark.parametrize(("value", "dialect", "problem"), [("a\0", "postgresql", "NUL"), ("a", "mysql", "dialect")])
def test_what_cannot_be_written_is_an_error(value, dialect, problem):
    with pytest.raises(ExpressionError, match=problem):
        written(value, dialect)
