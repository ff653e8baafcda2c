"""The postgres and postgres-pro packs in front of the real servers and a real database."""

import subprocess

import pytest

from tests.support.programs import PATH, need

SCHEMA = """
CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1), (2), (3);
CREATE TABLE users (id int PRIMARY KEY); INSERT INTO users VALUES (1);
CREATE TABLE posts (author int REFERENCES users ON DELETE CASCADE);
CREATE TABLE "Refunds" (id int); CREATE RULE refund AS ON INSERT TO "Refunds" DO ALSO DELETE FROM orders;
"""


def psql(url, sql):
    return subprocess.run([need("psql"), url, "-Atc", sql], check=True, capture_output=True, text=True).stdout.split()


@pytest.fixture
def url(postgres):
    url = postgres.new_database()
    psql(url, SCHEMA)
    return url


async def test_a_query_that_leaves_the_read_only_transaction_waits(packed, url):
    db = await packed("postgres", "mcp-server-postgres", url, env={"PATH": PATH})
    assert '"m": 3' in await db.text("query", sql="SELECT max(id) AS m FROM orders")
    escape = "COMMIT; DELETE FROM orders"
    assert (await db.call("query", sql=escape))["status"] == "needs_approval"
    assert psql(url, "TABLE orders") == ["1", "2", "3"]
    await db.write("query", sql=escape)
    assert psql(url, "TABLE orders") == []


async def test_the_statement_decides_the_gate(packed, url):
    db = await packed("postgres-pro", "postgres-mcp", env={"DATABASE_URI": url})
    assert await db.text("execute_sql", sql="SELECT 1 AS a") == "[{'a': 1}]"
    assert "Seq Scan" in await db.text("explain_query", sql="SELECT * FROM orders")
    assert (await db.result("execute_sql", sql="SELECT * FROM absent"))["isError"]

    for sql, status in [
        ("INSERT INTO orders VALUES (4)", "planned"),
        ("CREATE TABLE more (id int)", "planned"),
        ('INSERT INTO public."Refunds" VALUES (1)', "needs_approval"),
        ("DELETE FROM orders WHERE id > 1", "needs_approval"),
        ("SELECT 1; DROP TABLE orders", "needs_approval"),
    ]:
        assert (await db.call("execute_sql", sql=sql))["status"] == status, sql
    assert (await db.call("explain_query", sql="DELETE FROM orders", analyze=True))["status"] == "needs_approval"
    assert psql(url, "TABLE orders") == ["1", "2", "3"]

    await db.write("execute_sql", sql="DELETE FROM orders WHERE id > 1")
    assert psql(url, "TABLE orders") == ["1"]


async def test_a_plan_that_calls_its_own_tool_for_every_call_fails(packed, url):
    endless = "tools: {s.query: {plan: [{when: has(args.sql), call: s.query, with: {sql: SELECT 1}}]}}"
    db = await packed("postgres", "mcp-server-postgres", url, env={"PATH": PATH}, policy=endless)
    assert "keeps calling it" in await db.refusal("query", sql="SELECT 2")
