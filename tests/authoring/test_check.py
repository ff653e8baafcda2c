"""`cutonce check`."""

import json
import re

import pytest

from tests.support.harness import ADS, STORE
from tests.support.programs import free_port
from tests.support.service import described, operation

HEAD = 'version: 1\nbackends: {s: {url: "${S_URL}"}}'


@pytest.fixture
def check(command, write_policy, store):
    async def check(*parts, flags=()):
        path = write_policy(*parts)
        done = await command("check", "-c", path, *flags)
        assert not store.data.keys() ^ set("abc")
        return done.exit_code, [line.removeprefix(f"{path}:") for line in done.stderr.splitlines()]

    return check


async def test_a_good_policy(check, ads):
    assert await check(ADS) == (0, [])


async def test_globs_show_offline_that_a_rule_is_shadowed(check):
    rules = """\
        rules:
          - {tools: s.get*, risk: read}
          - {tools: [s.put, s.get_and_delete], risk: destructive}
          - {tools: s.get_x*, when: args.a, gate: deny}
          - {tools: s.a, when: args.a, risk: read}
          - {tools: s.a, when: args.a, risk: destructive}
    """
    code, said = await check(HEAD, rules, flags=["--offline"])
    advice = "always decides first. Move this rule above that one, or remove it."
    assert (code, said) == (
        0,
        [
            f"5:21: warning: `s.get_and_delete` is shadowed: the rule on line 4 {advice}",
            f"6:13: warning: `s.get_x*` is shadowed: the rule on line 4 {advice}",
            f"8:13: warning: `s.a` is shadowed: the rule on line 7 {advice}",
        ],
    )
    assert (await check(HEAD, rules, flags=["--offline", "--strict"]))[0] == 1


async def test_rules_that_can_still_decide_are_left_alone(check):
    rules = """
        rules:
          - {tools: s.put, gate: confirm}
          - {tools: s.put, risk: reversible}
          - {tools: s.get, when: args.key == 'a', risk: destructive}
          - {tools: "s.???", risk: read}
          - {tools: [s.keys, s.create, s.delete], risk: read}
          - {tools: s.*, risk: destructive}
    """
    assert await check(HEAD, rules) == (0, [])


async def test_the_catalog_shows_what_matches_nothing(check):
    policy = """\
        rules:
          - {tools: "*te", risk: read}
          - {tools: s.del*, risk: destructive}
          - {tools: s.list_*, risk: read}
        deny:
          - {tools: s.delet}
          - {tools: [s.get, s.put], when: has(args.kye) || has(args.value)}
        tools:
          s.put: {redact: valeu}
    """
    code, said = await check(HEAD, policy)
    assert code == 0
    assert [line.replace(" warning:", "").partition(" always")[0] for line in said] == [
        "5:13: `s.del*` is shadowed: the rule on line 4",
        "6:13: `s.list_*` matches no tool.",
        "8:13: `s.delet` matches no tool. Did you mean `s.delete`?",
        "9:35: No tool of this entry has an argument `kye`. Did you mean `key`?",
        "11:19: `s.put` has no argument `valeu` to redact. Did you mean `value`?",
    ]
    assert await check(HEAD, policy, flags=["--offline"]) == (0, [])


