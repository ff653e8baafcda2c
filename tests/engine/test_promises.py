"""The promises in docs/promises.md, judged by what reaches the backend. Crashes and reloads have their own files."""

import asyncio
import json
import sqlite3
import stat
from pathlib import Path

import pytest

from cutonce.calls.caller import Caller
from cutonce.policy.source import PolicyError
from tests.support.fake import Ads
from tests.support.harness import ADS, STORE
from tests.support.processes import eventually

ALIGN = {"adUnitId": "home", "targetFloor": 2}
BEFORE = {"a": 1.5, "b": 0.5, "c": 3.0}
NO_WAIT = "approvals: {wait: 0s}"


def break_ledger(table):
    with sqlite3.connect("ledger.db") as connection:
        connection.execute(f"CREATE TRIGGER broken BEFORE INSERT ON {table} BEGIN SELECT no_such_function(); END")


class TestFailClosed:
    @pytest.mark.parametrize("when", ["args.missing > 1", "args.key > 1", "args.key", "1 / (size(args.key) - 1) > 0"])
    @pytest.mark.parametrize("entry", ['deny: [{tools: s.get, when: "%s"}]', 'tools: {s.get: {destructiveWhen: "%s"}}'])
    async def test_an_expression_that_errs_denies_even_a_read(self, store, guard, entry, when):
        answer = await (await guard(STORE, entry % when)).call("get", key="a")
        assert (answer["status"], store.calls) == ("denied", [])
        assert when in answer["reason"]

    async def test_a_rule_that_errs_is_not_skipped(self, store, guard):
        proxy = await guard(STORE.replace("rules:", "rules:\n  - {tools: s.get, when: args.typo == 1, gate: deny}"))
        assert ((await proxy.call("get", key="a"))["status"], store.calls) == ("denied", [])

    @pytest.mark.parametrize("table", ["plans", "steps"])
    async def test_no_write_is_sent_if_the_ledger_errs(self, store, guard, table):
        proxy = await guard(STORE, "gates: {reversible: allow}")
        await asyncio.to_thread(break_ledger, table)
        assert (await proxy.call("put", key="a", value=9))["status"] == "failed"
        assert store.calls == []
        assert await proxy.call("get", key="a") == {"value": 1}


class TestAPreviewNeverWrites:
    async def test_only_false_applies(self, ads, guard):
        proxy = await guard(ADS)
        for dry_run in (True, True, "true", "False", "no", 0, [], None, ""):
            assert (await proxy.call("align_ecpm_floors", **ALIGN, dryRun=dry_run))["status"] == "planned"
        assert ads.floors["home"] == BEFORE

    @pytest.mark.parametrize("gate", ["allow", "preview", "confirm", "approve"])
    async def test_dry_run_holds_under_every_gate_with_or_without_a_token(self, store, guard, gate):
        proxy = await guard(STORE, f"gates: {{reversible: {gate}}}")
        token = (await proxy.call("put", key="a", value=9, dryRun=True)).get("confirmToken")
        if gate == "approve":
            await proxy.approve(token)
        assert (await proxy.call("put", key="a", value=9, dryRun=True, confirmToken=token))["applied"] is False
        assert store.calls == []

    async def test_a_plan_step_that_is_known_to_write_never_starts(self, store, guard):
        with pytest.raises(PolicyError, match=r"`s\.put` is reversible, and only reads"):
            await guard(STORE, "intents: {x: {plan: [{call: s.put}], returns: 1}}")

    async def test_a_plan_step_that_turns_out_to_write_is_denied(self, store, guard):
        store.tool(store.delete, "wipe")
        proxy = await guard(STORE, "intents: {x: {plan: [{call: s.wipe, with: {key: a}}], returns: 1}}")
        assert ((await proxy.call("x"))["status"], store.calls) == ("denied", [])


