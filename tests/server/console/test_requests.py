"""What an approver is told of a request, in its row and on its page."""

import html
import re

from cutonce.approvals import actions
from cutonce.approvals.plan_text import describe
from cutonce.calls.caller import Caller
from tests.support.approving import ALIGN, AUTH, BOT, KEY, Visitor, ask
from tests.support.harness import ADS, STORE
from tests.support.processes import cutonce

LABEL = {"type": "string", "description": "Human-readable element description used to obtain permission"}


async def reader(stack, proxy):
    """Gives a function from a page's address to its words."""
    await (visitor := Visitor(stack, proxy.url)).sign_in(KEY)

    async def read(page=""):
        found = await visitor.get(page)
        assert found.status == 200
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", found.text)).split())

    return read


async def test_an_agents_label_never_passes_for_the_element(store, guard, stack):
    fields = {"type": "array", "items": {"type": "object", "properties": {"element": LABEL}}}
    store.tool(
        lambda **args: {}, "click", inputSchema={"type": "object", "properties": {"element": LABEL, "fields": fields}}
    )
    seen = "tools: {s.click: {impact: [{element: Delete account}]}}\nunlisted: destructive"
    read = await reader(stack, proxy := await guard(STORE, AUTH, seen, http=True))
    token = (await proxy.call("click", BOT, element="Search", fields=[{"element": "Search"}]))["confirmToken"]
    pages = [await read(each) for each in ("", f"plans/{token}", f"review?plan={token}")]
    for text in (*pages, (await cutonce("show", token)).stdout, describe(await proxy.ledger.plans.get(token))):
        assert "element: Delete account" in text
        assert (
            text.count("Search") - text.count("Search for")
            == len(re.findall(r"as the agent calls it\W+Search", text))
            > 1
        )
    assert "as the agent calls it" in (await cutonce("pending")).stdout
    await proxy.apply("click", element="Search")
    [run] = await proxy.ledger.plans.history(1)
    for text in (await read(f"plans/{run.id}"), (await cutonce("show", run.id)).stdout):
        assert "element: Search" not in text and text.count("element as the agent calls it: Search") >= 2


async def test_each_call_of_a_script_has_its_own_impact(store, guard, stack):
    policy = """
    builtins: [script]
    gates: {reversible: approve}
    tools:
      s.put: {plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}], impact: {was: "${{ old.data.value }}"}}
    """
    read = await reader(stack, proxy := await guard(STORE, AUTH, policy, http=True))
    token = (await proxy.call("script", BOT, code="for key in 'bc':\n    put(key=key, value=0)"))["confirmToken"]
    for page in (f"plans/{token}", f"review?plan={token}"):
        assert re.findall(r"key: (\w) value: 0 Impact: was: (\d)", await read(page)) == [("b", "2"), ("c", "3")]


async def test_a_row_says_who_has_approved_and_who_must(ads, guard, stack):
    policy = ADS.replace("risk: destructive", "risk: destructive\n    approvers: {count: 2}")
    read = await reader(stack, proxy := await guard(policy, AUTH, http=True))
    record = await proxy.ledger.plans.get(await ask(proxy))
    assert "Needs 2 different signed-in approvers." in await read()
    await actions.approve(proxy.ledger, record, "eve", actions.Via("console", []))
    assert re.search(r"Approved by eve ?\. Needs one more approver\.", await read())


async def test_history_does_not_call_a_partly_undone_run_applied(ads, guard, stack):
    read = await reader(stack, proxy := await guard(ADS, AUTH, "builtins: [undo]", http=True))
    run = (await proxy.apply("align_ecpm_floors", **ALIGN))["planId"]
    ads.calls.clear()
    ads.fail("set_ecpm_floor", at=2)
    assert (await proxy.apply("undo", planId=run))["status"] == "needs_attention"
    assert "Partly undone align_ecpm_floors" in await read("history")


async def test_sessions_are_paged_past_those_of_other_policies(ads, store, guard, stack, monkeypatch):
    monkeypatch.setattr("cutonce.server.console.session_pages.PAGE", 2)
    proxy, other = await guard(ADS, AUTH, "gates: {reversible: allow}", http=True), await guard(STORE)
    for n in range(3):
        await proxy.call("align_ecpm_floors", Caller("bot", session=f"own{n}"), **ALIGN | {"targetFloor": 10 + n})
    for n in range(3):
        await other.call("get", Caller("bot", session=f"other{n}"), key="a")
    await proxy.log(), await other.log()
    read = await reader(stack, proxy)
    assert re.findall(r"own\d|Older", await read("sessions")) == ["own2", "own1", "Older"]
    assert re.findall(r"own\d|Older", await read("sessions?skip=5")) == ["own0"]


async def test_a_rewind_lists_what_only_its_run_found_changed(store, guard, stack):
    policy = """
    gates: {reversible: allow}
    tools:
      s.put:
        plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}]
        undo:
          - {id: current, call: s.get, with: {key: "${{ args.key }}"}}
          - {require: current.data.value == args.value, message: Someone else has set it.}
          - {call: s.put, with: {key: "${{ args.key }}", value: "${{ old.data.value }}"}}
    """
    proxy, caller = await guard(STORE, AUTH, policy, http=True), Caller("bot", session="chat")
    await proxy.call("put", caller, key="a", value=5)
    store.data["a"] = 7
    await proxy.call("put", caller, key="a", value=9)
    await proxy.log()
    await (visitor := Visitor(stack, proxy.url)).sign_in(KEY)
    preview = await visitor.get(address := "sessions/chat/rewind?skip=1")
    done = await visitor.submit(address, fingerprint=preview.field("fingerprint"))
    assert ("Someone else" in preview.text, store.data["a"]) == (False, 7)
    assert "Someone else has set it." in done.text.partition("Left alone")[2]
