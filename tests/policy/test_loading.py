"""Every mistake in a policy is listed, at its place, with the fix."""

import copy
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutonce.policy import source
from cutonce.policy.loading import load, load_text
from cutonce.policy.source import PolicyError
from tests.support.harness import EXAMPLES, join

HEAD = "version: 1\nbackends: {s: {url: 'http://127.0.0.1:1'}}\n"
RISKS = "rules: [{tools: s.get, risk: read}, {tools: s.put, risk: reversible}, {tools: s.rm, risk: destructive}]"


def loaded(text, **environ):
    return load_text(text.encode(), "p", Path.cwd(), environ)


def mistakes(text, **environ):
    with pytest.raises(PolicyError) as raised:
        loaded(text, **environ)
    return raised.value.problems


# Each has one mistake, which starts where the `^` is.
ONE_MISTAKE = [
    ("^rulez: []", "Did you mean `rules`?"),
    ("ledger: ^mysql://db/ledger", "SQLite or PostgreSQL"),
    ("rules: [{^tool: s.a, risk: read}]", "Did you mean `tools`?"),
    ("rules: [{tools: s.a, risk: ^raed}]", "Did you mean `read`?"),
    ("rules: [^{tools: s.a}]", "needs a `risk`, a `gate` or both"),
    ("rules: [{tools: ^t.a, risk: read}]", "no backend `t`"),
    ("rules: [{tools: ^get, risk: read}]", "`get` lacks its backend"),
    ("rules: [{tools: s.a, risk: read, when: ^null}]", "`when` is empty"),
    ("deny: [{^tools: []}]", "matches nothing"),
    ("deny: [{tools: [s.a, ^s]}]", "write `s.*`"),
    ("deny: [{tools: ^s.}]", "write `s.*`"),
    ("deny:\n- tools: ^s.a, s.b", "write `[s.a, s.b]`"),
    ("deny: [{tools: s.a, when: ^arg.a}]", "Did you mean `args`?"),
    ("deny: [{tools: s.a, when: ^result.ok}]", "In scope: args, caller, now, risk, session, tool, vars"),
    ("deny: [{tools: s.a, when: ^has(caller.role)}]", "Did you mean `roles`?"),
    ("deny: [{tools: s.a, when: ^args.a.startswith('x')}]", "Did you mean `startsWith`?"),
    ("deny: [{tools: s.a, when: ^len(args.a) > 1}]", "Did you mean `size`?"),
    ("deny: [{tools: s.a, when: ^args.a == True}]", "Did you mean `true`?"),
    ("deny: [{tools: s.a, when: ^args.a == \u2018x\u2019}]", "typographic"),
    ("deny: [{tools: s.a, when: ^args.a = 1}]", "Compare with `==`"),
    ("deny: [{tools: s.a, when: ^args.a and args.b}]", "Write `&&`"),
    ("deny:\n- tools: s.a\n  when: ^! args.a", "double quotes"),
    ("deny:\n- tools: s.a\n  when: ^args.a == 'x #y'", "YAML starts a comment"),
    ("deny:\n- tools: s.a\n  when: ^args.a.matches('\\d')", "raw string"),
    ("deny:\n- tools: s.a\n  when: ^${{ args.a }} && ${{ args.b }}", "Leave out the `${{ }}`"),
    ("tools: {^s.*: {hidden: true}}", "is a glob"),
    ("tools: {s.a: {hidden: ^yes}}", "`true` or `false`"),
    ("tools: {s.a: {fixed: {k: [1, ^'${{ 1 + }}']}}}", "not valid CEL"),
    ("tools: {s.a: {impact: {k: ^'${{ args.a'}}}", "has no `}}`"),
    ("tools: {s.a: {undo: {^cal: s.b}}}", "Did you mean `call`?"),
    ("tools: {s.a: {^after: {call: s.b}}}", "there is none beside it"),
    ("tools: {s.a: {^plan: [{call: s.a}]}}", "leads back"),
    ("tools: {s.a: {name: ^x}}\ntripwires: {x: {}}", "already used under `tripwires`"),
    ("intents: {^a b: {returns: 1}}", "letters, digits"),
    ("intents: {^a: {}}", "needs `apply`, `returns` or both"),
    ("intents: {a: {returns: 1, ^input: {type: array}}}", "`type: object`"),
    ("intents: {a: {returns: 1, ^input: {$ref: other.json}}}", "Not a usable JSON Schema"),
    ("intents: {a: {returns: ^'${{ x.rows }}', plan: [{id: x, call: s.a}]}}", "Write `x.data.rows`"),
    ("intents: {a: {returns: 1, plan: [{value: ^'${{ y }}'}, {id: y, value: 1}]}}", "Unknown name `y`"),
    ("intents: {a: {returns: 1, plan: [{value: ^'${{ item }}'}]}}", "Unknown name `item`"),
    ("intents: {a: {returns: 1, plan: [{id: ^args, value: 1}]}}", "already taken"),
    ("intents: {a: {returns: 1, plan: [^{call: s.a, value: 1}]}}", "exactly one of"),
    ("intents: {a: {returns: 1, plan: [{call: s.a, allowError: ^'('}]}}", "not a regular expression"),
    ("intents: {a: {returns: 1, plan: [{call: ^s.put}]}}\n" + RISKS, "only reads"),
    ("intents: {a: {apply: [{call: s.put, leaves: x}, {call: ^s.rm}]}}\n" + RISKS, "Split it off"),
    ("intents: {a: {apply: [{call: ^s.put}, {call: s.put}]}}\n" + RISKS, "needs `undo`"),
    ("intents: {a: {returns: 1}}\nrules: [{tools: ^a, risk: read}]", "takes its risk from those it calls"),
    ("merges: {a: {^routes: []}}", "at least one entry"),
    ("approvals: {ttl: ^15}", "like `500ms`"),
    ("limits: {nesting: ^0}", "must be greater than 0"),
    ("limits: {messageBytes: ^lots}", "not a size"),
    ("ledger: ^${NOPE}", "`${NOPE:-value}`"),
    ('ledger: ^"a\\0b"', "NUL"),
    ("server: {url: ^'http://user:hunter2:x'}", "must be a URL like"),
]


