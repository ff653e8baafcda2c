"""What `check` and `explain` make of waits and of intents inside intents, a pack's too."""

import json
from pathlib import Path

import pytest

PACK = """
rules: [{tools: self.get, risk: read}, {tools: self.put, risk: reversible}]
intents:
  zero:
    gate: confirm
    destructiveWhen: "true"
    apply: [{call: self.put, with: {key: a, value: 0}}]
  reset: {apply: [{call: zero}]}
"""
POLICY = """
version: 1
backends: {s: {url: "${S_URL}", pack: ./pack.yaml, prefix: p_}}
unlisted: deny
intents:
  outer: {apply: [{call: p_reset}]}
  ready: {plan: [{call: s.get, with: {key: a}, repeat: {until: "false", max: 2, every: 1h}}], returns: 1}
"""


@pytest.fixture(autouse=True)
def files(store, isolated):
    Path("pack.yaml").write_text(PACK)
    Path("cutonce.yaml").write_text(POLICY)


async def test_explain_names_the_inner_intent_that_raises_the_gate(command):
    told = json.loads((await command("explain", "outer", "--json")).stdout)
    sources = [each["source"] for each in told["trace"] if each["event"] == "decision"]
    assert (told["gate"], sources[1:]) == ("approve", ["intents.p_zero.destructiveWhen", "intents.p_zero.gate"])


async def test_explain_does_not_wait(command, store):
    assert "would wait here" in (await command("explain", "ready")).stdout
    assert len(store.called("get")) == 1


async def test_check_suggests_only_what_can_be_called(command):
    Path("cutonce.yaml").write_text(POLICY + "  one: {apply: [{call: s.zero}]}\n  two: {apply: [{call: s.delet}]}")
    said = (await command("check")).output
    assert "`s.zero`. Did you mean `p_zero`?" in said
    assert ("`s.delet`" in said, "`s.delete`" in said) == (True, False)
