"""`cutonce schema`, used as an editor uses it."""

import json

import jsonschema_rs
import pytest
import yaml

from tests.support.programs import ROOT

SHIPPED = sorted(path for path in (ROOT / "policies").rglob("*.yaml") if not path.name.endswith(".verify.yaml"))


@pytest.fixture
def validator(command):
    async def validator(*flags):
        schema = json.loads((await command("schema", *flags)).stdout)
        jsonschema_rs.meta.validate(schema)
        return jsonschema_rs.validator_for(schema, offline=True)

    return validator


async def test_everything_that_ships_validates(validator):
    policies, suites = await validator(), await validator("--tests")
    assert len(SHIPPED) >= 4
    for path in SHIPPED:
        (suites if path.name.endswith(".test.yaml") else policies).validate(yaml.safe_load(path.read_bytes()))


async def test_it_takes_the_short_forms_and_refuses_mistakes(validator):
    policies = await validator()
    for text, valid in {
        "rules:": True,
        "rules: [{tools: s.a, risk: read, when: true}]": True,
        "tools: {s.a: {undo: {call: s.b}, plan: null}, s.b: null}": True,
        "intents: {a: {replaces: [s.a, {tool: s.b}], returns: 1}, b: null}": True,
        "approvals: {wait: 0}": True,
        "builtins: [apply, script, find]\ngates: {undoable: allow}\ntools: {s.a: {listed: true}}": True,
        "intents: {a: {touches: args.a, apply: [{call: b, undo: covered}, {require: x, deny: true}]}}": True,
        "intents: {a: {plan: [{call: s.a, repeat: {until: result.ok, max: 3, every: 1s}}], returns: 1}}": True,
        "builtins: [scirpt]": False,
        "rulez: []": False,
        "rules: [{tools: s.a, risk: raed}]": False,
        "rules: [{risk: read}]": False,
        "intents: {a: {apply: [{call: s.a, for_each: x}]}}": False,
        "backends: {}\nvars: {}": False,
    }.items():
        assert policies.is_valid(yaml.safe_load(f"version: 1\n{text}")) is valid, text
