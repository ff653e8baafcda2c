"""The ledger by itself. What is not particular to one database runs on both."""

import asyncio
import contextlib
import os
import sqlite3
import threading
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cutonce.approvals import actions
from cutonce.errors import NotPossible, UserError
from cutonce.ledger import database, migrate, tables
from cutonce.ledger.audit import CallRecord
from cutonce.ledger.journal import LeaseLost
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.location import ledger_url
from cutonce.ledger.records import TRANSITIONS, LedgerError, PlanRecord, State, StepState
from cutonce.policy.fields import Gate, Risk
from tests.support.harness import Clock
from tests.support.processes import cutonce
from tests.support.programs import free_port

AWKWARD = {"z": "nul\0 'quote' %s é 😀", "a": [2**70, 1.5, None]}


@pytest.fixture
async def ledger(either_ledger):
    async with Ledger(either_ledger, Clock()) as ledger:
        yield ledger


async def add(ledger, state=State.PENDING, **fields):
    now = ledger.clock()
    defaults = {"caller": "agent", "tool": "put", "args": {}, "call_key": "key", "backend_ids": {}, "fingerprint": "f"}
    defaults |= {"risk": Risk.REVERSIBLE, "gate": Gate.CONFIRM, "shown": [], "calls": []}
    record = PlanRecord(state=state, **defaults | {"created_at": now, "expires_at": now + 900} | fields)
    return record if await ledger.plans.add(record) else None


def call(at, **fields):
    blank = dict.fromkeys(CallRecord._fields) | {"caller": "agent", "tool": "get", "status": "passed", "error": False}
    return CallRecord(**blank | {"at": at, "seconds": 0.1, "result_bytes": 1} | fields)


async def test_the_migrations_build_the_schema_that_the_code_uses(ledger):
    def differences(connection):
        def is_used(item, name, kind, *_):
            return "undoes" not in (item.columns if kind == "unique_constraint" else [name])

        options = {"version_table": "ledger_version", "include_object": is_used}
        context = MigrationContext.configure(connection, opts=options)
        return compare_metadata(context, tables.metadata), context.get_current_revision()

    def rebuild(connection):
        tables.metadata.drop_all(connection)
        connection.exec_driver_sql("DELETE FROM ledger_version")
        migrate.migrate(connection)

    assert await ledger.database.transact(differences) == ([], tables.VERSION)
    await ledger.database.transact(rebuild)
    assert await ledger.database.transact(differences) == ([], tables.VERSION)


async def test_processes_can_create_one_ledger_at_the_same_time(either_ledger):
    Path("cutonce.yaml").write_text("version: 1")
    done = await asyncio.gather(*(cutonce("serve", "--stdio") for _ in range(3)))
    assert [(each.returncode, each.stderr) for each in done] == [(0, "")] * 3
    assert (await cutonce("pending", "--json")).stdout.strip() == "[]"


async def test_a_newer_format_is_refused(ledger, either_ledger):
    await ledger.database.change(sa.text("UPDATE ledger_version SET version_num = '99'"))
    with pytest.raises(LedgerError, match=r"has format 99.*Upgrade Cutonce"):
        await Ledger(either_ledger).__aenter__()


async def test_values_come_back_as_they_went_in(ledger):
    record = await add(ledger, args=AWKWARD, impact=AWKWARD, roles=["ops"])
    stored = await ledger.plans.get(record.id)
    assert (stored, list(stored.args)) == (record, ["z", "a"])
    ledger.audit.add(call(1.0, tool="a\0b"))
    await ledger.audit.flush()
    assert [row["tool"] for row in await ledger.audit.latest(9)] == ["a␀b"]


async def test_only_the_transitions_in_the_table_happen(ledger):
    for source in State:
        for target in set().union(*TRANSITIONS.values()) - {State.EXPIRED}:
            record = await add(ledger, source)
            assert await ledger.plans.move(record.id, target) == (target in TRANSITIONS.get(source, ()))


async def test_a_plan_runs_neither_unapproved_nor_expired(ledger):
    unapproved, old = await add(ledger, gate=Gate.APPROVE), await add(ledger, State.APPROVED)
    assert not await ledger.plans.move(unapproved.id, State.RUNNING)
    assert not await ledger.plans.move(old.id, State.EXPIRED)
    ledger.clock.ahead = 901
    assert not await ledger.plans.move(old.id, State.RUNNING)


async def test_of_fifty_racers_on_two_connections_one_wins(ledger, either_ledger):
    async with Ledger(either_ledger) as other:
        both = [ledger, other] * 25
        [record] = filter(None, await asyncio.gather(*(add(each, live_key="one call") for each in both)))
        assert sum(await asyncio.gather(*(each.plans.move(record.id, State.RUNNING) for each in both))) == 1


