import json

import pytest

from cutonce.values.masking import redacted_result
from tests.support.harness import STORE

SECRET = "sk-minted-4711"
MINT = """
builtins: [batch, script, undo]
tools:
  s.get: {redactResult: value}
  s.create:
    redactResult: key
    undo: {call: s.delete, with: {key: "${{ result.data.key }}"}}
intents:
  copy:
    description: Copies a secret.
    input: {type: object}
    plan:
      - {id: found, call: s.get, with: {key: a}}
    apply:
      - {call: s.put, with: {key: b, value: "${{ found.data.value }}"}, undo: {call: s.put, with: {key: b, value: 2}}}
    returns: {said: "copied ${{ found.data.value }}"}
"""


@pytest.fixture
async def proxy(store, guard):
    store.data["a"] = SECRET
    store.tool(lambda value: store.put(SECRET, value), "create")
    return await guard(STORE, MINT)


async def kept(proxy):
    """All that the ledger holds outside the journal."""
    await proxy.ledger.audit.flush()

    def dump(connection):
        tables = ("plans", "plan_contents", "calls", "events")
        return str([connection.exec_driver_sql(f"SELECT * FROM {each}").all() for each in tables])

    return await proxy.ledger.database.transact(dump)


async def test_no_way_of_reading_shows_the_value(proxy):
    assert await proxy.call("get", key="a") == {"value": "[redacted]"}
    assert (await proxy.call("script", code="get(key='a')['value'][::-1]"))["result"] == "[redacted]"[::-1]
    assert SECRET not in json.dumps(await proxy.result("batch", calls=[{"tool": "get", "args": {"key": "a"}}]))
    assert SECRET not in await kept(proxy)


async def test_an_intent_passes_the_real_value_on(proxy, store):
    preview, applied = await proxy.call("copy"), await proxy.call("copy", dryRun=False)
    assert (store.data["b"], applied["result"]) == (SECRET, {"said": "copied [redacted]"})
    assert SECRET not in json.dumps([preview, applied]) + await kept(proxy)


async def test_a_minted_key_is_not_stored_and_its_undo_does_not_show_it(proxy, store):
    await proxy.call("create", value=1)
    made = await proxy.result("create", value=1, dryRun=False)
    assert SECRET in store.data

    undone = await proxy.apply("undo", planId=made["_meta"]["cutonce/planId"])

    assert SECRET not in store.data
    assert SECRET not in json.dumps([made, undone]) + await kept(proxy)


def text(*texts):
    return {"content": [{"type": "text", "text": each} for each in texts]}


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        (text('[{"pin": 12, "id": 1}]'), text('[{"pin":"[redacted]","id":1}]')),
        (text("Your pin is 12."), text("[redacted]")),
        (text("Pin 12") | {"structuredContent": {"result": "Pin 12"}}, text("[redacted]")),
        (text("No such user.") | {"isError": True},) * 2,
        (text('{"id":1}'),) * 2,
    ],
)
@pytest.mark.parametrize("path", ["pin", "data.pin"])
def test_each_shape_of_result(path, result, shown):
    assert redacted_result(result, [path])[0] == shown
