"""What a schema change is said to lose, through the real servers."""

import pytest

from tests.support.databases import Database, psql

SCHEMA = """
CREATE TABLE customers (id int PRIMARY KEY, is_test bool);
CREATE TABLE orders (id int PRIMARY KEY, customer int REFERENCES customers ON DELETE CASCADE, total numeric, note text);
CREATE INDEX by_total ON orders (total);
CREATE VIEW totals AS SELECT total FROM orders;
INSERT INTO customers VALUES (1, true), (2, false);
INSERT INTO orders VALUES (1, 1, 1.5, 'secret'), (2, 1, 2, NULL), (3, 2, NULL, NULL);
CREATE TYPE mood AS ENUM ('calm');
CREATE SCHEMA "O'Brien";
CREATE TABLE "O'Brien"."a.b" (m mood, "c, d" int, twice int GENERATED ALWAYS AS ("c, d" * 2) STORED);
INSERT INTO "O'Brien"."a.b" VALUES ('calm', 1), (NULL, NULL);
CREATE TABLE events (day int) PARTITION BY LIST (day);
CREATE TABLE early PARTITION OF events FOR VALUES IN (1);
CREATE TABLE late PARTITION OF events DEFAULT;
INSERT INTO events VALUES (1), (2), (3);
CREATE TYPE pair AS (x int, y int); CREATE TABLE pairs AS SELECT ARRAY[(1, 2)::pair] AS list;
CREATE TRIGGER quiet BEFORE UPDATE ON pairs FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
CREATE POLICY own ON customers USING (id > 1);
"""
ODD = '"O\'Brien"."a.b"'
KEY = "constraint orders_customer_fkey on table orders"
IMPACTS = {
    "DROP TABLE customers CASCADE": {"rowsLost": {"customers": 2}, "dependants": [KEY]},
    "drop table if exists events, absent": {"rowsLost": {"events": 3}, "notFound": ["absent"]},
    "BEGIN; DROP TABLE late; COMMIT": {"rowsLost": {"events": 2}},
    "TRUNCATE ONLY orders": {"rowsLost": {"orders": 3}},
    "TRUNCATE customers RESTART IDENTITY CASCADE": {"rowsLost": {"customers": 2, "orders": 3}},
    'DROP SCHEMA "O\'Brien" CASCADE': {"rowsLost": {ODD: 2}, "dependants": [f"table {ODD}"]},
    "DROP TYPE mood CASCADE": {"valuesLost": {f"{ODD}.m": 1}, "dependants": [f"column m of table {ODD}"]},
    "ALTER TABLE orders DROP COLUMN total CASCADE, ADD x numeric(2, 1), ALTER note TYPE varchar(3)": {
        "valuesLost": {"orders.total": 2},
        "valuesChanged": {"orders.note": 1},
        "dependants": ["index by_total", "view totals"],
    },
    f'ALTER TABLE {ODD} DROP "c, d" CASCADE': {
        "valuesLost": {f'{ODD}."c, d"': 1, f"{ODD}.twice": 1},
        "dependants": [f"column twice of table {ODD}"],
    },
    "ALTER TABLE orders ALTER COLUMN total SET DATA TYPE int": {"valuesChanged": {"orders.total": 1}},
    "ALTER TABLE orders ALTER total TYPE int USING wipe()": {"valuesRewritten": {"orders.total": 2}},
    "ALTER TABLE customers DROP CONSTRAINT customers_pkey CASCADE": {"dependants": [KEY]},
    "ALTER TABLE orders ALTER total DROP DEFAULT": None,
    "ALTER TYPE mood RENAME VALUE 'calm' TO 'mild'": {"valuesRewritten": {f"{ODD}.m": 1}},
    "ALTER TYPE pair DROP ATTRIBUTE y": {"valuesRewritten": {"pairs.list": 1}},
    "DROP POLICY own ON customers": {"definitionsLost": ["policy own on table customers USING (id > 1)"]},
    "DROP TRIGGER IF EXISTS quiet ON public.pairs": {
        "definitionsLost": [
            "CREATE TRIGGER quiet BEFORE UPDATE ON pairs FOR EACH ROW"
            " EXECUTE FUNCTION suppress_redundant_updates_trigger()"
        ]
    },
}


