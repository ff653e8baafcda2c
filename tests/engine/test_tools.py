"""What a policy can do to a plain tool: its name, arguments, preview and result."""

import asyncio
import json

import pytest

from cutonce.calls.caller import Caller
from cutonce.catalog.catalog import Catalog
from cutonce.policy.loading import load
from cutonce.policy.source import PolicyError
from tests.support.fake import Store
from tests.support.harness import STORE
from tests.support.processes import eventually
from tests.support.programs import free_port

POLICY = STORE + "  - {tools: '*.get*', risk: read}\n  - {tools: s.update_*, risk: reversible}\n"
TWO = POLICY.replace("rules:", '  t: {url: "${T_URL}"}\nrules:')


class TestNames:
    async def test_a_clash_is_a_policy_error_and_a_prefix_settles_it(self, store, guard, host):
        other = await host(Store(a="other"), "T_URL")
        with pytest.raises(PolicyError, match="prefix"):
            await guard(TWO)
        proxy = await guard(TWO.replace('"${T_URL}"', '"${T_URL}", prefix: t_'))
        assert [await proxy.call(name, key="a") for name in ("get", "t_get")] == [{"value": 1}, {"value": "other"}]
        assert len(store.calls) == len(other.calls) == 1

    def test_a_clash_found_while_running_hides_the_newcomer(self, write_policy):
        policy = load(write_policy(TWO), {"S_URL": "http://127.0.0.1:1", "T_URL": "http://127.0.0.1:2"}).policy
        listed = [Store().tools["get"]]
        later = Catalog(policy, {"s": listed, "t": listed}, previous=Catalog(policy, {"t": listed}))
        assert (later.routes["get"].tool.id, [tool.id for tool, _ in later.clashes]) == ("t.get", ["s.get"])

    async def test_odd_names_become_valid_and_route_to_their_own_tools(self, store, guard):
        names = ["get.a", "get_a", "get:a", "get_é", "get_" + "x" * 80, "get_" + "x" * 81]
        for name in names:
            store.tool(store.keys, name)
        store.tool(store.keys, "get_broken", inputSchema={"type": "object", "properties": 5})
        proxy = await guard(POLICY)
        exposed = list(proxy.tools)[5:]
        assert all(len(name) <= 64 and name.isascii() and name.isidentifier() for name in exposed)
        for name in exposed:
            await proxy.call(name)
        assert (exposed[1], [name for name, _ in store.calls]) == ("get_a", names)

    async def test_a_backend_that_is_down_stops_only_its_own_calls(self, store, guard, monkeypatch):
        monkeypatch.setenv("T_URL", f"http://127.0.0.1:{free_port()}/mcp")
        proxy = await guard(TWO, "intents: {x: {apply: [{call: t.put, with: {key: a, value: 1}}]}}")
        assert await proxy.call("get", key="a") == {"value": 1}
        answer = await proxy.call("x")
        assert (answer["status"], "`t` is down" in answer["reason"]) == ("failed", True)
        await proxy.proxy.measure()
        assert [proxy.metric("cutonce_backend_up", backend=name) for name in "st"] == [1, 0]


async def test_fixed_arguments_leave_the_schema_and_hold_on_every_path(store, guard):
    proxy = await guard(
        POLICY,
        """
        gates: {reversible: allow}
        tools: {s.put: {description: Sets your key., fixed: {key: "${{ caller.id }}"}}}
        intents: {x: {apply: [{call: s.put, with: {key: a, value: 8}}]}}
        """,
    )
    schema = {"type": "object", "properties": {"value": {}}, "required": ["value"]}
    assert proxy.tools["put"] == {"name": "put", "description": "Sets your key.", "inputSchema": schema}
    await proxy.call("put", Caller("agent"), key="a", value=9)
    await proxy.call("x")
    assert store.called("put") == [{"key": "agent", "value": 9}, {"key": "local", "value": 8}]


async def test_returns_shapes_a_result_and_errors_pass_as_they_came(store, guard):
    proxy = await guard(
        POLICY,
        """
        tools:
          s.get: {returns: "${{ args.key }} is ${{ result.data.value }}"}
          s.put:
            plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}]
            returns: {was: "${{ old.data.value }}"}
          s.create: {returns: "${{ result.data.typo }}"}
        """,
    )
    assert await proxy.result("get", key="a") == {"content": [{"type": "text", "text": "a is 1"}]}
    assert await proxy.result("get", key="z") == {
        "content": [{"type": "text", "text": "no such key: z"}],
        "isError": True,
    }
    assert (await proxy.apply("put", key="a", value=9), store.data["a"]) == ({"was": 1}, 9)
    unshaped = await proxy.apply("create", value=1)
    assert (unshaped["status"], "`returns`" in unshaped["reason"], store.data["id1"]) == ("applied", True, 1)


