"""A plan's changes in real Chromium and on a terminal: of resources, of files and of rows."""

import json
import os
from types import SimpleNamespace

import pytest
from playwright.async_api import expect

from cutonce.approvals.plan_text import describe
from cutonce.backends.launcher import Launcher
from cutonce.calls.caller import LOCAL
from cutonce.engine.undoing.spans import close_span, open_span
from cutonce.ledger.ledger import Ledger
from cutonce.policy.client import hooks_policy
from cutonce.proxy.proxy import Proxy
from cutonce.server.console import standalone
from cutonce.server.console.sign_in import new_link
from tests.packs.test_postgres_rows import SHOP
from tests.support.databases import Database, psql
from tests.support.fake import Fake, ToolError
from tests.support.processes import cutonce
from tests.support.programs import need

POLICY = """
version: 1
builtins: [apply, script, undo]
limits: {unaskedChanges: 1000}
backends:
  ads: {url: "${FLOORS_URL}"}
resources:
  unit: {key: [id], read: ads.get_unit, value: result.data, update: ads.set_floor}
"""
RAISE = "for i in range({}):\n    set_floor(id=i, floor=2)\n"
AGENT = LOCAL.in_session("monday")
PHONE = {"width": 360, "height": 740}


class Floors(Fake):
    def __init__(self):
        super().__init__()
        self.floors = {i: 45 if i == 137 else 1 + i % 9 / 10 for i in range(200)}
        self.refused = set()
        self.on_write = {}
        """What someone else sets during the next write."""
        self.tool(self.get_unit)
        self.tool(self.set_floor)

    def get_unit(self, id: int):
        return {"id": id, "floor": self.floors[id]}

    def set_floor(self, id: int, floor: float):
        if (id, floor) in self.refused:
            raise ToolError("this unit is locked")
        self.floors, self.on_write = self.floors | self.on_write | {id: floor}, {}
        return {}


@pytest.fixture
async def floors(host):
    return await host(Floors(), "FLOORS_URL")


@pytest.fixture
def visit(stack, page):
    async def visit(proxy, path):
        url = await stack.enter_async_context(standalone.hosted(proxy.ledger, None, "127.0.0.1:0"))
        await page.goto(await new_link(proxy.ledger, "ada", url))
        await page.goto(f"{url}/console/{path}")

    return visit


async def run(proxy, count):
    plan = await proxy.call("script", AGENT, code=RAISE.format(count))
    await proxy.result("apply", AGENT, planId=plan["planId"])
    return plan["planId"]


async def test_the_one_floor_that_falls_stands_out_everywhere(floors, guard, page, visit):
    proxy = await guard(POLICY.replace("1000", "100"))
    plan = (await proxy.call("script", AGENT, code=RAISE.format(200)))["planId"]
    await page.set_viewport_size(PHONE)
    await visit(proxy, "")
    meta = page.locator(".requests .meta")
    assert await meta.evaluate("it => it.scrollWidth <= it.clientWidth")
    await page.get_by_role("link", name="and 197 more").click()
    await expect(page.locator(".counts li")).to_have_text(["200 \u00d7 unit changed"])
    odd, usual = await page.locator(".groups > li > .change").all()
    await expect(odd).to_contain_text("unit/137 Unlike the rest floor 45 → 2")
    await expect(usual).to_contain_text("unit (199) floor 1.0 to 1.8 → 2")
    await expect(odd).to_be_in_viewport(ratio=1)
    assert await page.evaluate("document.documentElement.scrollHeight") < 2000
    await page.get_by_text("The 200 real calls").click()
    await expect(page.locator(".calls li:visible")).to_have_count(200)

    brief, full = [(await cutonce("show", plan, *flags)).stdout for flags in ((), ("--full",))]
    for text in (brief, describe(await proxy.ledger.plans.get(plan))[:500]):
        assert "update unit/137 (unlike the rest in floor)\n    floor: 45 → 2\n  update unit (199)" in text
    assert (len(brief.splitlines()) < 40, full.count("ads.set_floor"), full.count("update unit/")) == (True, 200, 200)


