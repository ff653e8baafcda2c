"""`cutonce test`."""

import json
from pathlib import Path

import pytest

from tests.support.harness import EXAMPLES, join

HEAD = """\
policy:
  version: 1
  backends: {s: {command: "${UNSET}", vars: {top: "${TOP:-9}"}}}
  approvals: {wait: 1h}
  rules:
    - {tools: s.get, risk: read}
    - {tools: s.put, when: "'ops' in caller.roles", gate: allow}
    - {tools: [s.put, s.edit], risk: reversible}
    - {tools: s.rm, risk: destructive}
  deny: [{tools: s.put, when: args.v > int(vars.top)}]
  tools:
    s.edit: {nativeDryRun: {with: {check: true}}}
    s.put:
      plan: [{id: old, call: s.get}]
      undo:
        - {id: now, call: s.get}
        - {require: now.data == args.v, message: It has changed.}
        - {call: s.put, with: {v: "${{ old.data }}"}}
catalogs:
  s: [&any {name: get, inputSchema: {}}, {<<: *any, name: put}, {<<: *any, name: rm}, {<<: *any, name: edit}]
mocks:
  - {tool: s.get, data: 1}
  - {tool: s.put, text: done, then: [{tool: s.get, data: 2}]}
  - {tool: s.edit, data: {status: fine}}
"""
LINES = HEAD.count("\n")


@pytest.fixture
def run(command):
    async def run(text, *flags, head=HEAD):
        Path("t.yaml").write_text(head + join(text).lstrip("\n"))
        return await command("test", "t.yaml", *flags)

    return run


async def test_mocks_model_a_backend_with_state_and_faults(run):
    done = await run("""
        env: {TOP: 5}
        tests:
          - name: apply and undo
            steps:
              - {call: put, args: {v: 2}, expect: {status: planned, confirmToken: null}, writes: []}
              - {approve: true, expect: done, writes: [{tool: s.put, args: {v: 2.0}}]}
              - {undo: true, expect: {status: applied}, writes: [{tool: s.put, args: {v: 1}}]}
              - {undo: true, expect: {status: invalid, isError: true}, writes: []}
          - name: each test starts afresh, and a step can change the world
            caller: {roles: [ops]}
            steps:
              - {call: get, expect: 1}
              - {call: put, args: {v: 2}, expect: {contains: one}, writes: [{tool: s.put}]}
              - {undo: true, mocks: [{tool: s.get, data: 7}], expect: {reason: It has changed.}, writes: []}
              - {call: put, args: {v: 6}, expect: {status: denied}}
          - name: no answer
            mocks: [{tool: s.rm, unanswered: true}]
            steps:
              - {call: rm, expect: {status: needs_approval}}
              - {approve: true, expect: {status: needs_attention}, writes: [{tool: s.rm}]}
          - name: a native preview is no write
            steps:
              - {call: edit, expect: {impact: {status: fine}}, writes: []}
              - {approve: true, expect: {status: fine}, writes: [{tool: s.edit, args: {}}]}
    """)
    assert (done.exit_code, done.output.splitlines()[-1]) == (0, "4 passed, 0 failed."), done.output
    assert sorted(path.name for path in Path().iterdir()) == ["t.yaml"]


async def test_a_failure_shows_its_line_and_the_difference(run):
    done = await run("""
        tests:
          - name: wrong
            steps:
              - call: put
                args: {v: 2}
                expect:
                  status: applied
                  plan: [{args: {v: true}}]
              - call: get
          - name: right
            steps: [{call: get}]
    """)
    lines = done.output.splitlines()
    assert done.exit_code == 1
    assert lines[:3] == [
        "FAIL  t.yaml: wrong",
        f'      t.yaml:{LINES + 7}:19: expect.status: expected "applied", got "planned"',
        f"      t.yaml:{LINES + 8}:29: expect.plan[0].args.v: expected true, got 2",
    ]
    assert lines[3].startswith('      The answer was {"notice":') and '"status":"planned"' in lines[3]
    assert lines[4:] == ["ok    t.yaml: right", "1 passed, 1 failed."]


async def test_every_way_to_be_wrong_fails(run):
    put = "{call: put, args: {v: 2}}"
    cases = {
        f"{put}, {{approve: true, writes: []}}": 'writes[0]: not expected, got `s.put` with {"v":2}',
        f"{put}, {{approve: true, writes: [{{tool: s.rm}}]}}": "expected `s.rm`, got `s.put`",
        f"{put}, {{approve: true, writes: [{{tool: s.put, args: {{}}}}]}}": "args.v: not expected, got 2",
        "{call: get, writes: [{tool: s.put}]}": "`s.put` was never sent",
        "{call: rm}, {approve: true, expect: {status: failed}}": "No mock matches the call to `s.rm` with {}",
        "{call: rm, expect: {staus: x}}": "Did you mean `status`?",
        "{call: rm, expect: {plan: []}}": "expected a list of 0, got 1",
        "{call: rm, expect: {next: {contains: zzz}}}": 'expected text that contains "zzz"',
        "{call: get, expect: true}": "expected true, got 1",
        "{call: gte, writes: []}": "There is no tool `gte`",
        "{call: get}, {approve: true}": "nothing to approve",
        f"{put}, {{undo: true}}": "nothing to undo",
    }
    done = await run("tests:\n" + "".join(f"- {{name: t, steps: [{steps}]}}\n" for steps in cases), "--json")
    for outcome, said in zip(json.loads(done.output), cases.values(), strict=True):
        assert not outcome["passed"]
        assert said in outcome["failures"][0]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "tests: [{name: t, steps: [{call: get, expcet: 1}]}]",
            f"t.yaml:{LINES + 1}:39: Unknown key `expcet`. Did you",
        ),
        ("tests: [{name: t, steps: [{call: get, undo: true}]}]", "exactly one of `call`"),
        ("tests: [{name: t, steps: [{call: get, writes: [{tool: put}]}]}]", "Did you mean `s.put`?"),
        ("tests: [{name: t, steps: [{call: get}], mocks: [{tool: s.get, text: a, data: 1}]}]", "only one of"),
        ("tests: [{name: t, steps: [{call: get}], mocks: [{tool: s.get, then: [{tol: a}]}]}]", "mean `tool`?"),
        ("tests: []", "`tests` is empty"),
    ],
)
async def test_a_bad_test_file_runs_nothing(run, text, said):
    done = await run(text)
    assert (done.exit_code, done.stdout) == (2, "")
    assert said in done.stderr