async def test_a_native_dry_run_is_the_impact_and_can_raise_the_risk(store, guard):
    @store.tool
    def update_all(value: int, dryRun: bool = True):
        changed = [key for key in store.data if store.data[key] != value]
        store.data |= {} if dryRun else dict.fromkeys(changed, value)
        return {"changes": len(changed)}

    proxy = await guard(
        POLICY,
        """
        tools:
          s.update_all:
            nativeDryRun: {with: {dryRun: true}, when: args.value != 0}
            destructiveWhen: preview == null || preview.data.changes > 2
        """,
    )
    assert ((await proxy.call("update_all", value=0))["status"], store.calls) == ("needs_approval", [])
    assert (await proxy.call("update_all", value=9))["status"] == "needs_approval"
    preview = await proxy.call("update_all", value=1)
    assert (preview["status"], preview["impact"]) == ("planned", {"changes": 2})
    store.data["b"] = 1
    assert ((await proxy.call("update_all", value=1, dryRun=False))["status"], store.data["c"]) == ("stale", 3)
    store.fail("update_all")
    assert ((await proxy.call("update_all", value=1, dryRun=False))["status"], store.data["c"]) == ("failed", 3)
    await proxy.call("update_all", value=1, dryRun=False)
    assert store.data == {"a": 1, "b": 1, "c": 1}


@pytest.mark.parametrize(
    "previewing", ["{dryrun: true}", "{dryRun: yes}", "{dryRun: null}", "\"${{ {'dry': true} }}\""]
)
async def test_a_native_preview_that_the_tool_would_not_understand_is_not_sent(store, guard, previewing):
    @store.tool
    def wipe(dryRun: bool = False, **ignored):
        return store.data if dryRun is True else store.data.clear()

    proxy = await guard(POLICY, f"tools: {{s.wipe: {{nativeDryRun: {{with: {previewing}}}}}}}")
    answer = await proxy.call("wipe")
    assert (answer["status"], "does not fit the tool" in answer["reason"], store.calls) == ("failed", True, [])


async def test_a_misspelt_fixed_argument_does_not_leave_the_real_one_to_the_agent(store, guard):
    proxy = await guard(POLICY, "tools: {s.get: {fixed: {keys: a}}}")
    answer = await proxy.call("get", key="b")
    assert (answer["status"], "`fixed` sets `keys`" in answer["reason"], store.calls) == ("denied", True, [])


async def test_a_rule_with_only_a_gate_takes_its_risk_from_the_next_that_always_has_one(store, guard):
    store.tool(lambda: 1, "frobnicate", annotations={"readOnlyHint": True})
    proxy = await guard(
        """
        version: 1
        backends: {s: {url: "${S_URL}"}}
        unlisted: destructive
        rules:
          - {tools: s.frobnicate, when: "'guest' in caller.roles", gate: confirm}
          - {tools: s.frobnicate, risk: read}
        """
    )
    assert proxy.tools["frobnicate"]["annotations"] == {"readOnlyHint": True}


async def test_a_result_that_nests_absurdly_deep_is_only_text(store, guard):
    deep = "[" * 600 + "]" * 600
    store.tool(lambda dryRun=False: deep, "update_deep")
    proxy = await guard(POLICY, "tools: {s.update_deep: {nativeDryRun: {with: {dryRun: true}}}}")
    assert ((await proxy.call("update_deep"))["impact"], store.calls) == (deep, [("update_deep", {"dryRun": True})])


async def test_error_when_makes_plain_text_an_error_that_rolls_back(store, guard):
    store.tool(lambda: "Error: locked", "update_last")
    proxy = await guard(
        POLICY.replace("timeout:", """errorWhen: "result.text.startsWith('Error:')", timeout:"""),
        """
        gates: {reversible: allow}
        intents:
          x:
            apply:
              - {call: s.put, with: {key: a, value: 9}, undo: {call: s.put, with: {key: a, value: 1}}}
              - call: s.update_last
        """,
    )
    assert await proxy.result("update_last") == {
        "content": [{"type": "text", "text": "Error: locked"}],
        "isError": True,
    }
    assert ((await proxy.call("x"))["status"], store.data["a"]) == ("rolled_back", 1)
    assert proxy.metric("cutonce_backend_calls_total", backend="s", outcome="error") == 2


async def test_read_only_hides_and_denies_all_but_reads(store, guard):
    proxy = await guard(
        POLICY,
        """
        gates: {reversible: allow, destructive: allow}
        builtins: [batch, undo]
        tools: {s.get: {destructiveWhen: args.key == 'b'}, s.put: {redact: value}}
        intents:
          write: {input: {properties: {to: {}}}, apply: [{call: s.put, with: {key: a, value: "${{ args.to }}"}}]}
          read: {plan: [{id: all, call: s.keys}], returns: "${{ all.data }}"}
        merges: {drop: {routes: [{call: s.delete, with: {key: a}}]}}
        """,
        read_only=True,
    )
    assert set(proxy.tools) == {"get", "keys", "read", "batch"}
    put = {"key": "a", "value": "swordfish"}
    for name, args in [
        ("put", put),
        ("get", {"key": "b"}),
        ("write", {"to": "swordfish"}),
        ("drop", {}),
        ("batch", {"calls": [{"tool": "put", "args": put}]}),
    ]:
        assert await proxy.call(name, **args) == {"status": "denied", "reason": "The proxy is read-only."}
    assert (store.calls, "swordfish" in str(await proxy.log())) == ([], False)
    assert await proxy.call("get", key="a") == {"value": 1}