async def test_an_undo_that_stops_halfway_is_finished_with_a_button(floors, guard, page, visit):
    proxy, before = await guard(POLICY), dict(floors.floors)
    await visit(proxy, f"plans/{await run(proxy, 12)}/undo")
    await expect(page.locator(".groups > li > .change")).to_contain_text("2 → 1.0 to 1.8")
    await expect(page.locator("#takesBack")).to_be_hidden()
    floors.refused.add((3, before[3]))
    await page.locator("#approve").click()
    await page.locator("#finish").wait_for()
    await expect(page.locator(".calls .stands").first).to_contain_text("id: 3")
    await expect(page.locator(".chip.restored").first).to_contain_text("Put back: ")
    floors.refused.clear()
    await page.get_by_role("link", name="Finish the undo").click()
    await page.locator("#approve").click()
    await expect(page.locator(".title .chip").first).to_have_text("Applied")
    assert floors.floors == before


async def test_the_write_that_stands_in_a_half_done_run_comes_first(floors, guard, page, visit):
    proxy = await guard(POLICY)
    floors.refused |= {(40, 2), (30, floors.floors[30])}
    await visit(proxy, f"plans/{(plan := await run(proxy, 50))}")
    await expect(page.locator(".calls li:visible").first).to_contain_text("id: 30")
    await expect(page.locator(".calls .stands").first).to_be_in_viewport()
    assert [i for i, floor in floors.floors.items() if floor == 2] == [30]
    assert "Changes that stand\n  unit: 1 updated\n" in (await cutonce("show", plan)).stdout


async def test_changes_that_were_not_made_say_so(floors, guard, page, visit):
    proxy = await guard(POLICY)
    floors.refused.add((8, 2))
    assert "Changes" not in (await cutonce("show", await run(proxy, 9))).stdout
    await visit(proxy, f"plans/{(await proxy.call('script', AGENT, code=RAISE.format(8)))['planId']}")
    await expect(page.locator(".changes h2")).to_have_text("Changes that it would make")
    await page.locator("#reject").click()
    await expect(page.locator(".changes h2")).to_have_text("Changes that it would have made")


async def test_an_undo_that_meets_a_conflict_as_it_runs_is_tried_again_with_a_button(floors, guard, page, visit):
    proxy, before = await guard(POLICY), dict(floors.floors)
    await visit(proxy, f"plans/{await run(proxy, 3)}/undo")
    floors.on_write = {0: 9}
    await page.locator("#approve").click()
    await expect(page.locator(".unfinished")).to_contain_text("The undo took nothing back.")
    assert [floors.floors[i] for i in range(3)] == [9, 2, 2]
    await page.get_by_role("link", name="Try again, leaving conflicts alone").click()
    await page.locator("#approve").click()
    await expect(page.locator(".title .chip").first).to_have_text("Applied")
    assert floors.floors == before | {0: 9}


@pytest.mark.parametrize("moved", [0, 1])
async def test_undoing_a_rewind_can_leave_a_conflict_alone(floors, guard, page, visit, moved):
    proxy = await guard(POLICY)
    await run(proxy, 3)
    await visit(proxy, "sessions/monday")
    await page.locator("#rewind").click()
    await page.locator("#rewinding").click()
    await page.locator("#undo").wait_for()
    floors.floors[moved] = 9
    await page.locator("#undo").click()
    if moved:  # Only the first check runs in the preview. A later one stops the run.
        await page.locator("#approve").click()
        await page.locator("#finish").click()
    await page.locator("#skip").click()
    await page.locator("#approve").click()
    await expect(page.locator(".title .chip").first).to_have_text("Applied")
    assert [floors.floors[i] for i in range(3)] == [9 if i == moved else 2 for i in range(3)]