async def test_steps_are_checked_against_the_catalog(check):
    policy = """\
        rules: [{tools: [s.get, s.keys], risk: read}, {tools: s.p*, when: "true", risk: reversible}]
        tools:
          s.pot: {hidden: true}
          s.create: {fixed: {valu: 1}, nativeDryRun: {with: {dryRun: true}}}
        intents:
          a:
            input: {properties: {key: {}}}
            replaces: [s.gone]
            plan:
              - {call: s.gett}
              - {call: s.get, with: {kye: "${{ args.kee }}"}}
              - {call: s.delete, with: {key: a}}
            apply:
              - {call: s.put, with: {key: a, value: 1}}
              - {call: s.delete, with: {key: a}}
        merges:
          m: {routes: [{call: s.get}]}
    """
    code, said = await check(HEAD, policy)
    assert code == 2
    assert [line.partition(". ")[0] for line in said] == [
        "13:35: warning: The `input` of `a` has no argument `kee`",
        "5:3: There is no tool `s.pot`",
        "6:28: `s.create` has no argument `valu`",
        "6:62: `s.create` has no argument `dryRun`",
        "10:16: There is no tool `s.gone`",
        "12:16: There is no tool `s.gett`",
        "13:23: `s.get` needs `key`",
        "13:35: `s.get` has no argument `kye`",
        "14:16: `s.delete` is destructive, and only reads can be called here",
        "16:16: `s.put` could not be rolled back",
        "17:16: `s.delete` is destructive",
        "19:23: `s.get` needs `key`, which `m` does not take",
    ]


async def test_a_backend_that_is_down_fails_the_check_and_is_not_said_to_lack_tools(check, monkeypatch):
    monkeypatch.setenv("S_URL", f"http://127.0.0.1:{free_port()}")
    code, said = await check(STORE, "tools: {s.put: {hidden: true}}")
    assert (code, len(said)) == (1, 2)
    assert said[0].startswith("4:3: The backend `s` is down: cannot connect")


async def test_a_clash_suggests_a_prefix(check):
    code, said = await check('version: 1\nbackends: {s: {url: "${S_URL}"}, t: {url: "${S_URL}"}}')
    assert code == 2
    assert all("`prefix: t_`" in line for line in said)


@pytest.mark.parametrize(("count", "limits"), [(128, []), (129, ["128"]), (513, ["128", "512"])])
async def test_more_tools_than_a_vendor_takes(check, store, count, limits):
    for i in range(count - len(store.tools)):
        store.tool(lambda: None, f"get_{i}")
    code, said = await check(HEAD)
    assert (code, re.findall(r"at most (\d+)", "".join(said))) == (0, limits)
    assert all(f"{count} tools" in line and "`find`" in line for line in said)
    assert await check(HEAD, "builtins: [find, script]") == (0, [])


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ("", 1),
        ("unlisted: deny", 0),
        ("deny: [{tools: api.up*}]", 0),
        ("rules: [{tools: api.upload, gate: deny}]", 0),
        ("unlisted: deny\nrules: [{tools: api.up*, risk: reversible}]", 1),
    ],
)
async def test_a_withheld_tool_is_a_warning_only_if_the_policy_would_offer_it(check, tmp_path, keys, code):
    paths = {"/": {"get": operation(), "post": operation(name="upload", body={}, media="image/png")}}
    (tmp_path / "api.json").write_text(json.dumps(described(paths)))
    head = "version: 1\nbackends: {api: {openapi: api.json, url: 'http://127.0.0.1:1'}}"
    exit_code, said = await check(head, keys, flags=["--strict"])
    assert (exit_code, sum("`api.upload` is withheld" in line for line in said)) == (code, code)


async def test_what_a_description_means_and_cannot_get_is_a_warning(check, tmp_path):
    (tmp_path / "api.yaml").write_text("""\
openapi: 3.0.3
paths:
  /:
    get:
      parameters:
        - {name: a, in: query, schema: {maximum: "1,000", minimum: "0", exclusiveMinimum: true}}
        - {name: b, in: query, schema: {maxLength: [5], pattern: "(", enum: "x, y"}}
        - {name: c, in: query, schema: {maximum: 1e30, minimum: null, maxItems: -1, uniqueItems: false}}
x-notes:
  \xa0pasted: 1
""")
    code, said = await check("version: 1\nbackends: {api: {openapi: api.yaml, url: 'http://127.0.0.1:1'}}")
    named = [re.search(r"`(.*)` cannot be read|line \d+", line) for line in said]
    expected = ["line 10", "enum: x, y", "maxLength: [5]", "maximum: 1,000", "pattern: ("]
    assert (code, [each[1] or each[0] for each in named]) == (0, expected)
