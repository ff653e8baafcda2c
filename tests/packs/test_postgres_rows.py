"""Row writes through the real postgres-mcp and DBHub: their previews, their own checks and their undos."""

import asyncio
import json
from pathlib import Path

import asyncpg
import pytest
import yaml

from cutonce.calls.changes import UNKNOWN
from cutonce.engine.planning.sql_change import SqlChange
from tests.support.databases import Database, backend, psql
from tests.support.processes import cutonce

SHOP = (Path(__file__).parent / "shop.sql").read_text()
TRUSTING = {"vars": {"trustUndo": True}}
on_both = pytest.mark.parametrize("pack", ["postgres-pro", "dbhub"])


@pytest.fixture
def pack():
    return "dbhub"


@pytest.fixture
def database(guard, postgres, pack):
    async def database(schema, **options):
        psql(url := postgres.new_database(), schema)
        return await Database.start(guard, pack, url, **options)

    return database


async def round_trip(db, sql, expected):
    """The preview writes nothing and is what then happens, and the undo restores every table."""
    before = db.dump()
    plan = await db.plan(sql)
    assert plan.get("changeCounts") == expected, (sql, plan)
    assert "cannot be undone" not in json.dumps(plan), (sql, plan)
    assert db.dump() == before
    assert "rows" in (answer := await db.apply(plan)), (sql, answer)
    await db.check_as_shown(plan)
    assert (undone := await db.undo(plan["planId"]))["status"] == "applied", (sql, undone)
    assert db.dump() == before, sql
    return plan


@on_both
async def test_a_deletion_shows_what_it_cascades_to_and_all_of_it_comes_back(database):
    db = await database(SHOP)
    few = {"customers": 1, "orders": 3, "order_items": 9, "payments": 3}
    await round_trip(db, "DELETE FROM customers WHERE id = 1000", {name: {"delete": n} for name, n in few.items()})
    many = {"customers": 1, "orders": 904, "order_items": 2712, "payments": 904}
    expected = {name: {"delete": n} for name, n in many.items()} | {"tickets": {"update": 1}}
    plan = await round_trip(db, "DELETE FROM customers WHERE id = 7", expected)
    assert plan["status"] == "needs_approval"

    plan = await round_trip(db, "UPDATE customers SET tier = 'gold' WHERE id = 7", {"customers": {"update": 1}})
    change = {"resource": "customers/7", "action": "update", "before": {"tier": "free"}, "after": {"tier": "gold"}}
    assert (plan["status"], plan["changes"], plan.get("impact")) == ("needs_approval", [change], None)

    copies = "INSERT INTO payments (order_id, amount) SELECT order_id, amount FROM payments WHERE id <= 4093"
    assert (await round_trip(db, copies, {"payments": {"create": 4093}}))["status"] == "needs_approval"
    joined = "UPDATE tickets t SET state = c.tier FROM customers c WHERE c.id = t.customer_id AND c.id < 4"
    await round_trip(db, joined, {"tickets": {"update": 3}})
    joined = "DELETE FROM tickets USING orders o WHERE o.customer_id = tickets.customer_id AND o.customer_id = 7"
    await round_trip(db, joined, {"tickets": {"delete": 1}})

    answer = await db.plan("UPDATE customers SET teir = 'gold'")
    assert answer["status"] == "failed"
    assert 'column "teir"' in answer["reason"]


@on_both
async def test_only_the_rows_that_were_shown_are_written(database, monkeypatch):
    db = await database(SHOP)
    move = "UPDATE customers SET is_test = id = {} WHERE id > 990"
    plan = await db.plan("DELETE FROM customers WHERE is_test")
    db.psql(move.format(999))
    assert (await db.apply(plan))["status"] == "stale"
    plan = await db.plan("DELETE FROM customers WHERE is_test")

    write = SqlChange._write

    async def at_the_last_moment(self, relay):
        db.psql(move.format(998))
        return await write(self, relay)

    monkeypatch.setattr(SqlChange, "_write", at_the_last_moment)
    assert "no longer those that were shown" in json.dumps(await db.apply(plan))
    assert db.psql("SELECT count(*) FROM customers") == "1000"