async def test_files_are_grouped_in_a_plan_and_listed_in_a_session(guard, page, visit, tmp_path):
    (root := tmp_path / "project").mkdir()
    texts = {f"m{i}.py": "import new\nrun()\n" for i in range(8)}
    for name in texts:
        (root / name).write_text("import old\nrun()\n")
    (root / "schema.sql").write_text("one\n-- a/ghost\n")
    texts |= {"schema.sql": "one\n++ b/ghost\n", "a.lock": "pin\n" * 3000, "b.txt": "DB_PASSWORD=hunter2Xk9qLm4\n"}
    backend = {"pack": "filesystem", "command": need("mcp-server-filesystem"), "args": [str(root)]}
    proxy = await guard(f"version: 1\nbuiltins: [apply, batch]\nbackends: {json.dumps({'s': backend})}")
    calls = [{"tool": "write_file", "args": {"path": str(root / it), "content": text}} for it, text in texts.items()]
    plan = (await proxy.call("batch", AGENT, calls=calls))["planId"]
    await visit(proxy, f"plans/{plan}")
    await expect(page.locator(".counts li")).to_have_text(["9 files changed", "2 files added"])
    await expect(page.locator(".groups > li > .change").last).to_contain_text("import old → import new")
    assert "hunter2" not in await page.content()

    await proxy.result("apply", AGENT, planId=plan)
    await visit(proxy, "sessions?q=SCHEMA")
    await page.get_by_role("link", name="monday").click()
    await expect(files := page.locator(".files > li")).to_have_count(11)
    await expect(files.first.locator("summary")).to_contain_text(["Added"])
    await expect(files.first.locator(".lines")).to_have_text("+3,000 \u22120")
    await files.last.locator("summary").click()
    await expect(page.locator("#diff :is(.added, .removed):visible")).to_have_text(["--- a/ghost", "+++ b/ghost"])
    assert "hunter2" not in await page.content()
    rotated = await proxy.call("write_file", AGENT, path=str(root / "b.txt"), content="DB_PASSWORD=hunter2Zz7\n")
    await proxy.result("apply", AGENT, planId=rotated["planId"])
    for path in ("json", "", "undo"):
        await visit(proxy, f"plans/{rotated['planId']}/{path}".rstrip("/"))
        assert ("[redacted, new]" in (text := await page.content()), "hunter2" in text) == (True, False), path
    await visit(proxy, "sessions?q=absent")
    await expect(page.get_by_text("No session matches")).to_be_visible()


async def test_a_coding_agents_deletion_shows_in_the_list_and_the_session(stack, page, visit, tmp_path):
    (root := tmp_path / "project").mkdir()
    (root / "old.txt").write_text("one\n")
    ledger = await stack.enter_async_context(Ledger(os.environ["CUTONCE_LEDGER"]))
    proxy = await stack.enter_async_context(Proxy(hooks_policy(None), ledger, Launcher()))
    args = {"command": "make tidy", "cwd": str(root), "project": str(root)}
    await open_span(proxy.runtime, "call", await proxy.call("client.shell", args, AGENT))
    (root / "old.txt").unlink()
    for i in range(30):
        (root / f"new{i}.txt").write_text("")
    await close_span(proxy.runtime, "call")
    await visit(SimpleNamespace(ledger=ledger), "sessions")
    await expect(link := page.get_by_role("link", name="and 28 more; deleted")).to_contain_text("old.txt")
    await link.click()
    await expect(page.locator(".files li").first).to_contain_text("Deleted old.txt")
    await expect(page.locator(".files .create")).to_have_count(30)
    await page.locator("#rewind").click()
    await expect(page.locator(".counts li")).to_have_text(["30 to delete", "1 to bring back"])


async def test_a_deletion_shows_the_rows_that_it_takes_along(guard, postgres, page, visit):
    psql(url := postgres.new_database(), SHOP)
    db = await Database.start(guard, "dbhub", url)
    plan = await db.plan("DELETE FROM customers WHERE id = 7")

    await visit(db.guarded, "")
    await expect(page.locator(".sums .chip")).to_have_text(["4,521 to delete", "1 to change"])
    await visit(db.guarded, f"plans/{plan['planId']}")
    await expect(page.locator(".counts")).to_contain_text("904 \u00d7 orders deleted")
    names = ["orders/1005", "customers/7", "orders (903)", "payments (904)", "order_items (2,712)", "tickets/7"]
    await expect(page.locator(".groups > li > .change h3 bdi")).to_have_text(names)
    await expect(page.locator(".unlike")).to_have_text("status stuck")
    await expect(page.locator(".calls")).to_be_visible()

    code = "for i in range(1, 8):\n    execute_sql(sql=f'DELETE FROM tickets WHERE id = {i}')\n"
    plan = await db.guarded.call("script", code=code + "execute_sql(sql='TRUNCATE payments')")
    await visit(db.guarded, f"plans/{plan['planId']}")
    await expect(page.locator(".others")).to_contain_text("may not be all")
    await expect(page.locator(".folded")).to_have_text("7 \u00d7 db.execute_sql (destructive, has an undo)")
    await expect(page.locator(".calls li:visible")).to_contain_text(["TRUNCATE payments"])
    shown = (await cutonce("show", plan["planId"])).stdout
    assert "  7 of db.execute_sql (destructive, has an undo)\n  8. db.execute_sql  (destructive, no undo)" in shown
    assert "payments: 5000" in shown
    assert "subject     tickets/1, tickets/2, tickets/3, tickets/4, tickets/5, and 2 more\n" in shown
