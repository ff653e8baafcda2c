"""What the pages say of plans that are out of the ordinary."""

import dataclasses
import re

from cutonce.ledger.freezes import Freeze
from cutonce.ledger.records import State
from cutonce.server.console.sign_in import new_link
from tests.support.approving import AUTH, KEY, Visitor, ask, state
from tests.support.harness import ADS, STORE


async def test_a_plan_in_every_state_has_a_page(ads, guard, stack):
    proxy = await guard(ADS, AUTH, http=True)
    visitor, model = Visitor(stack, proxy.url), await proxy.ledger.plans.get(await ask(proxy))
    await visitor.sign_in(KEY)
    cases = [*((state, state, model.expires_at) for state in State), ("abandoned", State.RUNNING, 1)]
    for n, (status, stored, lease) in enumerate(cases):
        record = dataclasses.replace(model, id=f"p{n}", state=stored, live_key=None, lease_until=lease)
        await proxy.ledger.plans.add(record)
        page = await visitor.get(f"plans/p{n}")
        assert (page.status, f'class="chip {status}"' in page.text) == (200, True)
        assert ('id="approve"' in page.text) == (stored is State.PENDING)
    assert (await visitor.get("history")).text.count("<strong>disable_mediation_group") == len(cases) - 1


async def test_a_plan_that_does_not_fit_says_so_before_it_can_be_approved(store, guard, stack):
    proxy = await guard(STORE, AUTH, "gates: {reversible: approve}", http=True)
    visitor = Visitor(stack, proxy.url)
    await visitor.sign_in(KEY)
    for value, fits in (("line\n" * 100, True), ("x" * 2_000_001, False)):
        token = (await proxy.call("put", key="a", value=value))["confirmToken"]
        page = (await visitor.get(f"plans/{token}")).text
        assert ('type="checkbox" required' in page, len(page) < 100_000) == (not fits, True)
    assert value in (await visitor.get(f"plans/{token}/json")).text
    assert len((await visitor.get()).text) < 100_000


async def test_characters_that_draw_nothing_are_marked(store, guard, stack):
    proxy = await guard(STORE, AUTH, http=True)
    visitor = Visitor(stack, proxy.url)
    await visitor.sign_in(KEY)
    token = (await proxy.call("delete", key="a\u3164 \u2764\ufe0f"))["confirmToken"]
    assert "a<mark>\\u3164</mark> \u2764\ufe0f" in (await visitor.get(f"plans/{token}")).text


async def test_redacted_arguments_stay_masked(store, guard, stack):
    proxy = await guard(STORE, AUTH, "tools: {s.put: {redact: [value]}}", http=True)
    visitor = Visitor(stack, proxy.url)
    await visitor.sign_in(KEY)
    await proxy.apply("put", key="a", value="hunter2-secret")
    (run,) = await proxy.ledger.plans.history(1)
    for path in ("history", f"plans/{run.id}", f"plans/{run.id}/json"):
        text = (await visitor.get(path)).text
        assert ("[redacted]" in text, "hunter2" in text) == (True, False)


async def test_a_partly_undone_run_shows_its_old_values_and_can_be_finished(ads, guard, stack):
    proxy = await guard(ADS, AUTH, http=True)
    visitor = Visitor(stack, proxy.url)
    await visitor.sign_in(KEY)
    run = (await proxy.apply("align_ecpm_floors", adUnitId="home", targetFloor=5))["planId"]

    async def undo():
        shown = await visitor.get(f"plans/{run}/undo")
        await visitor.submit(f"plans/{run}/undo", fingerprint=shown.field("fingerprint"))

    ads.fail("set_ecpm_floor", at=2)
    await undo()
    page = (await visitor.get(f"plans/{run}")).text
    assert ("Partly undone" in page, "0.5" in page.lower().partition("put it back")[2]) == (True, True)
    await undo()
    assert ads.floors["home"] == {"a": 1.5, "b": 0.5, "c": 3.0}


async def test_a_plan_shows_its_script_who_is_still_needed_and_that_approval_runs_it(store, guard, stack):
    policy = STORE.replace("risk: destructive", "risk: destructive, approvers: {count: 2}")
    proxy = await guard(policy, AUTH, "builtins: [script]", "approvals: {apply: true}", http=True)
    visitor = Visitor(stack, proxy.url)
    await visitor.sign_in(KEY)
    token = (await proxy.call("script", code="delete(key='a')  # <b>old</b>"))["confirmToken"]
    page = (await visitor.get(f"plans/{token}")).text
    for words in ("# &lt;b&gt;old", "2 different signed-in approvers", "It runs as soon as it has its last approval"):
        assert words in page
    assert 'id="grant"' not in page
    page = (await visitor.submit(f"plans/{token}/approve")).text
    assert ("Still needs one more approver" in page, 'id="approve"' in page, "a" in store.data) == (True, False, True)


async def test_several_are_rejected_at_once_but_not_over_an_unseen_approval(ads, guard, stack):
    proxy = await guard(ADS, AUTH, http=True)
    visitor, first, second = Visitor(stack, proxy.url), await ask(proxy), await ask(proxy, "g2")
    await visitor.sign_in(KEY)
    await proxy.approve(second)
    ads.shares["g3"] = 0
    form = {"decision": "rejected", "reason": "No."}
    assert (await visitor.submit("review", **form)).status == 400
    page = await visitor.submit("review", **form, **{f"plan-{first}": "on", f"plan-{second}": "on"})
    assert (page.status, await state(proxy, first), await state(proxy, second)) == (409, "rejected", "approved")
    page = await visitor.submit("review?caller=bot", **form, **{f"plan-{await ask(proxy, 'g3')}": "on"})
    assert ("Rejected 1 plan." in page.text, page.response.url.query["caller"]) == (True, "bot")


async def test_lifting_one_freeze_leaves_those_on_backends_of_the_same_name(ads, guard, stack):
    proxy = await guard(ADS, http=True)
    for at, name in enumerate([None, "staging", "production"]):
        await proxy.ledger.freezes.add(Freeze(at, "oncall", backend="ads", deployment=name), "console")
    visitor = Visitor(stack, proxy.url)
    await visitor.get(await new_link(proxy.ledger, "me", proxy.url))
    for form in re.findall(r"standing/freezes/\w+/lift", (await visitor.get("standing")).text)[:2]:
        await visitor.submit(form)
    assert [each.deployment for each in await proxy.ledger.freezes.in_force()] == ["production"]


async def test_no_page_shows_a_secret_and_the_backend_gets_it(store, guard, stack):
    proxy = await guard(STORE, AUTH, "gates: {reversible: approve}", http=True)
    visitor, args = Visitor(stack, proxy.url), {"key": "a", "value": "PORT=80\nDB_PASSWORD=hunter2\n"}
    await visitor.sign_in(KEY)
    token = (await proxy.call("put", **args))["confirmToken"]
    pages = [await visitor.get(each) for each in ("", f"plans/{token}", f"review?plan={token}")]
    await proxy.approve(token)
    await proxy.call("put", **args, confirmToken=token)
    pages += [await visitor.get(each) for each in ("history", f"plans/{token}", f"plans/{token}/json")]
    assert [("[redacted]" in page.text, "hunter2" in page.text) for page in pages] == [(True, False)] * 6
    assert "hunter2" not in (await visitor.get(f"plans/{token}/undo")).text
    assert store.data["a"] == args["value"]
