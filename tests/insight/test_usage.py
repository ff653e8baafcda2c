"""`usage`, and the advice that `suggest` draws from it."""

import pytest

from cutonce.catalog.snapshots import definition_bytes
from cutonce_adapters.wire import encode
from tests.support.fake import Fake
from tests.support.harness import STORE

GUARDED = """
deny: [{tools: s.put, when: args.key == 'a', reason: "Not a.\\e[2J"}]
tools: {s.create: {hidden: true}}
tripwires: {drop_all: {description: Drops everything.}, wipe: {}}
"""


@pytest.fixture
async def used(store, guard):
    proxy = await guard(STORE, GUARDED)
    proxy.clock.ahead = -7200
    await proxy.result("keys")
    proxy.clock.ahead = 0
    for key in ("a", "a", "a", "b", "missing"):
        await proxy.result("get", key=key)
    for _ in range(3):
        await proxy.result("put", key="a", value=1)
        await proxy.result("drop_all")
    await proxy.result("\x1b[2J")
    await proxy.result("other")
    await proxy.log()
    return proxy


async def test_usage_counts_by_tool(either_ledger, store, used, command):
    report = await command("usage", "--json")
    counts = {each["tool"]: (each["calls"], each["errors"], each["refusals"]) for each in report["tools"]}
    assert counts == {
        "get": (5, 1, 0),
        "drop_all": (3, 0, 3),
        "put": (3, 0, 3),
        "(unknown names)": (2, 0, 2),
        "keys": (1, 0, 0),
    }
    get, rows = report["tools"][0], [row for row in await used.log() if row["tool"] == "get"]
    assert get["resultBytes"] == sum(row["result_bytes"] for row in rows)
    assert get["definitionBytes"] == len(encode(store.tools["get"]))
    times = sorted(1000 * row["seconds"] for row in rows)
    assert (get["medianMs"], get["p95Ms"]) == pytest.approx((times[2], times[4]), rel=0.06)
    assert [each["tool"] for each in report["neverCalled"]] == ["delete", "wipe"]
    before, after = (definition_bytes(each.values()) for each in (store.tools, used.tools))
    assert report["definitionBytes"] == {"before": before, "after": after}

    printed = await command("usage")
    assert "█" * 12 in printed and "wipe (tripwire)" in printed and f"{after:,} after" in printed


async def test_definitions_count_only_what_a_model_reads(store, guard, command):
    read = {name: dict(tool, description="Does it.") for name, tool in store.tools.items()}
    unread = {"outputSchema": {"type": "object", "description": "x" * 500}, "title": "T", "_meta": {"a": 1}}
    store.tools = {name: tool | unread for name, tool in read.items()}
    proxy = await guard(STORE)
    await proxy.result("get", key="a")
    await proxy.log()
    report = await command("usage", "--json")
    assert report["tools"][0]["definitionBytes"] == len(encode(read["get"]))
    sizes = report["definitionBytes"]
    assert sizes["before"] == sum(len(encode(tool)) for tool in read.values()) < sizes["after"]
    assert sizes["after"] == sum(each["definitionBytes"] for each in report["tools"] + report["neverCalled"])


async def test_since(used, command):
    assert "keys" in [each["tool"] for each in (await command("usage", "--since", "1h", "--json"))["neverCalled"]]
    assert (await command("usage", "--since", "2020-01-31", "--json"))["calls"] == 14
    assert "no calls" in await command("usage", "--since", "2999-01-01T00:00+02:00")
    assert "like `30m`" in await command("usage", "--since", "lately", exits=2)


async def test_an_empty_ledger(command, write_policy):
    assert (await command("usage", "--json"))["calls"] == 0
    assert (await command("suggest", "--json"))["drafts"] == []
    assert (await command("replay", "-c", write_policy(STORE), "--json"))["calls"] == 0


async def test_advice_never_names_a_tripwire(either_ledger, used, command):
    advice = await command("suggest", "--json")
    assert [each["target"] for each in advice["unused"]] == ["s.delete"]
    assert advice["refused"] == [{"tool": "put", "calls": 3, "refusals": 3, "reason": "Not a.\x1b[2J"}]
    printed = await command("suggest")
    assert "Not a.\\x1b[2J" in printed and "drop_all" not in printed and "wipe" not in printed


async def test_tools_that_overlap(host, guard, command):
    fake = await host(Fake(), "S_URL")
    for name, description in {
        "get_user": "Get a user.",
        "fetch_user_by_email": "Fetch the user with an email address.",
        "get_user_orders": "Get a user's orders.",
        "delete_user": "Delete a user.",
        "list_users": "List users.",
        "search_users": "Search users by name.",
        "read_file": "Read the contents of a file as text.",
        "read_text_file": "Read the contents of a file from disk as text.",
    }.items():
        fake.tool(lambda: "", name, description=description)
    proxy = await guard('version: 1\nbackends: {s: {url: "${S_URL}"}}\ntripwires: {get_users: {}}')
    await proxy.result("get_user")
    await proxy.log()
    assert sorted(sorted(each["tools"]) for each in (await command("suggest", "--json"))["overlapping"]) == [
        ["fetch_user_by_email", "get_user"],
        ["list_users", "search_users"],
        ["read_file", "read_text_file"],
    ]