@pytest.fixture
def url(postgres):
    psql(url := postgres.new_database(), SCHEMA)
    return url


@pytest.mark.parametrize("pack", ["postgres-pro", "dbhub"])
async def test_a_schema_change_shows_what_it_would_lose(guard, url, pack):
    db = await Database.start(guard, pack, url)
    before = db.dump()
    for sql, expected in IMPACTS.items():
        plan = await db.plan(sql)
        impact = plan.get("impact")
        if sql.startswith("BEGIN"):
            [impact] = impact["statements"]
            del impact["statement"]
        assert (plan["status"], impact) == ("needs_approval", expected), sql
    failing = await db.plan("ALTER TABLE orders ALTER note TYPE int")
    assert failing["impact"]["unknown"].endswith("invalid input syntax for type integer")
    assert db.dump() == before


@pytest.mark.parametrize("pack", ["postgres-pro", "dbhub"])
async def test_a_migration_is_one_plan(guard, url, pack):
    db = await Database.start(guard, pack, url)
    statements = {
        "DELETE FROM customers WHERE is_test": {"changeCounts": {"customers": {"delete": 1}, "orders": {"delete": 2}}},
        "DELETE FROM orders WHERE id = 9": {},
        "ALTER TABLE orders ADD memo text": {},
        "UPDATE orders SET memo = note": None,
        "ALTER TABLE orders DROP note": {"valuesLost": {"orders.note": 1}},
    }
    sql = f"BEGIN; {'; '.join(statements)}; COMMIT;"
    plan = await db.plan(sql)
    shown = {each.pop("statement"): each for each in (await db.record(plan)).impact["statements"]}
    assert "memo" in shown["UPDATE orders SET memo = note"]["unknown"]
    assert shown | {"UPDATE orders SET memo = note": None} == statements

    db.psql("UPDATE customers SET is_test = NOT is_test; UPDATE orders SET customer = 3 - customer")
    assert (await db.apply(plan))["status"] == "stale"
    before = db.dump()
    await db.apply(await db.plan(sql.replace("COMMIT", "SELECT 1 / 0; COMMIT")))
    assert db.dump() == before
    await db.apply(await db.plan(sql))
    assert db.psql("TABLE orders") == "3|1||"


async def test_a_transaction_is_one_whole_call(guard, url):
    db = await Database.start(guard, "dbhub", url)
    for sql in ["BEGIN", "rollback;", "BEGIN; TRUNCATE events", "TRUNCATE events; COMMIT; SELECT 1 / 0"]:
        assert "Each call is one transaction" in (await db.plan(sql))["reason"], sql
    for sql in [
        "BEGIN; SAVEPOINT a; TRUNCATE events; ROLLBACK TO a; END",
        "BEGIN; CREATE FUNCTION one() RETURNS int BEGIN ATOMIC SELECT 1; END; COMMIT",
    ]:
        assert (await db.plan(sql))["status"] == "needs_approval", sql


async def test_hidden_rows_are_not_counted_as_none_and_a_big_table_is_estimated(guard, url):
    role = "owner_" + url.rpartition("/")[2]
    psql(url, f"CREATE ROLE {role} LOGIN; ALTER TABLE orders OWNER TO {role}")
    psql(url, "ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    db = await Database.start(guard, "postgres-pro", url, user=role)
    assert (await db.plan("TRUNCATE orders"))["impact"]["rowsLost"]["orders"].startswith("unknown")
    psql(url, f"GRANT SELECT ON customers TO {role}; UPDATE pg_class SET reltuples = 5e6 WHERE relname = 'customers'")
    assert (await db.plan("TRUNCATE customers"))["impact"] == {"rowsLost": {"customers": "about 5000000"}}