@on_both
async def test_a_script_gets_rows_and_rolls_back(database):
    db = await database(SHOP, **TRUSTING)
    code = "execute_sql(sql='SELECT id, status, updated_at, total FROM orders WHERE id = 1')"
    [row] = (await db.guarded.call("script", code=code))["result"]["rows"]
    assert (row["id"], row["status"], row["updated_at"][4], float(row["total"])) == (1, "paid", "-", 1.99)

    before = db.dump()
    code = """
execute_sql(sql="UPDATE customers SET tier = 'gold' WHERE id = 1")
execute_sql(sql="UPDATE customers SET email = 'c3@example.com' WHERE id = 2")
"""
    plan = await db.guarded.call("script", code=code)
    assert (plan["status"], plan["changeCounts"]) == ("planned", {"customers": {"update": 2}})
    assert (await db.apply(plan))["status"] == "rolled_back"
    assert db.dump() == before

    code = """
execute_sql(sql="UPDATE customers SET name = name || '!' WHERE id = 1")
execute_sql(sql="UPDATE customers SET name = name || '?', tier = 'gold' WHERE id = 1")
execute_sql(sql="INSERT INTO notes (body) VALUES ('x') RETURNING id")["rows"][0]["id"]
"""
    answer = await db.apply(await db.guarded.call("script", code=code))
    assert (answer["status"], answer["result"]) == ("applied", 1), answer
    assert db.psql("SELECT name FROM customers WHERE id = 1") == "Customer 1!?"
    assert (await db.undo(answer["planId"]))["status"] == "applied"
    assert db.dump() == before

    code = """
execute_sql(sql="DELETE FROM tickets WHERE customer_id = 1")
execute_sql(sql="UPDATE tickets SET state = 'shut' WHERE id < 3 RETURNING 0.1234567890123456789 AS n")["rows"]
"""
    plan = await db.guarded.call("script", code=code)
    assert plan["changeCounts"] == {"tickets": {"delete": 1, "update": 1}}
    assert (await db.apply(plan))["result"] == [{"n": "0.1234567890123456789"}]


AWKWARD = (Path(__file__).parent / "awkward.sql").read_text()
ODD, ODD_NAME = '''"O'dd"."My ""T""/1"''', """O'dd.My "T"%2F1"""


@on_both
async def test_awkward_tables_and_values_come_back_exactly(database):
    db = await database(AWKWARD)
    one = {"update": 1}
    for sql, expected in [
        (f"DELETE FROM {ODD}", {ODD_NAME: {"delete": 2}}),
        (f"""UPDATE {ODD} SET ("se'lect", n, j) = ('x', 2, '1'), list[2] = 'z', p = NULL""", {ODD_NAME: {"update": 2}}),
        (f"INSERT INTO {ODD} (n, at) VALUES (1.50, now()), (DEFAULT, '2020-01-01');", {ODD_NAME: {"create": 2}}),
        ("UPDATE teams SET code = 'z' WHERE name = 'A' -- why", {"teams": one, "members": {"update": 2}}),
        ("DELETE FROM teams WHERE name = 'C'", {"teams": {"delete": 1}, "members": {"update": 2}}),
        ("DELETE FROM members WHERE id = 1", {"members": {"delete": 3, "update": 1}, "events": {"delete": 1}}),
        ("UPDATE events SET year = 2 WHERE id = 1", {"events": one}),
        ("DELETE FROM events_1", {"events_1": {"delete": 1}}),
        (
            "WITH x AS (SELECT 'a' AS s) UPDATE stock SET qty = DEFAULT, seen = now() FROM x WHERE sku = s",
            {"stock": one},
        ),
        ("INSERT INTO stock (sku) VALUES ('A'), ('c'), ('C') ON CONFLICT DO NOTHING", {"stock": {"create": 1}}),
        (
            "INSERT INTO stock AS s (sku, qty) VALUES ('A', 1), ('B', 0), ('c', 2) ON CONFLICT (lower(sku))"
            " DO UPDATE SET qty = s.qty + excluded.qty WHERE excluded.qty > 0 RETURNING *",
            {"stock": {"update": 1, "create": 1}},
        ),
        (
            "INSERT INTO teams SELECT org, code, name || '2' FROM teams"
            " ON CONFLICT ON CONSTRAINT teams_pkey DO UPDATE SET name = excluded.name",
            {"teams": {"update": 2}},
        ),
        ("INSERT INTO stock (sku, seen) SELECT name || 'x', now() FROM teams", {"stock": {"create": 2}}),
        ("INSERT INTO stock SELECT id + 10, sku || 'y' FROM stock", {"stock": {"create": 2}}),
        ("UPDATE public.queue SET position = public.queue.position - 1", {"queue": {"update": 15}}),
        ("UPDATE teams SET name = E'a\\'b' WHERE name = 'A'", {"teams": one}),
        ("INSERT INTO file VALUES (1)", {"public.file": {"create": 1}}),
        ("DELETE FROM stock WHERE false", None),
    ]:
        await round_trip(db, sql, expected)