@pytest.mark.parametrize(
    ("head", "said"),
    [
        ("policy: none.yaml", "t.yaml:1:9: `policy` must be a policy's file"),
        ("policy: {version: 1, rulez: []}", "t.yaml:1:22: Unknown key `rulez`"),
        ("policy: ADS", "`ads` has no catalog"),
        ("policy: ADS\ncatalogs: {adz: []}", "Did you mean `ads`?"),
        ("policy: ADS\ncatalogs: {ads: none.json}", "t.yaml:2:17: Cannot read `none.json`"),
        ("policy: ADS\ncatalogs: {ads: t.yaml}", "`t.yaml` is not JSON"),
        ("policy: ADS\ncatalogs: {ads: {a: 1}}", "a saved `tools/list` result"),
    ],
)
async def test_a_missing_or_bad_policy_or_catalog(run, head, said):
    done = await run("tests: [{name: t, steps: [{call: a}]}]", head=head.replace("ADS", f"{EXAMPLES}/ads.yaml") + "\n")
    assert done.exit_code == 2
    assert said in done.stderr


async def test_files_are_found_beside_the_test_file_however_they_were_saved(command):
    Path("sub").mkdir()
    for name in ("cluster.yaml", "cluster.test.yaml", "cluster.tools.json"):
        text = (EXAMPLES / name).read_text()
        Path("sub", name).write_text(f'{{"result": {text}}}' if "json" in name else text, "utf-16", newline="\r\n")
    assert (await command("test", "sub/cluster.test.yaml")).output.endswith("5 passed, 0 failed.\n")
    assert "This is a policy" in (await command("test", "sub/cluster.yaml")).stderr


async def test_the_builtins_can_be_tested(run):
    head = HEAD.replace("  approvals:", "  builtins: [apply, script, find, undo]\n  approvals:")
    done = await run(
        """
        tests:
          - name: a script
            steps:
              - {call: find, args: {query: put}, expect: {contains: "put("}}
              - {call: script, args: {code: "get() + 1"}, expect: {result: 2}}
              - {call: script, args: {code: "put(v=get() + 1)"}, expect: {status: planned}, writes: []}
              - {approve: true, expect: {status: applied}, writes: [{tool: s.put, args: {v: 2}}]}
              - {undo: true, writes: [{tool: s.put, args: {v: 1}}]}
          - name: a destructive script
            steps:
              - {call: script, args: {code: "rm()"}, expect: {status: needs_approval}, writes: []}
              - {approve: true, mocks: [{tool: s.rm, text: gone}], writes: [{tool: s.rm}]}
        """,
        head=head,
    )
    assert done.exit_code == 0, done.output


async def test_approvers_grants_budgets_and_a_freeze(run):
    done = await run(
        """
        policy:
          version: 1
          backends: {s: {command: x}}
          rules:
            - {tools: s.get, risk: read}
            - {tools: s.drop, risk: destructive, approvers: {role: dba, count: 2}}
            - {tools: s.rm, risk: destructive, approvers: {role: ops}}
          deny: [{tools: s.rm, when: "called('s.get')"}]
          budgets: {drops: {tools: s.drop, max: 1, window: 1h, then: deny}}
        catalogs: {s: [&any {name: get, inputSchema: {}}, {<<: *any, name: drop}, {<<: *any, name: rm}]}
        mocks: [{tool: s.get}, {tool: s.drop}, {tool: s.rm}]
        tests:
          - name: two approvers, once
            steps:
              - {call: drop}
              - {approve: true, writes: [{tool: s.drop}]}
              - {call: drop, expect: {status: denied}}
          - name: granted once, until something is read
            steps:
              - {call: rm, args: {k: 1}}
              - {approve: true, grant: {for: 1h, times: 1}}
              - {call: rm, args: {k: 2}, expect: {status: needs_confirmation}}
              - {approve: true, writes: [{tool: s.rm}]}
              - {call: rm, args: {k: 3}, expect: {status: needs_approval}}
              - {call: get}
              - {call: rm, args: {k: 4}, expect: {status: denied}}
          - {name: frozen, frozen: true, steps: [{call: rm, expect: {status: denied}}]}
          - {name: no grant for two, steps: [{call: drop}, {approve: true, grant: {for: 1h}}]}
        """,
        "--json",
        head="",
    )
    assert [each["passed"] for each in json.loads(done.stdout)] == [True, True, True, False], done.output
    assert "No grant can cover this plan" in done.stdout
