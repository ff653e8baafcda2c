import asyncio
import json

import aiohttp
import asyncpg
import pytest

from cutonce.errors import UserError
from cutonce.ledger import audit, stream
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.stream import Cursor
from tests.support.approving import AGENT_KEY, AUTH
from tests.support.harness import STORE
from tests.support.processes import cutonce

REPLACE = """
tools:
  s.put: {redact: value}
intents:
  replace:
    description: Replaces a value.
    input: {type: object, properties: {secret: {type: string}}}
    gate: approve
    plan:
      - {id: old, call: s.get, with: {key: a}}
    apply:
      - call: s.put
        with: {key: a, value: "${{ args.secret }}"}
        undo: {call: s.put, with: {key: a, value: "${{ old.data.value }}"}}
"""


async def lines(ledger, after=None):
    await ledger.audit.flush()
    return [line async for line in stream.stream(ledger.database, after and Cursor.parse(after), follow=False)]


async def test_the_stream_has_calls_backend_calls_decisions_and_failed_sign_ins(either_ledger, store, guard):
    proxy = await guard(STORE, REPLACE, AUTH, http=True)
    await proxy.call("get", key="b")
    applied = await proxy.apply("replace", secret="hunter2")
    async with aiohttp.ClientSession() as http:
        for _ in range(3):
            await http.get(f"{proxy.url}/v1/tools", params={"format": "openai"}, headers={"X-API-Key": AGENT_KEY + "x"})
    await proxy.ledger.audit.flush()
    await cutonce("freeze")

    printed = (await cutonce("log", "--events")).stdout

    found = [json.loads(line) for line in printed.splitlines()]
    of = lambda kind: [each for each in found if each["event"] == kind]  # noqa: E731
    assert [each["status"] for each in of("call")] == ["passed", "needs_approval", "applied"]
    sent = [(each["tool"], each["via"], each["args"]["key"], each["planId"]) for each in of("backend_call")]
    assert sent == [(tool, "replace", "a", applied["planId"]) for tool in ("s.get", "s.get", "s.put")]
    assert [(each["who"], each["planId"]) for each in of("approved")] == [("approver", applied["planId"])]
    assert (sum(each["count"] for each in of("sign_in_failed")), len(of("frozen"))) == (3, 1)
    assert "hunter2" not in printed and AGENT_KEY not in printed
    assert (await cutonce("log", "--events", "--after", found[-1]["cursor"])).stdout == ""


async def test_a_reader_can_resume_after_any_line(store, guard, monkeypatch):
    monkeypatch.setattr(stream, "_PAGE", 3)
    proxy = await guard(STORE, REPLACE)
    for i in range(3):
        await proxy.apply("replace", secret=f"secret {i}")
        await asyncio.gather(*(proxy.call("keys") for _ in range(4)))
    whole = await lines(proxy.ledger)
    assert [each["event"] for each in whole].count("call") == 18
    for i, line in enumerate(whole):
        assert await lines(proxy.ledger, line["cursor"]) == whole[i + 1 :]


async def test_a_row_that_commits_late_is_not_passed_over(postgres):
    url = postgres.new_database()
    async with Ledger(url) as ledger:
        slow, quick = await asyncpg.connect(url), await asyncpg.connect(url)
        await slow.execute("BEGIN; INSERT INTO events (at, kind) VALUES (1, 'slow')")
        await quick.execute("INSERT INTO events (at, kind) VALUES (2, 'quick')")
        reading = asyncio.create_task(lines(ledger))
        await asyncio.wait([reading], timeout=0.3)
        await slow.execute("COMMIT")
        assert [each["event"] for each in await reading] == ["slow", "quick"]
        await asyncio.gather(slow.close(), quick.close())


async def test_only_a_reader_that_missed_rows_hears_that_they_were_dropped(either_ledger, store, guard):
    proxy = await guard(STORE)
    for _ in range(2):
        await proxy.call("keys")
    behind, up_to_date = (each["cursor"] for each in await lines(proxy.ledger))
    await proxy.ledger.drop_older_than(-1)
    await proxy.call("get", key="a")

    for cursor, expected in ((behind, ["dropped", "call"]), (up_to_date, ["call"]), (None, ["call"])):
        assert [each["event"] for each in await lines(proxy.ledger, cursor)] == expected


async def test_rows_that_found_no_room_are_counted(store, guard, monkeypatch):
    proxy = await guard(STORE)
    with monkeypatch.context() as patch:
        patch.setattr(audit, "_MAX_WAITING", 0)
        await proxy.call("keys")
    assert [(each["event"], each["count"]) for each in await lines(proxy.ledger)] == [("dropped", 1)]


async def test_a_follower_gets_what_comes_later(store, guard):
    proxy = await guard(STORE)
    following = stream.stream(proxy.ledger.database, None, follow=True)
    for tool, args in (("keys", {}), ("get", {"key": "a"})):
        line, _ = await asyncio.gather(anext(following), proxy.call(tool, **args))
        assert line["tool"] == tool
    await following.aclose()


@pytest.mark.parametrize(("cursor", "said"), [("7", "not a cursor"), ("9-9", "another ledger")])
async def test_a_wrong_cursor_is_refused(cursor, said, either_ledger):
    async with Ledger(either_ledger) as ledger:
        with pytest.raises(UserError, match=said):
            await lines(ledger, cursor)
