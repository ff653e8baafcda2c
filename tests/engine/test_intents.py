"""Steps, late arguments, undos and gates, as an intent combines them."""

import json

from tests.support.harness import STORE

# The condition keeps the loader from knowing the risk, so that it is planning that has to find out.
POLICY = STORE + "  - {tools: s.update_*, when: 'true', risk: reversible}\n"
LATE = "(known after apply)"
UNDOABLE = """
tools:
  s.put:
    plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}]
    undo: {call: s.put, with: {key: "${{ args.key }}", value: "${{ old.data.value }}"}}
  s.create:
    undo: {call: s.delete, with: {key: "${{ result.data.key }}"}}
"""
BEFORE = {"a": 1, "b": 2, "c": 3}
LINK = """
intents:
  link:
    apply:
      - {id: made, call: s.create, with: {value: new}}
      - {call: s.put, with: {key: a, value: "${{ made.data.key }}"}}
    returns: {key: "${{ made.data.key }}"}
"""


async def test_a_late_argument_is_shown_as_such_and_filled_in_when_sent(store, guard):
    proxy = await guard(POLICY, UNDOABLE, LINK)
    answer = await proxy.apply("link")
    assert answer["plan"][1] == {"tool": "s.put", "args": {"key": "a", "value": LATE}}
    assert (answer["status"], answer["result"], len(answer["planId"])) == ("applied", {"key": "id1"}, 16)
    assert store.data == BEFORE | {"a": "id1", "id1": "new"}


async def test_a_late_argument_is_decided_again_and_a_stricter_answer_rolls_back(store, guard):
    when = "when: \"args.value.startsWith('id')\""
    for policy in (
        POLICY + f"deny: [{{tools: s.put, {when}}}]",
        POLICY.replace("rules:", f"rules:\n  - {{tools: s.put, {when}, gate: approve}}"),
        POLICY.replace("rules:", f"rules:\n  - {{tools: s.put, {when}, risk: destructive, gate: preview}}"),
    ):
        proxy = await guard(policy, UNDOABLE, LINK)
        assert ((await proxy.apply("link"))["status"], store.data) == ("rolled_back", BEFORE)
        assert (await proxy.call("put", key="a", value="id")).get("applied") is not True
    assert store.called("put") == []


async def test_a_step_that_was_shown_as_a_read_never_writes(store, guard):
    rules = """rules:
  - {tools: s.put, when: "args.value.startsWith('id')", risk: reversible}
  - {tools: s.put, risk: read}"""
    proxy = await guard(POLICY.replace("rules:", rules), UNDOABLE, LINK)
    assert ((await proxy.apply("link"))["status"], store.data, store.called("put")) == ("rolled_back", BEFORE, [])


async def test_late_arguments_as_a_whole_and_under_fixed_ones(store, guard):
    store.tool(lambda key, label=None: {}, "update_label")
    proxy = await guard(
        POLICY,
        """
        deny: [{tools: s.update_label, when: args.key == 'a'}]
        tools: {s.update_label: {fixed: {label: "${{ 'of ' + args.key }}"}}}
        intents:
          x:
            apply:
              - {id: made, call: s.create, with: {value: 1}, leaves: a key}
              - {call: s.update_label, with: "${{ made.data }}"}
        """,
    )
    assert (await proxy.apply("x"))["plan"][1]["args"] == {"key": LATE, "label": LATE}
    assert store.called("update_label") == [{"key": "id1", "label": "of id1"}]


async def test_a_tools_own_undo_uses_a_snapshot_taken_just_before_each_write(store, guard):
    steps = [{"call": "s.put", "with": {"key": "a", "value": value}} for value in (10, 20, 30)]
    proxy = await guard(POLICY, UNDOABLE, f"intents: {{x: {{apply: {json.dumps(steps)}}}}}")
    store.fail("put", at=3)
    assert (await proxy.apply("x"))["status"] == "rolled_back"
    assert [call["value"] for call in store.called("put")] == [10, 20, 30, 10, 1]