async def test_a_long_result_is_cut_with_a_note_and_what_the_proxy_says_stays_json(store, guard):
    image = {"type": "image", "data": "A" * 500, "mimeType": "image/png"}
    blocks = [image, {"type": "text", "text": "é" * 300}]
    store.tool(lambda: {"content": blocks, "structuredContent": {"text": "é" * 300}}, "get_much")
    store.tool(lambda: {"content": blocks[1:], "isError": True}, "update_badly")
    proxy = await guard(
        POLICY,
        """
        limits: {resultBytes: 101}
        gates: {reversible: allow}
        intents: {x: {apply: [{call: s.put, with: {key: a, value: 9}}], returns: %s}}
        """
        % ("x" * 500),
    )
    result = await proxy.result("get_much")
    text, note = (block["text"] for block in result.pop("content"))
    assert (text, result) == ("é" * 50, {})
    assert "the last 500 bytes of text; a block of 549 bytes that is not text; 611 bytes of structured" in note
    assert (await proxy.result("update_badly"))["content"][0]["text"] == "é" * 50
    assert await proxy.call("get", key="b") == {"value": 2}
    applied = await proxy.call("x")
    assert (applied["status"], applied["result"].partition("\n")[0], store.data["a"]) == ("applied", "x" * 101, 9)
    assert "the last 399 bytes" in applied["result"]


async def test_redact_finds_a_secret_however_it_arrives(store, guard):
    @store.tool
    def get_session(login: dict):
        return {}

    proxy = await guard(
        POLICY,
        """
        tools: {s.get_session: {redact: login.password}, s.put: {redact: value}}
        deny: [{tools: x, when: has(args.user)}]
        intents:
          x:
            input: {properties: {users: {type: array}, user: {type: string}, pin: {}}}
            plan: [{call: s.get_session, with: {login: {user: "${{ args.user }}", password: "${{ args.pin }}"}}}]
            apply:
              - {forEach: args.users, call: s.put, with: {key: "${{ item.id }}", value: "${{ item.pin }}"}, leaves: x}
        """,
    )
    login = {"user": "agent", "password": "swordfish"}
    await proxy.call("get_session", login=login)
    await proxy.call("get_session", login=json.dumps(login))
    await proxy.call("x", user="agent", pin="swordfish", users=[{"id": "a", "pin": "tunafish"}])
    assert store.called("get_session") == [{"login": login}] * 2
    assert [row["args"] for row in await proxy.log()] == [
        {"login": {"user": "agent", "password": "[redacted]"}},
        {"login": "[redacted]"},
        {"user": "agent", "pin": "[redacted]", "users": [{"id": "a", "pin": "[redacted]"}]},
    ]
    assert (await proxy.call("put", key="a", value="s.put"))["plan"][0]["tool"] == "s.put"


@pytest.mark.parametrize(("parallel", "at_once"), [("false", 1), ("true", 2)])
async def test_writes_take_turns_unless_parallel_and_reads_never_wait(store, guard, parallel, at_once):
    proxy = await guard(
        POLICY.replace("timeout:", f"parallelWrites: {parallel}, timeout:"), "gates: {reversible: allow}"
    )
    store.fail("put", release := asyncio.Event())
    writes = asyncio.gather(*(proxy.call("put", key=key, value=9) for key in "ab"))
    # Each write has either reached the backend or is queued, so neither is merely late.
    await eventually(lambda: len(store.called("put")) + proxy.ledger.locks.waiting == 2)
    assert await proxy.call("get", key="c") == {"value": 3}
    assert len(store.called("put")) == at_once
    release.set()
    await writes
    assert store.data == {"a": 9, "b": 9, "c": 3}


async def test_metrics_count_what_happened_under_labels_that_no_agent_chose(store, guard):
    proxy = await guard(POLICY, "tools: {s.keys: {hidden: true}}")
    await proxy.call("get", key="a")
    await proxy.call("delete", key="a")
    await proxy.call("chosen_by_agent", Caller("chosen_by_agent"), chosen_by_agent="chosen_by_agent")
    await proxy.proxy.measure()
    assert proxy.metric("cutonce_calls_total", tool="delete", risk="destructive", status="needs_approval") == 1
    assert proxy.metric("cutonce_call_duration_seconds_count", risk="read") == 1
    assert proxy.metric("cutonce_backend_duration_seconds_count", backend="s") == len(store.calls) == 1
    assert proxy.metric("cutonce_approvals_pending") == 1
    read = [
        {key: tool[key] for key in tool.keys() & {"name", "description", "inputSchema"}} for tool in proxy.proxy.tools()
    ]
    listed = "".join(json.dumps(each, separators=(",", ":")) for each in read)
    assert proxy.metric("cutonce_tool_definition_bytes", side="agent") == len(listed)
    assert "chosen_by_agent" not in str([family.samples for family in proxy.proxy.metrics.registry.collect()])