class TestWhatRunsIsWhatWasShown:
    async def test_a_changed_undo_is_stale_and_the_new_plan_applies(self, ads, guard):
        proxy = await guard(ADS)
        await proxy.call("align_ecpm_floors", **ALIGN)
        ads.floors["home"]["b"] = 0.7
        stale = await proxy.call("align_ecpm_floors", **ALIGN, dryRun=False)
        assert (stale["status"], stale["plan"][1]["from"], ads.called("set_ecpm_floor")) == ("stale", 0.7, [])
        assert (await proxy.call("align_ecpm_floors", **ALIGN, dryRun=False))["status"] == "applied"

    async def test_a_changed_impact_needs_a_new_approval_and_the_old_token_never_revives(self, ads, guard):
        proxy = await guard(ADS, NO_WAIT)
        old = (await proxy.call("disable_mediation_group", groupId="g1"))["confirmToken"]
        await proxy.approve(old)
        ads.shares["g1"] = 0.9
        stale = await proxy.call("disable_mediation_group", groupId="g1", confirmToken=old)
        assert (stale["status"], stale["impact"]) == ("stale", {"revenueShare": 0.9})
        new = await proxy.call("disable_mediation_group", groupId="g1", confirmToken=stale["confirmToken"])
        assert new["status"] == "needs_approval"
        ads.shares["g1"] = 0.31
        assert (await proxy.call("disable_mediation_group", groupId="g1", confirmToken=old))["status"] == "stale"
        assert ads.disabled == []

    async def test_a_pin_stands_in_for_a_noisy_impact(self, ads, guard):
        impact = "    impact: ${{ estimate.data }}\n"
        proxy = await guard(ADS.replace(impact, impact + "    pin: ${{ estimate.data.revenueShare > 0.5 }}\n"))
        token = (await proxy.call("disable_mediation_group", groupId="g1"))["confirmToken"]
        await proxy.approve(token)
        ads.shares["g1"] = 0.32
        await proxy.call("disable_mediation_group", groupId="g1", confirmToken=token)
        assert ads.disabled == ["g1"]

    async def test_a_stricter_gate_is_stale(self, store, guard):
        await (await guard(STORE)).call("put", key="a", value=9)
        answer = await (await guard(STORE, "gates: {reversible: approve}")).call("put", key="a", value=9, dryRun=False)
        assert (answer["status"], "confirmToken" in answer, store.calls) == ("stale", True, [])

    async def test_a_token_is_bound_to_caller_tool_and_arguments(self, store, guard):
        store.tool(store.delete, "drop")
        proxy = await guard(STORE, "gates: {destructive: confirm}")
        token = (await proxy.call("delete", key="a"))["confirmToken"]
        for answer in (
            await proxy.call("delete", key="b", confirmToken=token),
            await proxy.call("drop", key="a", confirmToken=token),
            await proxy.call("delete", Caller("other"), key="a", confirmToken=token),
            await proxy.call("delete", key="a", confirmToken=token[:10]),
        ):
            assert answer["status"] == "invalid"
        assert store.calls == []

    async def test_a_token_never_crosses_scopes(self, ads, guard, host):
        staging = await guard(ADS)
        production_ads = await host(Ads(), "ADS_URL")
        production = await guard(ADS)
        token = (await staging.call("disable_mediation_group", groupId="g1"))["confirmToken"]
        await staging.approve(token)
        assert (await production.call("disable_mediation_group", groupId="g1", confirmToken=token))[
            "status"
        ] == "invalid"
        assert production_ads.disabled == []

    @pytest.mark.parametrize(
        ("header", "scoped_by", "status"),
        [("X-Tenant", [], "invalid"), ("X-Api-Key", [], "stale"), ("X-Api-Key", ["X-Api-Key"], "invalid")],
    )
    async def test_a_header_is_part_of_the_scope_unless_it_is_a_credential(
        self, store, guard, header, scoped_by, status
    ):
        def policy(value):
            return STORE.replace("timeout:", f"headers: {{{header}: {value}}}, scopedBy: {scoped_by}, timeout:")

        first, second = await guard(policy("first-value")), await guard(policy("second-value"))
        token = (await first.call("delete", key="a"))["confirmToken"]
        await first.approve(token)
        answer = await second.call("delete", key="a", confirmToken=token)
        assert (answer["status"], "a" in store.data) == (status, True)
        assert "first-value" not in str(await first.ledger.plans.get(token))

    async def test_key_order_and_the_spelling_of_numbers_do_not_matter(self, store, guard):
        proxy = await guard(STORE)
        await proxy.call("put", key="a", value={"x": 2.0, "y": [1]})
        await proxy.call("put", dryRun="false", value={"y": [1.0], "x": 2}, key="a")
        assert store.data["a"] == {"x": 2, "y": [1]}


