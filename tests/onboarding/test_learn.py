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
    assert [counts[each] for each in ("drafted", "with an undo", "verified", "confirmed")] == [7, 4, 4, 1], details

    def rows():
        [path] = (each for each in home.rglob("*.db") if each.name != "ledger.db")
        with closing(sqlite3.connect(path)) as database:
            return list(database.iterdump())

    before, servers = rows(), {"tasks": {"command": str(program), "cwd": str(home)}}
    done = await command("init", save("mcp.json", {"mcpServers": servers}))
    assert "`cutonce learn tasks`" in done.stderr
    done = await command("learn", "tasks")
    assert (done.exit_code, rows()) == (0, before)
    assert "create_project gets a preview and no undo, as no tool is known to remove what it makes." in done.stderr
    assert "This rule would overrule the pack for update_task." in done.stderr
    assert "It has: tasks." in (await command("learn", "task")).stderr


@pytest.fixture
async def shop(host):
    fake = Fake()
    items = fake.items = {1: {"id": 1, "name": "nails", "stock": 4, "color": "grey"}}
    items[3] = {"id": 3, "name": "unlisted", "stock": 9, "color": "grey"}

    @fake.tool
    def list_items():
        return {"items": [each for each in items.values() if each["stock"] != 9]}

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
        if found := [each for each in items.values() if each["name"] == name]:
            return found[0]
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
        ("add_item", {"name": "nails"}, "item/1 may have existed before, so it stays"),
        ("add_item", {"name": "unlisted"}, "item/3 may have existed before, so it stays"),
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
    assert shop.items.keys() >= {1, 3}


async def test_an_unknown_verb_is_an_update_only_if_it_is_described_as_setting_a_text(shop, command, save):
    def by_name(id: int, name: str): ...
    def by_stock(id: int, stock: int): ...

    shop.tool(by_name, "retitle_item", description="Sets an item's name.")
    shop.tool(by_stock, "restock_item", description="Changes an item's stock by an amount.")
    shop.tool(by_name, "send_item", description="Sets the name of an item's buyer, and ships it.")
    shop.tool(by_name, "review_item", description="Leaves a review under a name.")
    save("cutonce.yaml", POLICY)
    pack = (await command("learn", "shop")).stdout
    assert [verb for verb in ("retitle", "restock", "send", "review") if f"self.{verb}_item" in pack] == ["retitle"]


async def test_the_key_of_a_part_is_not_taken_for_the_key_of_its_thing(shop, command, save):
    @shop.tool
    def update_item_label(label_id: int, name: str): ...

    save("cutonce.yaml", POLICY)
    assert "update_item_label is left out" in (await command("learn", "shop")).stderr


async def test_check_names_a_list_that_the_backend_lacks(shop, command, save):
    save("cutonce.yaml", POLICY)
    pack = save("shop.yaml", (await command("learn", "shop")).stdout.replace("list_items", "list_wares"))
    save("cutonce.yaml", POLICY.replace("}}", f", pack: '{pack}'}}}}"))
    done = await command("check")
    assert (done.exit_code, "list_wares" in done.output) == (2, True), done.output
