"""How a pack becomes part of a policy."""

import json
import re

import pytest

from cutonce.policy.loading import load
from cutonce.policy.packs import bundled
from cutonce.policy.source import PolicyError
from tests.support.fake import Store
from tests.support.programs import ROOT, need

PACK = """
vars: {ceiling: 10, frozen: [c]}
rules:
  - {tools: [self.get, self.keys], risk: read}
  - {tools: self.put, risk: reversible}
deny:
  - {tools: self.put, when: args.value > vars.ceiling || args.key in vars.frozen}
tools:
  self.put: {description: From the pack., leaves: A value.}
  self.delete: {hidden: true}
intents:
  stamp:
    apply:
      - {call: self.put, with: {key: self.put, value: "${{ vars.ceiling }}"}}
"""


@pytest.fixture(autouse=True)
def pack(tmp_path):
    (tmp_path / "store.yaml").write_text(PACK)
    return tmp_path / "store.yaml"


def policy(**backends):
    backends = {name: {"url": "http://127.0.0.1:1", "pack": "store.yaml"} | each for name, each in backends.items()}
    return f"version: 1\nbackends: {json.dumps(backends)}"


def problems(path):
    with pytest.raises(PolicyError) as raised:
        load(path)
    return str(raised.value)


def test_the_bundled_packs(write_policy):
    assert {"filesystem", "git", "memory", "sqlite"} <= bundled().keys()
    assert "Did you mean `sqlite`?" in problems(write_policy(policy(s={"pack": "sqllite"})))
    assert "neither a pack nor a file" in problems(write_policy(policy(s={"pack": "git.test"})))


async def test_two_backends_share_a_pack_each_with_its_own_vars(guard, host, write_policy):
    one, two = await host(Store(a=1), "ONE"), await host(Store(a=1), "TWO")
    assert "Give the backend `two` a `prefix`" in problems(write_policy(policy(one={}, two={})))
    proxy = await guard(policy(one={"url": one.url}, two={"url": two.url, "prefix": "two_", "vars": {"ceiling": 20}}))
    assert (await proxy.call("put", key="a", value=15))["status"] == "denied"
    assert (await proxy.call("two_put", key="a", value=15))["status"] == "planned"
    assert (await proxy.call("two_put", key="c", value=1))["status"] == "denied"

    await proxy.apply("two_stamp")
    assert (one.data, two.data) == ({"a": 1}, {"a": 1, "self.put": 20})


def test_the_policy_comes_first_and_overrides_key_by_key(write_policy, pack, monkeypatch):
    path = write_policy(
        policy(s={}),
        """
        rules: [{tools: s.put, risk: destructive}]
        tools:
          s.put: {name: store, leaves: null}
          s.delete: null
        intents: {stamp: null}
        """,
    )
    monkeypatch.chdir("/")  # The pack's path starts at the policy's folder.
    file = load(path)
    assert [rule.tools for rule in file.policy.rules] == [["s.put"], ["s.get", "s.keys"], ["s.put"]]
    put = file.policy.tools.pop("s.put")
    assert (put.name, put.description, put.leaves) == ("store", "From the pack.", None)
    assert (file.policy.tools, file.policy.intents, file.files[:2]) == ({}, {}, [path, pack])


def test_a_backend_overrides_the_packs_error_when(write_policy):
    own = {"pack": "sqlite", "errorWhen": "false", "prefix": "b_"}
    backends = load(write_policy(policy(a={"pack": "sqlite"}, b=own))).policy.backends
    assert ("Database error" in backends["a"].error_when.source, backends["b"].error_when.source) == (True, "false")


def test_a_var_that_would_not_take_effect_is_an_error(write_policy):
    found = problems(write_policy(policy(s={"vars": {"cieling": 5, "frozen": "a", "team": "ops"}})))
    assert [line.split(": ", 1)[1] for line in found.splitlines()] == [
        "The pack has no var `cieling`. Did you mean `ceiling`?",
        "The pack's var `frozen` must be a list.",
    ]


def test_a_packs_mistakes_are_listed_at_its_own_lines(write_policy, pack):
    pack.write_text("gates: {destructive: allow}\nrules:\n  - {tools: other.*, risk: read}\n  - {tools: self.a}\n")
    found = problems(write_policy(policy(s={})))
    assert f"{pack}:1:1: Unknown key `gates` in a pack." in found
    assert f"{pack}:3:13: A pack speaks only of its own backend." in found
    assert f"{pack}:4:5: A rule needs" in found


async def test_the_pack_in_the_manual_works(guard, store, pack):
    page = (ROOT / "docs/policies.md").read_text()
    pack.write_text(re.search(r"## Writing a pack.*?```yaml\n(.*?)```", page, re.S)[1])
    proxy = await guard(policy(s={"url": store.url, "vars": {"frozen": ["c"]}}), "builtins: [undo]")
    assert (await proxy.call("delete", key="c"))["status"] == "denied"
    assert (await proxy.call("put", key="a", value=5))["impact"] == {"from": 1, "to": 5}
    run = (await proxy.result("put", key="a", value=5, dryRun=False))["_meta"]["cutonce/planId"]
    assert store.data["a"] == 5
    await proxy.apply("undo", planId=run)
    assert store.data == {"a": 1, "b": 2, "c": 3}


async def test_two_real_servers_share_a_bundled_pack(guard, tmp_path):
    def backend(name, **more):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a").write_text("old")
        server = {"command": need("mcp-server-filesystem"), "args": [str(tmp_path / name)]}
        return server | {"pack": "filesystem", "prefix": f"{name}_"} | more

    backends = {"docs": backend("docs"), "code": backend("code", vars={"protected": ["/"]})}
    proxy = await guard(f"version: 1\nbackends: {json.dumps(backends)}")
    replace = {"path": ".", "pattern": "*", "oldText": "old", "newText": "new"}
    assert (await proxy.call("code_replace_text", **replace))["status"] == "denied"
    await proxy.apply("docs_replace_text", **replace)
    assert [(tmp_path / name / "a").read_text() for name in backends] == ["new", "old"]


@pytest.mark.parametrize(
    "override", ["{undo: null}", "{plan: null}", "{after: null}", "{plan: [{id: length, value: 0}]}"]
)
@pytest.mark.parametrize("tool", ["write_file", "edit_file"])
def test_an_override_keeps_the_steps_that_the_rest_of_the_pack_needs(write_policy, tool, override):
    file = load(write_policy(policy(s={"pack": "filesystem"}), f"tools: {{s.{tool}: {override}}}"))
    ids = [step.id for step in file.policy.tools[f"s.{tool}"].plan]
    assert (ids.count("settings"), ids.count("length")) == (1, 1)


@pytest.mark.parametrize(
    ("pack", "override"),
    [
        ("memory", 's.delete_entities: {impact: "${{ touched.flatten() }}"}'),
        ("memory", 's.delete_observations: {impact: "${{ named.map(each, [each.entity.name, each.texts]) }}"}'),
        ("filesystem", "s.edit_file: {nativeDryRun: null, impact: null}"),
    ],
)
def test_an_override_written_for_the_first_release_loads(write_policy, pack, override):
    tools = load(write_policy(policy(s={"pack": pack}), f"tools: {{{override}}}")).policy.tools
    assert tools[override.partition(":")[0]].undo