@pytest.mark.parametrize(
    ("path", "refused"),
    [
        ("", "undone"),
        ("failed", "undoing"),
        ("done", "failed"),
        ("done left", "done"),
        ("unknown unknown", "failed"),
        ("done undoing undo_failed undoing undone undoing done", "sending"),
    ],
)
async def test_a_step_moves_only_as_its_table_allows(ledger, path, refused):
    journal = ledger.journal((await add(ledger, State.RUNNING, owner="me")).id, "me", 15)
    step = await journal.begin(tool="s.put", args={}, shown={})
    for state in path.split():
        await journal.mark(step, StepState(state))
    last = step.state
    with pytest.raises(LedgerError, match=f"is `{last}`, and cannot become `{refused}`"):
        await journal.mark(step, StepState(refused), error="It was written.")
    assert [(each.state, each.error) for each in await ledger.steps(journal.plan_id)] == [(last, None)]


async def test_a_former_owner_can_write_nothing(ledger):
    record = await add(ledger, State.RUNNING, owner="first", lease_until=ledger.clock() + 15)
    journal = ledger.journal(record.id, "first", 15)
    step = await journal.begin(tool="s.put", args=AWKWARD, shown={})
    assert not await ledger.plans.take_over(record.id, "second", 15)
    ledger.clock.ahead = 16
    assert await ledger.plans.take_over(record.id, "second", 15)
    for attempt in (journal.hold(), journal.mark(step, StepState.DONE), journal.begin(tool="s.put", args={}, shown={})):
        with pytest.raises(LeaseLost):
            await attempt
    assert not await ledger.plans.move(record.id, State.APPLIED, by_owner="first")
    assert [(each.state, each.args) for each in await ledger.steps(record.id)] == [(StepState.SENDING, AWKWARD)]


async def test_retention_never_drops_what_runs_or_needs_attention(ledger):
    records = {state: await add(ledger, state, owner="owner") for state in State}
    finished = await add(ledger, State.RUNNING, owner="owner")
    await ledger.journal(finished.id, "owner", 15).begin(tool="s.put", args={"secret": 1}, shown={})
    await ledger.plans.move(finished.id, State.APPLIED)
    ledger.audit.add(call(ledger.clock(), tool="old"))
    ledger.clock.ahead = 5000
    recent = await add(ledger, State.APPLIED)
    ledger.audit.add(call(ledger.clock(), tool="recent"))
    await ledger.audit.flush()

    await ledger.drop_older_than(3600)
    assert [state for state, each in records.items() if await ledger.plans.get(each.id)] == [
        "running",
        "needs_attention",
    ]
    assert (await ledger.steps(finished.id), await ledger.plans.get(recent.id)) == ([], recent)
    assert [row["tool"] for row in await ledger.audit.latest(9)] == ["recent"]


async def test_a_prefix_is_text_and_must_be_unique(ledger):
    await add(ledger, id="abc1"), await add(ledger, id="abd2")
    assert (await ledger.plans.find(" ABC ")).id == "abc1"
    for prefix, cause in [("ab", "More than one"), ("%", "no plan"), ("a_c", "no plan"), ("", "no plan"), ("\0", "no")]:
        with pytest.raises(NotPossible, match=cause):
            await ledger.plans.find(prefix)


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("sqlite:///a.db", "sqlite:////policies/a.db"),
        ("sqlite:////var/a.db", "sqlite:////var/a.db"),
        ("sqlite:///~/a.db", f"sqlite:///{Path.home()}/a.db"),
        ("sqlite://a.db", "sqlite:////policies/a.db"),
        ("sqlite:///a.db?timeout=5", "sqlite:////policies/a.db"),
        ("~nobody-at-all/a.db", "sqlite:////policies/~nobody-at-all/a.db"),
        ("state/a.db", "sqlite:////policies/state/a.db"),
        ("postgres://u@h/d?sslmode=require", "postgres://u@h/d?sslmode=require"),
    ],
)
def test_a_url_works_as_people_type_it(monkeypatch, written, url):
    monkeypatch.delenv("CUTONCE_LEDGER")
    assert ledger_url(written, Path("/policies")) == url


@pytest.mark.parametrize("written", ["sqlite://", "sqlite:///:memory:", ":memory:"])
def test_a_ledger_in_memory_is_refused(monkeypatch, written):
    monkeypatch.setenv("CUTONCE_LEDGER", written)
    with pytest.raises(UserError, match="cannot be in memory"):
        ledger_url(None, Path())


async def test_an_empty_file_in_any_folder_becomes_a_private_ledger(tmp_path, monkeypatch):
    monkeypatch.delenv("CUTONCE_LEDGER")
    (folder := tmp_path / "why? 100%25 é").mkdir()
    (file := folder / "a.db").touch(0o644)
    async with Ledger(ledger_url("a.db", folder)):
        assert {each.stat().st_mode & 0o777 for each in folder.iterdir()} == {0o600}
    assert file.stat().st_size