async def test_an_undo_can_check_after_reads_and_the_rest_go_on_if_it_refuses(store, guard):
    def meddle():
        store.data["b"] = "someone else's"
        return {"content": [], "isError": True}

    store.tool(meddle, "update_last")
    proxy = await guard(
        POLICY,
        """
        intents:
          x:
            apply:
              - forEach: "['a', 'b']"
                call: s.put
                with: {key: "${{ item }}", value: 9}
                after: {id: written, call: s.get, with: {key: "${{ item }}"}}
                undo:
                  - {id: now, call: s.get, with: {key: "${{ item }}"}}
                  - {require: now.data == written.data, message: "${{ item }} has changed since."}
                  - {call: s.put, with: {key: "${{ item }}", value: "undone by ${{ size(planId) }}"}}
              - call: s.update_last
        """,
    )
    answer = await proxy.apply("x")
    assert [(step["state"], step.get("error")) for step in answer["steps"][:2]] == [
        ("undone", None),
        ("undo_failed", "b has changed since."),
    ]
    assert (answer["status"], store.data) == ("needs_attention", {"a": "undone by 16", "b": "someone else's", "c": 3})
    await proxy.proxy.measure()
    assert proxy.metric("cutonce_runs_needing_attention") == 1


async def test_a_rollback_says_what_it_leaves_and_a_failed_first_write_leaves_nothing(store, guard):
    steps = "[{call: s.create, with: {value: 1}, leaves: a spare key}, {call: s.put, with: {key: a, value: 9}}]"
    proxy = await guard(POLICY, f"intents: {{x: {{apply: {steps}}}}}")
    store.fail("create")
    first = await proxy.apply("x")
    assert (first["status"], "leaves" in first, store.data) == ("failed", False, BEFORE)
    store.fail("put")
    second = await proxy.apply("x")
    assert (second["status"], second["leaves"], store.data) == ("rolled_back", ["a spare key"], BEFORE | {"id2": 1})


async def test_steps_skip_loop_allow_errors_and_require(store, guard):
    proxy = await guard(
        POLICY,
        """
        intents:
          look:
            input: {properties: {keys: {type: array}, most: {type: integer, default: 3}}}
            plan:
              - {require: size(args.keys) <= args.most, message: "At most ${{ args.most }} keys."}
              - {id: skipped, when: "false", call: s.keys}
              - id: found
                forEach: args.keys
                when: item != 'b'
                call: s.get
                with: {key: "${{ item }}"}
                allowError: no such key
            returns:
              skipped: ${{ skipped }}
              found: "${{ found.map(f, f == null ? 'skipped' : f.ok ? f.data.value : f.text) }}"
        """,
    )
    assert await proxy.call("look", keys=list("abcd"), most=None) == {"status": "failed", "reason": "At most 3 keys."}
    assert store.calls == []
    answer = await proxy.call("look", keys=["a", "b", "${{ 1 }}"])
    assert answer == {"skipped": None, "found": [1, "skipped", "no such key: ${{ 1 }}"]}
    store.fail("get")
    assert await proxy.call("look", keys=["a"]) == {"status": "failed", "reason": "`s.get` failed: injected"}
    assert proxy.tools["look"]["annotations"] == {"readOnlyHint": True}


async def test_a_require_after_a_write_rolls_it_back(store, guard):
    proxy = await guard(
        POLICY,
        UNDOABLE,
        """
        intents:
          x:
            apply:
              - {id: made, call: s.create, with: {value: 1}}
              - {require: made.data.key == 'other', message: Wrong key.}
        """,
    )
    answer = await proxy.apply("x")
    assert (answer["status"], answer["reason"], store.data) == ("rolled_back", "Wrong key.", BEFORE)


async def test_an_intent_meets_the_strictest_gate_that_bears_on_it(store, guard):
    proxy = await guard(
        POLICY.replace("rules:", "rules:\n  - {tools: s.keys, gate: confirm}\n  - {tools: s.create, gate: allow}"),
        """
        tools: {s.put: {destructiveWhen: args.value == 0}}
        intents:
          by_risk: {apply: [{call: s.create, with: {value: 1}}]}
          its_own: {gate: confirm, apply: [{call: s.create, with: {value: 1}}]}
          by_tool: {apply: [{call: s.put, with: {key: a, value: 0}}]}
          by_read: {plan: [{call: s.keys}], apply: [{call: s.create, with: {value: 1}}]}
          not_by_undo: {apply: [{call: s.create, with: {value: 1}, undo: {call: s.delete, with: {key: a}}}]}
          reading: {plan: [{id: all, call: s.keys}], returns: "${{ all.data }}"}
        """,
    )
    expected = {
        "by_risk": "planned",
        "its_own": "needs_confirmation",
        "by_tool": "needs_approval",
        "by_read": "needs_confirmation",
        "not_by_undo": "planned",
        "reading": "needs_confirmation",
    }
    for name, status in expected.items():
        answer = await proxy.call(name)
        assert answer["status"] == status, name
        assert ("confirmToken" if "confirmToken" in answer else "dryRun") in proxy.tools[name]["inputSchema"][
            "properties"
        ]
    assert ("result" in answer, store.data) == (False, BEFORE)
    assert await proxy.apply("reading") == {"keys": ["a", "b", "c"]}