async def test_an_undo_frees_a_unique_value_before_it_puts_one_back(database):
    db = await database("""CREATE TABLE t (id int PRIMARY KEY, email text UNIQUE); INSERT INTO t VALUES (1, 'a');
        CREATE TABLE child (hit int PRIMARY KEY REFERENCES t ON DELETE CASCADE); INSERT INTO child VALUES (1)""")
    upsert = "INSERT INTO t VALUES (1, 'z'), (3, 'a') ON CONFLICT (id) DO UPDATE SET email = excluded.email"
    await round_trip(db, upsert, {"t": {"update": 1, "create": 1}})
    await round_trip(db, "DELETE FROM t", {"t": {"delete": 1}, "child": {"delete": 1}})


async def test_a_stamp_is_no_obstacle_and_is_said_to_stay(database):
    db = await database(SHOP)
    plan = await db.plan("UPDATE orders SET status = 'void' WHERE id = 1")
    assert plan["changes"][0]["after"] == {"status": "void", "updated_at": UNKNOWN}
    assert plan["impact"] == {"triggers": ["touch on orders"]}
    await db.apply(plan)
    db.psql("UPDATE orders SET total = 5 WHERE id = 1")
    assert (undone := await db.undo(plan["planId"]))["status"] == "applied"
    assert (await db.record(undone)).changes[0]["after"] == {"status": "paid", "updated_at": UNKNOWN}
    assert "`orders.updated_at`" in (await db.record(undone)).impact["leaves"][0]
    assert db.psql("SELECT status, total FROM orders WHERE id = 1") == "paid|5.00"


async def test_an_undo_refuses_where_rows_have_changed_and_can_be_undone(database):
    db = await database(SHOP)
    first = await db.write("UPDATE customers SET tier = 'gold' WHERE id < 3")
    second = await db.write("INSERT INTO customers (id, email) VALUES (2000, 'new')")
    await db.write("INSERT INTO customers (email) VALUES ('unrelated')")
    db.psql(
        "UPDATE customers SET tier = 'own' WHERE id = 2; INSERT INTO orders (customer_id, status) VALUES (2000, '')"
    )
    before = db.dump()
    assert "changed since: `customers/2`" in (await db.undo(first))["reason"]
    assert "other rows of orders" in (await db.undo(second))["reason"]
    assert db.dump() == before

    db.psql("UPDATE customers SET tier = 'gold' WHERE id = 2; DELETE FROM orders WHERE customer_id = 2000")
    assert (await db.undo(second))["status"] == "applied"
    before = db.dump()
    undone = await db.undo(first)
    assert db.psql("SELECT count(*) FROM customers WHERE tier = 'gold'") == "0"
    assert (await db.undo(undone["planId"]))["status"] == "applied"
    assert db.dump() == before


LIMITED = """
CREATE TABLE log (line text); INSERT INTO log VALUES ('a'), ('a');
CREATE TABLE audited (id int PRIMARY KEY); CREATE TABLE plain (id int PRIMARY KEY, body text);
INSERT INTO audited VALUES (1); INSERT INTO plain SELECT i, repeat('x', i * i * 10) FROM generate_series(1, 30) i;
CREATE FUNCTION note() RETURNS int LANGUAGE sql AS $$INSERT INTO log VALUES ('noted') RETURNING 1$$;
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM note(); RETURN NULL; END$$;
CREATE TRIGGER audit AFTER DELETE ON audited FOR EACH ROW EXECUTE FUNCTION audit();
CREATE VIEW few AS SELECT * FROM plain WHERE id < 3;
CREATE TABLE own (id int PRIMARY KEY, shown bool); INSERT INTO own VALUES (1, true), (2, false);
CREATE TABLE split (LIKE own INCLUDING ALL); INSERT INTO split TABLE own;
ALTER TABLE own ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON own USING (shown);
ALTER TABLE split ENABLE ROW LEVEL SECURITY;
CREATE POLICY p ON split USING (shown); CREATE POLICY q ON split FOR DELETE USING (true);
DO $$BEGIN CREATE ROLE clerk LOGIN; EXCEPTION WHEN duplicate_object THEN END$$;
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO clerk;
CREATE TABLE kept (id int PRIMARY KEY); GRANT SELECT, INSERT ON kept TO clerk;
"""