class TestOnce:
    async def test_racing_uses_of_a_token_write_once_and_all_get_the_result(self, ads, guard):
        proxies = [await guard(ADS), await guard(ADS)]
        token = (await proxies[0].call("disable_mediation_group", groupId="g1"))["confirmToken"]
        await proxies[1].approve(token)
        uses = [proxies[i % 2].call("disable_mediation_group", groupId="g1", confirmToken=token) for i in range(50)]
        assert await asyncio.gather(*uses) == [{"disabled": "g1"}] * 50
        assert ads.disabled == ["g1"]

    async def test_racing_uses_of_a_preview_write_once(self, store, guard):
        proxy = await guard(STORE)
        await proxy.call("create", value=1)
        await asyncio.gather(*(proxy.call("create", value=1, dryRun=False) for _ in range(30)))
        assert len(store.called("create")) == 1

    async def test_racing_first_calls_write_nothing(self, store, guard):
        proxy = await guard(STORE)
        answers = await asyncio.gather(*(proxy.call("create", value=1, dryRun=False) for _ in range(30)))
        assert ({answer["status"] for answer in answers}, store.calls) == ({"planned"}, [])

    async def test_a_retry_after_a_lost_reply_only_previews(self, store, guard):
        proxy = await guard(STORE)
        await proxy.apply("create", value=1)
        assert (await proxy.call("create", value=1, dryRun=False))["status"] == "planned"
        assert len(store.called("create")) == 1

    async def test_repeating_a_pending_call_gives_the_same_token(self, ads, guard):
        proxy = await guard(ADS)
        answers = await asyncio.gather(*(proxy.call("disable_mediation_group", groupId="g1") for _ in range(20)))
        assert len({answer["confirmToken"] for answer in answers}) == len(await proxy.ledger.plans.waiting()) == 1

    async def test_a_used_token_gets_its_result_without_planning_again(self, ads, guard):
        proxy = await guard(ADS)
        token = (await proxy.call("disable_mediation_group", groupId="g1"))["confirmToken"]
        await proxy.approve(token)
        first = await proxy.result("disable_mediation_group", groupId="g1", confirmToken=token)
        ads.calls.clear()
        assert await proxy.result("disable_mediation_group", groupId="g1", confirmToken=token) == first
        assert ads.calls == []

    async def test_a_caller_that_leaves_does_not_interrupt_an_apply(self, ads, guard):
        proxy = await guard(ADS)
        ads.fail("set_ecpm_floor", release := asyncio.Event(), at=2)
        applying = asyncio.create_task(proxy.apply("align_ecpm_floors", **ALIGN))
        await eventually(lambda: len(ads.called("set_ecpm_floor")) == 2)
        applying.cancel()
        await asyncio.wait([applying])
        release.set()
        await eventually(lambda: ads.floors["home"] == {"a": 2, "b": 2, "c": 2})


