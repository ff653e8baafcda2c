"""A PostgreSQL ledger as people deploy it: behind PgBouncer, and by the URLs that `psql` takes."""

import asyncio
import socket

import pytest
import sqlalchemy as sa

from cutonce.errors import UserError
from cutonce.ledger import migrate, tables
from cutonce.ledger.ledger import Ledger
from tests.ledger.released.deployment import HERE
from tests.support.harness import STORE
from tests.support.processes import run
from tests.support.programs import free_port, need

TIMEOUT = sa.text("SHOW idle_in_transaction_session_timeout")


@pytest.fixture
async def pooled(postgres, monkeypatch):
    async with postgres.pgbouncer(port := free_port()):
        url = postgres.new_database().replace(str(postgres.port), str(port))
        monkeypatch.setenv("CUTONCE_LEDGER", url)
        yield url


async def scalar(url, query):
    async with Ledger(url) as ledger:
        return await ledger.database.transact(lambda connection: connection.scalar(query))


async def test_replicas_take_turns_through_pgbouncer(pooled, store, guard):
    running = []

    @store.tool
    async def put(key: str, value: int):
        running.append(key)
        await asyncio.sleep(0.02)
        store.data[key] = [*running]
        running.remove(key)
        return {}

    policy = STORE.replace("timeout:", "parallelWrites: false, timeout:")
    replicas = await asyncio.gather(*(guard(policy) for _ in range(3)))
    await asyncio.gather(*(replicas[i % 3].apply("put", key=f"k{i}", value=i) for i in range(9)))
    assert [store.data[f"k{i}"] for i in range(9)] == [[f"k{i}"] for i in range(9)]
    assert await replicas[0].apply("delete", key="a") == {"deleted": "a"}
    for _ in range(3):
        async with replicas[0].ledger.database.pages(sa.text("SELECT generate_series(1, 1200)")) as pages:
            assert [len(page) async for page in pages] == [500, 500, 200]


async def test_a_released_ledger_is_migrated_through_pgbouncer(pooled, postgres):
    direct = f"postgresql://test@127.0.0.1:{postgres.port}/{pooled.rpartition('/')[2]}"
    dump = (HERE / "postgresql.sql").read_text(encoding="utf-8")
    await run(need("psql"), "-X", "-v", "ON_ERROR_STOP=1", direct, stdin=dump, encoding="utf-8", check=True)
    version = sa.text(f"SELECT version_num FROM {migrate.VERSION_TABLE}")
    assert await scalar(pooled, version) == tables.VERSION
    assert await scalar(pooled, sa.text("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'")) == 0


async def test_a_frozen_transaction_is_bounded_and_the_bound_reaches_no_other_client(pooled):
    assert await scalar(pooled, TIMEOUT) == "10s"
    shown = await run(need("psql"), "-XAt", pooled, "-c", TIMEOUT.text, "-c", TIMEOUT.text, check=True)
    assert shown.stdout.split() == ["0", "0"]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://test@{up}/postgres?connect_timeout=10&channel_binding=prefer&gssencmode=disable",
        "postgresql://test@127.0.0.1:{closed},{up}/postgres?target_session_attrs=read-write",
        "postgres://test:a,b@127.0.0.1:{silent},{up}/postgres?connect_timeout=1",
        "postgresql:///postgres?user=test&host=127.0.0.1,127.0.0.1&port={closed},{port}&connect_timeout=0",
    ],
)
async def test_a_url_works_as_in_psql(postgres, url):
    name = postgres.new_database().rpartition("/")[2]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = {"port": postgres.port, "closed": free_port(), "silent": silent.getsockname()[1]}
        url = url.format(up=f"127.0.0.1:{postgres.port}", **ports).replace("/postgres?", f"/{name}?")
        query = sa.text("SELECT current_setting('application_name')")
        assert await scalar(f"{url}&fallback_application_name=ledger", query) == "ledger"


@pytest.mark.parametrize(
    "option",
    ["channel_binding=require", "connect_timeout=soon", "keepalives_idle=5", "port=x", "host=a:b", "sslmode=on"],
)
async def test_an_option_that_cannot_work_is_named(option):
    with pytest.raises(UserError, match=f"`{option.partition('=')[0]}`") as raised:
        await scalar(f"postgresql://ops:hunter22@127.0.0.1:{free_port()}/ledger?{option}", TIMEOUT)
    assert "hunter22" not in str(raised.value)
