"""What the ledger keeps of results, and what it must not."""

import json

import pytest

from cutonce.calls.answers import of_value
from cutonce.ledger.outlines import MAX_ITEMS, MAX_VALUES, outline, short_digest
from cutonce.ledger.tables import calls, catalogs
from cutonce.values.json_paths import leaves
from cutonce.values.masking import Mask
from tests.support.harness import STORE


def sketch(value):
    return outline(of_value(value), Mask(frozenset(["hunter22"])), ["pin"])


async def stored(proxy, table=calls):
    await proxy.log()
    return await proxy.ledger.database.rows(table.select())


def test_an_outline_has_the_shape_and_none_of_the_values():
    assert sketch({"rows": [{"id": 7.0, "who": "Ann"}], "ann@example.com": 1}) == {
        "data": {"rows": [{"id": short_digest("7"), "who": short_digest("Ann")}]}
    }
    assert sketch("[FILE] a b\n\nplain")["lines"] == {
        "": [short_digest("[FILE] a b"), short_digest("plain")],
        "[FILE] ": [short_digest("a b")],
    }


def test_secrets_leave_no_digest():
    found = sketch({"pin": 123, "accessToken": "t", "note": "it is hunter22", "hunter22": 1, "id": 5})
    assert found == {"data": {"note": None, "id": short_digest(5)}}
    assert sketch("Made user 12 with hunter22") == {"text": None}


@pytest.mark.parametrize(
    "value",
    [
        {"rows": [{f"f{n}": n for n in range(30)}] * 5000, "id": "last"},
        {f"k{n}": n for n in range(50_000)},
        {"rows": [[[1] * 40] * 40] * 40},
        json.loads('{"a":' * 300 + "1" + "}" * 300),
        "- line\n" * 2000,
        "x" * (1 << 20),
    ],
    ids=["wide rows", "many keys", "cube", "deep", "lines", "long"],
)
def test_an_outline_is_small_however_large_the_result(value):
    found = sketch(value)
    assert 0 < len(list(leaves(found))) <= MAX_VALUES + MAX_ITEMS
    if isinstance(value, dict) and "id" in value:
        assert found["data"]["id"] == short_digest("last")


async def test_a_row_holds_an_outline_and_not_the_result(either_ledger, store, guard):
    store.data["a"] = "a private thought"
    await (proxy := await guard(STORE)).call("get", key="a")
    [row] = await stored(proxy)
    assert json.loads(row["outline"]) == {"data": {"value": short_digest("a private thought")}}
    assert "private" not in str(row)


@pytest.mark.parametrize("audit", ["{arguments: false}", "{outlines: false}"])
async def test_audit_settings_turn_outlines_off(audit, store, guard):
    await (proxy := await guard(STORE, f"audit: {audit}")).call("get", key="a")
    assert [row["outline"] for row in await stored(proxy)] == [None]


async def test_a_catalog_is_kept_as_long_as_calls_to_it(store, guard):
    await (proxy := await guard(STORE)).call("get", key="a")
    await proxy.log()
    proxy.clock.ahead = 40 * 86400
    await proxy.call("get", key="a")
    await proxy.log()
    await proxy.ledger.drop_older_than(86400)
    assert (len(await stored(proxy)), len(await stored(proxy, catalogs))) == (1, 1)
    proxy.clock.ahead *= 2
    await proxy.ledger.drop_older_than(86400)
    assert await stored(proxy, catalogs) == []


async def test_a_secret_under_the_wrong_name_is_not_logged(store, guard):
    tools = "tools: {s.put: {redact: value}, s.create: {redact: value, hidden: true}}\nbuiltins: [batch]"
    proxy = await guard(STORE, tools)
    await proxy.call("put", key="a", Value="hunter22")
    await proxy.call("put", arguments={"key": "a", "value": "hunter22"})
    await proxy.call("create", Value="hunter22")
    await proxy.call("batch", calls=[{"tool": "put", "arguments": {"key": "a", "value": "hunter22"}}])
    rows = await stored(proxy)
    assert len(rows) == 4 and "hunter22" not in str(rows)