@pytest.mark.parametrize(("marked", "advice"), ONE_MISTAKE, ids=range(len(ONE_MISTAKE)))
def test_one_mistake_gives_one_error(marked, advice):
    before, _, after = (HEAD + marked).partition("^")
    [problem] = mistakes(before + after)
    assert problem.place == ("p", before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1)
    assert advice in problem.message


def test_mistakes_of_every_kind_are_listed_in_one_run():
    text = """\
        version: "1"
        backends:
          s: {url: "${NOPE}"}
        rules:
          - {tool: s.a, rsk: read}
          - {tools: z.a, risk: read}
        intents:
          a:
            plan:
              - {id: x, call: s.a, when: 1 +}
              - {require: y}
            returns: 1
            returns: 2
    """
    assert [str(problem).partition(". ")[0] for problem in mistakes(join(text))] == [
        "p:1:10: `version` must be 1, not `1`",
        "p:3:12: The environment variable `NOPE` is not set",
        "p:5:6: Unknown key `tool`",
        "p:5:17: Unknown key `rsk`",
        "p:6:13: There is no backend `z`.",
        "p:10:34: `1 +` is not valid CEL: Syntax error: mismatched input '<EOF>' expecting expression.",
        "p:11:19: Unknown name `y` in `y`",
        "p:13:5: `returns` is already given on line 12",
    ]


def test_a_broken_rule_is_not_blamed_on_the_steps_that_it_would_cover():
    rules = "rules: [{tools: s.get, risk: raed}, {tools: s.*, risk: destructive}]\n"
    [problem] = mistakes(HEAD + rules + "intents: {a: {returns: 1, plan: [{call: s.get}]}}")
    assert "raed" in problem.message


def test_a_macros_variable_may_have_a_steps_name():
    intent = "intents: {a: {plan: [{id: x, call: s.a}], returns: '${{ x.data.map(x, x.name) }}'}}"
    assert "a" in loaded(HEAD + intent).policy.intents


def test_a_section_with_everything_commented_out_is_empty():
    assert loaded(HEAD + "rules:\n  # - tools: s.a\n").policy.rules == []


def test_the_environment_is_read_only_where_the_proxy_connects():
    text = """
        version: 1
        backends:
          s: {command: "${A}", args: ["${EMPTY:-fallback}", "$${A}", "${TRICKY}", 8080], env: {API_KEY: "${K}"}}
        deny: [{tools: s.a, reason: "${A}"}]
    """
    file = loaded(join(text), A="a", EMPTY="", TRICKY="${A}: [", K="sesame-123")
    assert file.policy.backends["s"].args == ["fallback", "${A}", "${A}: [", "8080"]
    assert file.policy.deny[0].reason == "${A}"
    assert file.credentials == {"sesame-123"}


def test_a_detached_policy_needs_no_names_to_connect_but_does_to_decide(write_policy):
    backends = "version: 1\nbackends: {s: {url: '${U}', timeout: '${T}', headers: {X-Key: '${K}'}}}"
    assert "s" in load(write_policy(backends, "server: {listen: '${L}'}"), {}, detached=True).policy.backends
    with pytest.raises(PolicyError, match="`OPA` is not set"):
        load(write_policy(backends, "opa: {url: '${OPA}'}"), {}, detached=True)


def test_a_long_policy_loads():
    rules = "".join(f"- {{tools: s.t{i}, when: args.a > {i}, risk: read}}\n" for i in range(1000))
    assert loaded(f"{HEAD}rules:\n{rules}").place("rules", 999).line == 1003


def slots(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from slots(value)


WHOLE = [source.read(EXAMPLES / name, []) for name in ("ads.yaml", "cluster.yaml")]
WRONG = [None, 0, 1.5, True, "", "x", "${{", "${{ y }}", [], [None], [[]], {}, {"x": None}, [{"call": 1}]]


@given(st.sampled_from(WHOLE), st.randoms(use_true_random=False))
def test_any_wrong_value_anywhere_is_an_error_and_never_a_crash(whole, random):
    document = json.loads(json.dumps(whole))
    for _ in range(3):
        parent, key = random.choice(list(slots(document)))
        parent[key] = copy.deepcopy(random.choice(WRONG))
    text = json.dumps(document, indent=1)
    try:
        assert loaded(text, ADS_URL="http://a", CLUSTER_URL="http://c").policy.version == 1
    except PolicyError as error:
        assert error.problems
        assert all(problem.place.line <= text.count("\n") for problem in error.problems)


def test_a_misspelt_name_cannot_leave_a_backend_unscoped():
    [mistake] = mistakes("version: 1\nbackends: {s: {command: x, pack: memory, env: {API_KEY: k}, scopedBy: APIKEY}}")
    assert "Did you mean `API_KEY`?" in mistake.message