class TestNoWayAround:
    @pytest.mark.parametrize(
        ("tool", "args"),
        [
            ("align_ecpm_floors", {"adUnitId": "home", "targetFloor": 101}),
            ("align_ecpm_floors", {"adUnitId": "home", "targetFloor": "101", "dryRun": False}),
            ("set_ecpm_floor", {"adUnitId": "home", "network": "a", "floor": 101}),
        ],
    )
    async def test_deny_holds_through_intents_and_rewrites(self, ads, guard, tool, args):
        answer = await (await guard(ADS)).call(tool, **args)
        assert answer == {"status": "denied", "reason": "A floor above 100 stops all fill."}
        assert ads.called("set_ecpm_floor") == []

    async def test_deny_holds_for_the_reads_of_a_preview(self, ads, guard):
        proxy = await guard(ADS.replace("deny:", "deny:\n  - {tools: ads.estimate_impact}"))
        assert ((await proxy.call("disable_mediation_group", groupId="g1"))["status"], ads.calls) == ("denied", [])

    async def test_a_nul_does_not_hide_the_rest_of_a_string(self, store, guard):
        proxy = await guard(STORE, """deny: [{tools: s.get, when: "args.key.contains('secret')"}]""")
        assert ((await proxy.call("get", key="a\0secret"))["status"], store.calls) == ("denied", [])

    async def test_rollback_is_exempt(self, ads, guard):
        ads.floors["home"]["a"] = 500
        proxy = await guard(ADS)
        ads.fail("set_ecpm_floor", at=2)
        assert (await proxy.apply("align_ecpm_floors", **ALIGN))["status"] == "rolled_back"
        assert ads.floors["home"]["a"] == 500

    @pytest.mark.parametrize("name", ["estimate_impact", "ads.estimate_impact", "disable_group", "ads.disable_group"])
    async def test_a_hidden_or_renamed_tool_cannot_be_called(self, ads, guard, name):
        assert (await (await guard(ADS)).result(name, groupId="g1"))["isError"]
        assert ads.calls == []

    async def test_an_unapproved_token_and_dry_run_false_do_nothing(self, ads, guard):
        proxy = await guard(ADS, NO_WAIT)
        token = (await proxy.call("disable_mediation_group", groupId="g1"))["confirmToken"]
        echoed = await proxy.call("disable_mediation_group", groupId="g1", confirmToken=token, dryRun=False)
        await proxy.approve(token)
        tokenless = await proxy.call("disable_mediation_group", groupId="g1", dryRun=False)
        assert (echoed["status"], tokenless["confirmToken"], ads.disabled) == ("needs_approval", token, [])


class TestUnknownIsSaid:
    @pytest.mark.parametrize("fault", ["drop", "500", "hang"])
    async def test_a_plain_write_is_never_retried_or_called_failed(self, store, guard, monkeypatch, fault):
        monkeypatch.setenv("TIMEOUT", "2s")
        proxy = await guard(STORE, "gates: {reversible: allow}")
        store.fail("create", fault)
        answer = await proxy.call("create", value=1)
        assert (answer["status"], [step["state"] for step in answer["steps"]]) == ("needs_attention", ["unknown"])
        assert len(store.called("create")) == 1

    async def test_an_idempotent_undo_runs_and_the_run_still_needs_attention(self, ads, guard):
        proxy = await guard(ADS)
        ads.fail("set_ecpm_floor", "drop", at=2)
        answer = await proxy.apply("align_ecpm_floors", **ALIGN)
        assert [step["state"] for step in answer["steps"]] == ["undone", "unknown", "not_sent"]
        assert (answer["status"], ads.floors["home"]) == ("needs_attention", BEFORE)

    @pytest.mark.parametrize(
        "policy",
        [
            ADS.replace("idempotent: true", "idempotent: false"),
            ADS.replace("idempotent: true", "idempotent: true\n          when: result.ok"),
        ],
        ids=["not idempotent", "needs the result"],
    )
    async def test_any_other_undo_does_not_run(self, ads, guard, policy):
        proxy = await guard(policy)
        ads.fail("set_ecpm_floor", "drop", at=2)
        assert (await proxy.apply("align_ecpm_floors", **ALIGN))["status"] == "needs_attention"
        assert ads.floors["home"] == BEFORE | {"b": 2}