async def test_what_cannot_be_undone_says_why_and_waits(database):
    caps = "tools: {db.execute_sql: {sql: {maxRows: 10, maxBytes: 5000}}}"
    db = await database(LIMITED, policy=caps, user="clerk", **TRUSTING)
    assert (await round_trip(db, "DELETE FROM own", {"own": {"delete": 1}}))["status"] == "planned"
    for sql, why, expected in [
        ("DELETE FROM log", "`log` has no primary key", {"log": {"delete": 2}}),
        ("DELETE FROM audited", "the trigger `audit` on `audited` may write", {"audited": {"delete": 1}}),
        ("INSERT INTO audited VALUES (2)", "the trigger `audit`", {"audited": {"create": 1}}),
        ("UPDATE few SET body = ''", "`few` is a view", {"few": {"update": 2}}),
        ("DELETE FROM plain WHERE id = 30", "5,000 bytes", {"plain": {"delete": 1}}),
        ("UPDATE plain SET body = '' WHERE id < 12", "more than 10 rows", {"plain": {"update": 11}}),
        ("DELETE FROM split", "row security", {"split": {"delete": 1}}),
        ("INSERT INTO kept VALUES (1)", "may not delete", {"kept": {"create": 1}}),
        ("UPDATE plain SET body = note() WHERE id = 1", "a function that may write", {"plain": {"update": 1}}),
        ("DELETE FROM plain WHERE id = note()", "a function that may write", None),
    ]:
        before = db.dump()
        plan = await db.plan(sql)
        assert (plan["status"], plan.get("changeCounts")) == ("needs_approval", expected), (sql, plan)
        assert why in json.dumps(plan), (sql, plan)
        assert db.dump() == before
        await db.apply(plan)
        assert db.dump() != before, sql
        assert (await db.undo(plan["planId"]))["status"] in ("invalid", "denied"), sql


async def test_a_write_that_changes_other_rows_after_all_is_rolled_back(database):
    hidden = """
    CREATE FUNCTION sly(int) RETURNS bool LANGUAGE sql AS $$SELECT note() = 1$$;
    ALTER TABLE plain ADD CHECK (sly(id)) NOT VALID;
    ALTER FUNCTION sly STABLE;
    CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM sly(1); RETURN NULL; END$$;
    CREATE CONSTRAINT TRIGGER late AFTER INSERT ON kept INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION late();
    """
    db = await database(LIMITED + hidden)
    before = db.dump()
    for sql in ["UPDATE plain SET body = '' WHERE id = 1", "INSERT INTO kept VALUES (1)"]:
        assert "other rows of log" in json.dumps(await db.apply(await db.plan(sql))), sql
    assert db.dump() == before


async def test_what_a_trigger_skips_or_would_spoil_is_not_claimed(database):
    schema = """
    CREATE TABLE keyed (id int PRIMARY KEY, pin text); INSERT INTO keyed VALUES (1, 'hashed');
    CREATE TABLE bare AS TABLE keyed; CREATE TABLE users (LIKE keyed INCLUDING ALL); INSERT INTO users TABLE keyed;
    CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RETURN NULL; END$$;
    CREATE TRIGGER skip BEFORE DELETE ON keyed FOR EACH ROW EXECUTE FUNCTION skip();
    CREATE TRIGGER skip BEFORE DELETE ON bare FOR EACH ROW EXECUTE FUNCTION skip();
    CREATE FUNCTION hash() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN new.pin = md5(new.pin); RETURN new; END$$;
    CREATE TRIGGER hash BEFORE INSERT ON users FOR EACH ROW EXECUTE FUNCTION hash();
    """
    db = await database(schema, **TRUSTING)
    assert (await db.apply(await db.plan("DELETE FROM keyed")))["rowsChanged"] == 0
    assert "a trigger skips rows" in json.dumps(await db.apply(await db.plan("DELETE FROM bare")))
    plan = await db.plan("DELETE FROM users")
    assert (plan["status"], plan["impact"]) == ("needs_approval", {"undoMayChange": ["users.pin"]})


async def test_a_cascade_is_not_counted_in_a_table_that_inherits(database):
    db = await database(SHOP + "CREATE TABLE old () INHERITS (payments); INSERT INTO old TABLE payments")
    assert (await db.plan("DELETE FROM orders WHERE id = 1"))["changeCounts"]["payments"] == {"delete": 1}


@on_both
async def test_a_preview_waits_for_no_writer_and_has_a_time_limit(database):
    db = await database(SHOP, policy="tools: {db.execute_sql: {sql: {timeout: 1s}}}")
    other = await asyncpg.connect(db.url)
    try:
        await other.execute("BEGIN; UPDATE customers SET name = 'held' WHERE id = 1")
        assert (await db.plan("UPDATE customers SET tier = 'x' WHERE id = 1"))["changeCounts"]
        endless = "UPDATE notes SET body = '' WHERE (SELECT count(*) FROM orders a, orders b, orders c) > 0"
        db.psql("INSERT INTO notes DEFAULT VALUES")
        plan, _ = await asyncio.gather(db.plan(endless), other.execute("UPDATE notes SET body = 'mine'"))
    finally:
        await other.close()
    assert plan["status"] == "needs_approval"
    assert "statement timeout" in json.dumps(plan)