async def test_an_intents_pin_decides_what_is_stale(store, guard):
    proxy = await guard(
        POLICY,
        """
        intents:
          x:
            plan: [{id: b, call: s.get, with: {key: b}}]
            impact: ${{ b.data }}
            pin: ${{ b.data.value > 10 }}
            apply: [{call: s.create, with: {value: 1}}]
        """,
    )
    assert (await proxy.call("x"))["impact"] == {"value": 2}
    store.data["b"] = 11
    assert ((await proxy.call("x", dryRun=False))["status"], store.called("create")) == ("stale", [])
    store.data["b"] = 12
    assert ((await proxy.call("x", dryRun=False))["status"], store.data["id1"]) == ("applied", 1)


async def test_a_plan_that_is_too_long_or_could_not_roll_back_writes_nothing(store, guard):
    store.tool(store.put, "update_key")
    proxy = await guard(
        POLICY,
        """
        limits: {writesPerPlan: 2}
        gates: {reversible: allow}
        intents:
          x:
            input: {properties: {keys: {type: array}}}
            apply: [{forEach: args.keys, call: s.update_key, with: {key: "${{ item }}", value: 9}}]
        """,
    )
    long, unsafe = await proxy.call("x", keys=list("abc")), await proxy.call("x", keys=list("ab"))
    assert (long["status"], "limits.writesPerPlan" in long["reason"]) == ("invalid", True)
    assert (unsafe["status"], "needs `undo`" in unsafe["reason"], store.calls) == ("denied", True, [])
    assert ((await proxy.call("x", keys=["a"]))["status"], store.data["a"]) == ("applied", 9)


async def test_an_undo_that_is_sure_to_refuse_counts_as_none(store, guard):
    proxy = await guard(
        POLICY,
        UNDOABLE.replace("undo: {call: s.put", "undo:\n      - require: old.data.value != 1\n      - {call: s.put"),
        "builtins: [batch]\ngates: {reversible: approve}",
    )
    for key in "ab":
        await proxy.call("put", key=key, value=9)
    assert [plan.calls[0]["undoable"] for plan in await proxy.ledger.plans.waiting()] == [False, True]
    answer = await proxy.call("batch", calls=[{"tool": "put", "args": {"key": key, "value": 9}} for key in "ab"])
    assert (answer["status"], store.data) == ("denied", BEFORE)


async def test_a_rewrite_has_a_condition_and_never_applies_by_itself(store, guard):
    def update_key(key: str, value, dryRun: bool = False):
        return store.put(key, value)

    store.tool(update_key)
    proxy = await guard(
        POLICY.replace("rules:", "rules:\n  - {tools: s.put, gate: allow}"),
        """
        tools: {s.put: {redact: value}}
        intents:
          assign:
            input: {properties: {key: {type: string}, value: {}}, additionalProperties: false}
            replaces: [{tool: s.update_key, when: args.key != 'c'}]
            apply: [{call: s.put, with: "${{ args }}"}]
          everything:
            replaces: [{tool: s.get, with: {}}]
            plan: [{id: all, call: s.keys}]
            returns: ${{ all.data }}
        """,
    )
    pointed = await proxy.call("update_key", key="c", value=9)
    assert (pointed["status"], "`assign`" in pointed["reason"]) == ("denied", True)
    planned = await proxy.call("update_key", key="a", value="swordfish", dryRun=False)
    assert (planned["status"], store.calls) == ("planned", [])
    assert planned["next"].endswith('"dryRun":false}, with the real values in place of [redacted].')
    await proxy.call("assign", key="a", value="swordfish", dryRun=False)
    assert store.data["a"] == "swordfish"
    assert await proxy.call("get", key="a") == {"keys": ["a", "b", "c"]}