class TestNoMixing:
    MIXED = "intents: {x: {apply: [{call: s.put, with: {key: a, value: 0}, leaves: a}, {call: s.%s, with: {key: b}}]}}"

    async def test_a_known_mix_is_a_policy_error(self, store, guard):
        with pytest.raises(PolicyError, match="Split it off"):
            await guard(STORE, self.MIXED % "delete")

    async def test_a_mix_that_only_planning_reveals_is_denied(self, store, guard):
        store.tool(store.delete, "wipe")
        answer = await (await guard(STORE, self.MIXED % "wipe")).call("x")
        assert (answer["status"], "Split it off" in answer["reason"], store.calls) == ("denied", True, [])

    async def test_a_destructive_for_each_that_stops_partway_needs_attention(self, store, guard):
        step = """{forEach: "['a', 'b', 'c']", call: s.delete, with: {key: "${{ item }}"}}"""
        proxy = await guard(STORE, f"intents: {{x: {{apply: [{step}]}}}}")
        store.fail("delete", at=2)
        answer = await proxy.apply("x")
        assert [step["state"] for step in answer["steps"]] == ["done", "failed", "not_sent"]
        assert (answer["status"], store.data) == ("needs_attention", {"b": 2, "c": 3})

    async def test_an_intents_own_destructive_when_is_not_mixing(self, ads, guard):
        proxy = await guard(ADS, "\n".join(["#", "    destructiveWhen: args.targetFloor > 10"]))
        assert (await proxy.call("align_ecpm_floors", **ALIGN))["status"] == "planned"
        assert (await proxy.call("align_ecpm_floors", adUnitId="home", targetFloor=11))["status"] == "needs_approval"
        await proxy.apply("align_ecpm_floors", adUnitId="home", targetFloor=11)
        assert ads.floors["home"] == {"a": 11, "b": 11, "c": 11}


class TestNothingLeaks:
    async def test_credentials_are_neither_stored_nor_shown(self, store, guard, monkeypatch, caplog):
        monkeypatch.setenv("API", "hunter2-hunter2")
        backend = """s: {url: "${S_URL}?token=${API}", headers: {Authorization: "Bearer ${API}"}}\n#"""
        proxy = await guard(STORE.replace("s: {url", backend))
        store.fail("put", "drop")
        answer = await proxy.apply("put", key="a", value=9)
        assert store.requests[-1][1]["Authorization"] == "Bearer hunter2-hunter2"
        stored = b"".join(path.read_bytes() for path in Path().glob("ledger.db*"))
        assert "hunter2" not in json.dumps(answer) + caplog.text + stored.decode("latin-1")

    @pytest.mark.parametrize("tool", ["put", "rotate"])
    async def test_redacted_arguments_are_masked_wherever_they_go(self, store, guard, tool):
        proxy = await guard(
            STORE,
            """
            tools: {s.put: {redact: value, impact: "sets ${{ args.value }}"}}
            intents:
              rotate:
                input: {properties: {key: {type: string}, value: {type: string}}}
                apply: [{call: s.put, with: {key: a, value: "${{ args.value }}"}, show: "to ${{ args.value }}"}]
            """,
        )
        answers = [
            await proxy.call(tool, key=[], value="swordfish"),
            await proxy.call(tool, key="a", value="swordfish"),
        ]
        store.fail("put", "drop")
        answers.append(await proxy.call(tool, key="a", value="swordfish", dryRun=False))
        assert store.data["a"] == "swordfish"
        shown = str([answers, await proxy.log(), await proxy.ledger.plans.waiting()])
        assert "swordfish" not in shown
        assert "[redacted]" in shown

    async def test_only_its_owner_can_read_the_ledger(self, store, guard):
        await (await guard(STORE)).apply("put", key="a", value=9)
        assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in Path().glob("ledger.db*")} == {
            "ledger.db": 0o600,
            "ledger.db-shm": 0o600,
            "ledger.db-wal": 0o600,
        }