async def test_secret_columns_are_masked_everywhere_and_come_back(database):
    schema = """CREATE TABLE users (api_token text PRIMARY KEY, password_hash text, ssn text, name text);
    INSERT INTO users VALUES ('hidden-1', 'hidden-2', 'hidden-3', 'Ann')"""
    db = await database(schema, policy="tools: {db.execute_sql: {sql: {redact: ssn}}}\naudit: {arguments: true}")
    plan = await round_trip(db, "DELETE FROM users", {"users": {"delete": 1}})
    masked = dict.fromkeys(["api_token", "password_hash", "ssn"], "[redacted]")
    assert plan["changes"][0]["before"] == masked | {"name": "Ann"}
    unread = await db.plan("DELETE FROM users WHERE ssn::int = 1")
    run = await db.write("DELETE FROM users")
    db.psql("ALTER TABLE users ADD CHECK (name <> 'Ann')")
    assert "invalid input syntax" in unread["notice"]
    refused = await db.undo(run)
    assert "violates check" in refused["reason"]
    log = await db.guarded.log()
    records = [await db.guarded.ledger.plans.get(each) for each in {row["plan_id"] for row in log} - {None}]
    steps = [step for each in records for step in await db.guarded.ledger.steps(each.id)]
    shown = str(
        [unread, refused, log, records, [(each.shown, each.changes, each.undo_calls, each.subject) for each in steps]]
    )
    assert "DELETE FROM users" in shown
    assert "hidden-" not in shown
    assert "cutonce.given" not in shown


async def test_an_undo_lowers_no_gate_until_the_policy_trusts_it(database):
    db = await database(SHOP, policy="gates: {undoable: allow}")
    assert (await db.plan("INSERT INTO notes (body) VALUES ('x')"))["status"] == "planned"
    assert (await db.plan("INSERT INTO orders (customer_id, status) VALUES (1, '')"))["status"] == "needs_approval"
    db = await database(SHOP, policy="gates: {undoable: allow}", **TRUSTING)
    assert (await db.plan("DELETE FROM customers WHERE id = 1000 RETURNING id"))["rows"] == [{"id": 1000}]
    assert (await db.plan("DELETE FROM customers WHERE id = 7"))["status"] == "needs_approval"
    assert (await db.plan("DROP TABLE notes"))["status"] == "needs_approval"


async def test_a_preview_shows_no_row_that_the_agent_may_not_read(database):
    rule = """deny: [{tools: db.execute_sql, when: "args.sql.contains('payments')"}]"""
    plan = await (await database(SHOP, policy=rule)).plan("DELETE FROM orders WHERE id = 1")
    assert plan["changeCounts"]["payments"] == {"delete": 1}
    assert "1.99" not in json.dumps(plan)
    assert "the policy denies reading its rows" in plan["notice"]


@on_both
async def test_rewind_takes_back_writes_that_build_on_each_other(database):
    db = await database(SHOP, **TRUSTING)
    before = db.dump()
    for sql in [
        "INSERT INTO customers (email) VALUES ('O''Brien')",
        "INSERT INTO orders (customer_id, status) VALUES (1001, 'new')",
        "UPDATE orders SET status = 'paid' WHERE customer_id = 1001",
        "INSERT INTO notes (body) VALUES " + ", ".join(f"('note {n}')" for n in range(2000)),
        "DELETE FROM customers WHERE id >= 1000",
    ]:
        await db.write(sql)
    done = await cutonce("rewind", "--yes", "-c", db.guarded.path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert db.dump() == before


@on_both
async def test_init_chooses_the_pack_and_lean_trusts_its_undos(pack, postgres, tmp_path):
    servers = {"db": backend(pack, postgres.new_database())}
    if pack == "dbhub":
        servers["other"] = backend(pack, f"sqlite://{tmp_path}/other.db")
    entries = {name: {"command": each["command"], "env": each["env"]} for name, each in servers.items()}
    (client := tmp_path / "client.json").write_text(json.dumps({"mcpServers": entries}))
    await cutonce("init", client, "--lean", cwd=tmp_path)
    written = yaml.safe_load((tmp_path / "cutonce.yaml").read_text())["backends"]
    assert (written["db"]["pack"], written["db"]["vars"]) == (pack, {"trustUndo": True})
    assert "pack" not in written.get("other", {})
