"""The sqlite pack in front of the real server."""

import asyncio
import contextlib
import sqlite3

import pytest


@pytest.fixture
def db(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as db:
        db.executescript("CREATE TABLE orders (id INTEGER PRIMARY KEY); INSERT INTO orders VALUES (1), (2), (3)")
        yield db


@pytest.fixture
async def sql(packed, db, tmp_path):
    return await packed("sqlite", "mcp-server-sqlite", "--db-path", tmp_path / "shop.db")


def ids(db):
    return [id for (id,) in db.execute("SELECT id FROM orders")]


async def test_the_statement_decides_the_gate(sql, db):
    assert await sql.text("list_tables") == "[{'name': 'orders'}]"
    assert await sql.text("read_query", query="SELECT max(id) AS m FROM orders") == "[{'m': 3}]"
    assert await sql.text("write_query", query="WITH x AS (SELECT 1 AS a) SELECT a FROM x") == "[{'a': 1}]"

    before = list(db.iterdump())
    for tool, query, status, counts in [
        ("write_query", "INSERT INTO orders VALUES (4)", "planned", {"create": 1}),
        ("create_table", "CREATE TABLE notes (body TEXT)", "planned", None),
        ("write_query", "CREATE INDEX by_id ON orders (id)", "planned", None),
        ("write_query", "DELETE FROM orders", "needs_approval", {"delete": 3}),
        ("write_query", "DELETE FROM orders WHERE id > 9", "needs_approval", None),
        ("write_query", "update orders set id = id + 10 where id < 3;", "needs_approval", {"update": 2}),
        # The server runs this one, and answers `[]` as if it had been a read.
        ("write_query", "WITH x AS (SELECT 1) DELETE FROM orders WHERE id IN x", "needs_approval", {"delete": 1}),
        ("write_query", "DELETE FROM orders WHERE load_extension('x')", "needs_approval", None),
        ("write_query", "INSERT OR REPLACE INTO orders VALUES (1)", "needs_approval", None),
        ("write_query", "DROP TABLE orders", "needs_approval", None),
        ("write_query", "PRAGMA user_version = 3", "needs_approval", None),
        ("read_query", "SELECT 1; DELETE FROM orders", "needs_approval", None),
    ]:
        answer = await sql.call(tool, query=query)
        assert (answer["status"], answer.get("changeCounts", {}).get("orders")) == (status, counts), (query, answer)
    assert list(db.iterdump()) == before

    await sql.write("write_query", query="INSERT INTO orders VALUES (4)")
    assert ids(db) == [1, 2, 3, 4]

    delete = {"query": "DELETE FROM orders WHERE id > 2"}
    token = (await sql.call("write_query", **delete))["confirmToken"]
    await sql.guarded.approve(token)
    db.execute("INSERT INTO orders VALUES (5)")
    stale = await sql.call("write_query", **delete, confirmToken=token)
    assert (stale["status"], len(stale["changes"]), ids(db)) == ("stale", 3, [1, 2, 3, 4, 5])
    await sql.write("write_query", **delete)
    assert ids(db) == [1, 2]


async def test_what_the_server_does_not_say(sql, db):
    for query in ["SELECT * FROM absent", "VALUES (1)"]:
        assert (await sql.result("read_query", query=query))["isError"]
    duplicate = {"query": "INSERT INTO orders VALUES (1)"}
    await sql.call("write_query", **duplicate)
    assert (await sql.result("write_query", **duplicate, dryRun=False))["isError"]
    assert "no such table" in await sql.refusal("write_query", query="DELETE FROM absent")

    for query in ["-- tidy up\nDELETE FROM orders", "/* add */ INSERT INTO orders VALUES (9)", "replace into orders"]:
        assert "roll this statement back" in await sql.refusal("write_query", query=query)

    assert "no such column" in await sql.refusal("write_query", query="UPDATE orders SET idd = 1")


async def test_rows_come_back_exactly(sql, db):
    db.executescript("""
        CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT UNIQUE, photo BLOB, score REAL, password TEXT);
        INSERT INTO people VALUES (1, 'O''Brien', x'00ff', 0.1, 'hunter2'),
            (9007199254740993, 'é\\', NULL, 9e999, NULL);
    """)
    before = list(db.iterdump())
    shown = await sql.call("write_query", query="UPDATE people SET score = '2', password = 'x' || 'y' WHERE id = 1")
    [change] = shown["changes"]
    assert (change["resource"], change["before"]["score"], change["after"]["score"]) == ("people/1", 0.1, 2.0)
    assert "hunter2" not in str(shown)
    for query in [
        "UPDATE people SET id = id + 1, name = name || '!', photo = randomblob(4), password = NULL",
        "DELETE FROM people RETURNING name",
        "INSERT INTO people (name) SELECT 'n' || id FROM orders",
        "INSERT INTO people (name) VALUES ('O''Brien') ON CONFLICT (name) DO UPDATE SET score = score + 1",
    ]:
        run = await sql.write("write_query", query=query)
        assert list(db.iterdump()) != before, query
        await sql.undo(run)
        assert list(db.iterdump()) == before, query

    run = await sql.write("write_query", query="UPDATE people SET score = 5")
    db.execute("UPDATE people SET score = 6 WHERE id = 1")
    assert "people/1" in await sql.refusal("undo", planId=run)
    assert db.execute("SELECT score FROM people").fetchall() == [(6,), (5,)]

    run = await sql.write("write_query", query="DELETE FROM people")
    db.execute("CREATE TRIGGER wipe AFTER INSERT ON PEOPLE BEGIN DELETE FROM orders; END")
    assert "refuses it: the table has got a trigger since" in await sql.refusal("undo", planId=run)


async def test_a_table_is_not_taken_for_another_kind_of_thing(sql, db):
    for table, kind in [("file", "main.file"), ("a/b", "a%2Fb")]:
        db.execute(f'CREATE TABLE "{table}" (id PRIMARY KEY)')
        insert = {"query": f'INSERT INTO "{table}" VALUES (1)'}
        assert (await sql.call("write_query", **insert))["changeCounts"] == {kind: {"create": 1}}
        await sql.undo(await sql.write("write_query", **insert))
        assert db.execute(f'SELECT * FROM "{table}"').fetchall() == []


async def test_what_has_no_undo_says_why_and_waits(packed, db, tmp_path):
    sql = await packed("sqlite", "mcp-server-sqlite", "--db-path", tmp_path / "shop.db", vars={"trustUndo": True})
    db.executescript("""
        CREATE TABLE "Refund log" (id PRIMARY KEY);
        CREATE TRIGGER refund AFTER DELETE ON "refund log" BEGIN DELETE FROM orders; END;
        CREATE TABLE latest (id PRIMARY KEY ON CONFLICT REPLACE);
        CREATE TABLE users (id PRIMARY KEY, name); INSERT INTO users VALUES (1, 'a');
        CREATE TABLE posts (author REFERENCES users ON DELETE CASCADE);
        CREATE VIEW recent AS SELECT * FROM orders;
    """)
    for query, why in [
        ('INSERT INTO "refund LOG" VALUES (1)', "trigger"),
        ("INSERT INTO main.latest VALUES (1)", "ON CONFLICT"),
        ("DELETE FROM users", "cascade"),
        ("INSERT INTO posts VALUES (1)", "no primary key"),
        ("INSERT INTO users (name) VALUES ('b')", "NULL"),
        ("DELETE FROM recent", "view"),
        ("UPDATE orders SET id = id - 1", "unique"),
        ("DELETE FROM orders WHERE random() > 0", "plain read"),
        ("DELETE FROM orders WHERE id > 1 ORDER BY id LIMIT 1", "plain read"),
        ("UPDATE users SET name = orders.id FROM orders", "more than once"),
        ("INSERT INTO users VALUES (1, 'b'), (2, 'c') ON CONFLICT (id) DO UPDATE SET name = 'b'", "both adds"),
        ("UPDATE OR REPLACE orders SET id = 1", "not one INSERT"),
    ]:
        held = await sql.call("write_query", query=query)
        assert held["status"] == "needs_approval" and why in str(held), (query, held)
    assert (await sql.call("write_query", query="DELETE FROM users"))["impact"] == {"rows": 1}
    assert (await sql.call("write_query", query="UPDATE users SET name = 'b'"))["status"] == "planned"
    assert ids(db) == [1, 2, 3]


async def test_a_command_to_a_full_text_index_needs_a_person(sql, db):
    db.executescript(
        "CREATE VIRTUAL TABLE f USING fts5(body, content=''); INSERT INTO f(rowid, body) VALUES (1, 'cat')"
    )
    for insert in [
        "f(f) SELECT 'del'||'ete-all'",
        "f(f) VALUES (char(100) || 'elete-all')",
        "main.f AS g(F) VALUES ('DELETE-ALL')",
        "'f'('f') VALUES (\"delete-all\")",
        "f(f) VALUES (x'64656c6574652d616c6c')",
        "f_data VALUES (99, x'00')",
    ]:
        assert (await sql.call("write_query", query=f"INSERT INTO {insert}"))["status"] == "needs_approval", insert
    await sql.write("write_query", query="INSERT INTO f(rowid, body) VALUES (2, 'cat')")
    assert db.execute("SELECT rowid FROM f('cat')").fetchall() == [(1,), (2,)]


async def test_an_approved_delete_beside_an_insert_takes_only_the_rows_that_it_showed(sql, db):
    insert = {"query": "INSERT INTO orders VALUES " + ", ".join(f"({id})" for id in range(100, 150))}
    delete = {"query": "DELETE FROM orders"}
    await sql.call("write_query", **insert)
    held = await sql.call("write_query", **delete)
    await sql.guarded.approve(token := held["confirmToken"])
    inserted, deleted = await asyncio.gather(
        sql.result("write_query", **insert, dryRun=False), sql.result("write_query", **delete, confirmToken=token)
    )
    assert not inserted.get("isError"), inserted
    stale = deleted.get("structuredContent", {}).get("status") == "stale"
    assert (len(held["changes"]), len(ids(db))) == (3, 53 if stale else 50)
