"""`learn` on a real task server, and on a fake whose tools do other than their names say."""

import copy
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.learning import score
from tests.support.fake import Fake
from tests.support.programs import need

POLICY = "version: 1\nbackends: {shop: {url: '${URL}'}}"


async def test_a_real_servers_drafts_pass_verify_and_learning_writes_nothing(command, save, home):
    program = Path(need("ralph-mcp"))
    counts, details = await score("ralph-mcp", program.parent, home)
    assert [counts[each] for each in ("drafted", "readable and drafted", "verified")] == [6, 4, 4], details

    def rows():
        [path] = (each for each in home.rglob("*.db") if each.name != "ledger.db")
        with closing(sqlite3.connect(path)) as database:
            return list(database.iterdump())

    before, servers = rows(), {"tasks": {"command": str(program), "cwd": str(home)}}
    done = await command("init", save("mcp.json", {"mcpServers": servers}))
    assert "`cutonce learn tasks`" in done.stderr
    done = await command("learn", "tasks")
    assert (done.exit_code, rows()) == (0, before)
    assert "create_project is left out, as no tool is known to remove what it makes." in done.stderr
    assert "This rule would overrule the pack for update_task." in done.stderr
    assert "It has: tasks." in (await command("learn", "task")).stderr


@pytest.fixture
async def shop(host):
    fake = Fake()
    items = fake.items = {1: {"id": 1, "name": "nails", "stock": 4, "color": "grey"}}

    @fake.tool
    def list_items():
        return {"items": list(items.values())}

    @fake.tool
    def get_item(id: int):
        return items.get(id, "Item not found")

    @fake.tool
    def set_item_stock(id: int, stock: int):
        items[id]["stock"] += stock
        return "Done."

    @fake.tool
    def update_item(id: int, name: str):
        items[id] |= {"name": name, "color": ""}
        return "Done."

    @fake.tool
    def add_item(name: str):
        items[2] = {"id": 2, "name": name, "stock": 0, "color": ""}
        return {"id": 1}  # Of the request, and not of the item.

    @fake.tool
    def delete_item(id: int):
        return items.pop(id)

    return await host(fake, "URL")


@pytest.mark.parametrize(
    ("tool", "args", "why"),
    [
        ("set_item_stock", {"id": 1, "stock": 2}, "did not come back as it was, in stock"),
        ("update_item", {"id": 1, "name": "pins"}, "did not come back as it was, in color"),
        ("add_item", {"name": "pins"}, "did not show the new thing"),
    ],
)
async def test_a_wrong_draft_never_ends_as_undone(shop, command, save, guard, tool, args, why):
    save("cutonce.yaml", POLICY)
    before = copy.deepcopy(shop.items)
    pack = save("shop.yaml", (await command("learn", "shop")).stdout)
    assert shop.items == before

    g = await guard(POLICY.replace("}}", f", pack: '{pack}'}}}}"), "builtins: [undo]")
    plan = await g.call(tool, **args)
    await g.result(tool, **args, dryRun=False)
    answer = await g.call("undo", planId=plan["planId"])
    if answer["status"] == "planned":
        answer = await g.call("undo", planId=plan["planId"], dryRun=False)
    assert (answer["status"] in ("needs_attention", "invalid"), why in answer["reason"]) == (True, True), answer
    assert 1 in shop.items