async def test_a_file_that_is_locked_against_readers_is_given_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE", 0.05)
    with contextlib.closing(sqlite3.connect(tmp_path / "own.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(LedgerError, match="locked"):
            await Ledger(f"sqlite:///{tmp_path}/own.db").__aenter__()


async def test_words_from_a_command_line_that_is_not_utf8_are_taken(ledger):
    record, latin = await add(ledger), os.fsdecode(b"caf\xe9")
    await actions.reject(ledger, record, latin, latin)
    assert (await ledger.plans.get(record.id)).reason == "caf?"
    assert (await ledger.plans.get(latin), await ledger.audit.latest(9, tool=latin, status=latin)) == (None, [])


async def test_a_ledger_that_cannot_be_opened_says_why_and_hides_its_password(tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database, and not to be touched. " * 9)
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.execute("CREATE TABLE orders (id)")
    orders = (tmp_path / "shop.db").read_bytes()
    for url, cause in [
        (f"sqlite:///{tmp_path}/shop.db", "another program's"),
        ("postgresql://ops:x@hunter22@127.0.0.1/ledger", "%40"),
        ("postgresql://ops:hunter22@127.0.0.1:99999/ledger", "must be a URL like"),
        (f"postgresql://ops:hunter22@127.0.0.1:{free_port()}/ledger", "failed"),
        ("mysql://ops:hunter22@127.0.0.1/ledger", "must be a URL like"),
        (f"sqlite:///{tmp_path}/notes.txt", "not a database"),
        (f"sqlite:///{tmp_path}/notes.txt/ledger.db", "Cannot create"),
    ]:
        with pytest.raises(UserError, match=cause) as raised:
            await Ledger(url).__aenter__()
        assert "hunter22" not in str(raised.value)
    assert (tmp_path / "notes.txt").read_text().startswith("Not a database")
    assert (tmp_path / "shop.db").read_bytes() == orders


async def test_audit_rows_wait_for_a_ledger_that_is_failing(tmp_path):
    async with Ledger(f"sqlite:///{tmp_path}/own.db") as ledger:
        other = sqlite3.connect(tmp_path / "own.db")
        other.execute("ALTER TABLE calls RENAME TO away")
        ledger.audit.add(call(1.0))
        await ledger.audit.flush()
        other.execute("ALTER TABLE away RENAME TO calls")
        other.close()
        ledger.audit.add(call(2.0))
        await ledger.audit.flush()
        assert [row["at"] for row in await ledger.audit.latest(9)] == [1.0, 2.0]


async def test_transactions_that_wait_together_share_a_commit_and_fail_alone(tmp_path):
    async with Ledger(f"sqlite:///{tmp_path}/ledger.db") as ledger:
        database, commits, busy, go = ledger.database, [], threading.Event(), threading.Event()

        def note(connection):
            commits.append(connection.exec_driver_sql("PRAGMA synchronous").scalar())

        def hold_up(connection):
            sa.event.listen(connection.engine, "commit", note)
            busy.set()
            go.wait()

        def write(number, connection):
            connection.execute(tables.horizons.insert(), {"source": str(number), "last_id": number})
            if number % 3 == 0:
                raise ValueError(number)

        async def committed(number):
            await database.transact(lambda connection: write(number, connection), durable=number == 5)
            with contextlib.closing(sqlite3.connect(tmp_path / "ledger.db")) as other:
                return other.execute("SELECT last_id FROM horizons WHERE last_id = ?", [number]).fetchone()[0]

        first = asyncio.create_task(database.transact(hold_up, durable=False))
        await asyncio.to_thread(busy.wait)
        writes = asyncio.gather(*map(committed, range(8)), return_exceptions=True)
        await asyncio.sleep(0)
        go.set()
        await first
        assert [each for each in await writes if not isinstance(each, ValueError)] == [1, 2, 4, 5, 7]
        full, normal = 2, 1
        assert commits == [normal, full]
        assert sorted(row["last_id"] for row in await database.rows(tables.horizons.select())) == [1, 2, 4, 5, 7]


async def test_a_step_and_its_undoing_wait_for_the_disk(tmp_path):
    async with Ledger(f"sqlite:///{tmp_path}/ledger.db") as ledger:
        journal = ledger.journal((await add(ledger, State.RUNNING, owner="me")).id, "me", 15)
        levels = []

        def note(connection):
            levels.append(connection.exec_driver_sql("PRAGMA synchronous").scalar())

        await ledger.database.transact(lambda connection: sa.event.listen(connection.engine, "commit", note))
        step = await journal.begin(tool="put", args={}, shown={})
        await journal.mark(step, StepState.DONE)
        await journal.mark(step, StepState.UNDOING)
        full, normal = 2, 1
        assert levels[-3:] == [full, normal, full]
