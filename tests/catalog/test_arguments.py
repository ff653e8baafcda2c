"""Arguments are mended only where the schema forbids what came, and refused with the field and the fix."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutonce.calls.answers import Refusal
from cutonce.calls.caller import LOCAL
from cutonce.catalog.arguments import Parameters
from cutonce.catalog.controls import without
from tests.support.harness import STORE

SCHEMA = {
    "type": "object",
    "properties": {
        "count": {"type": "integer", "minimum": 1},
        "ratio": {"type": "number"},
        "flag": {"type": "boolean"},
        "text": {"type": "string"},
        "either": {"type": ["string", "integer", "null"]},
        "mode": {"enum": ["fast", "slow"]},
        "ids": {"type": "array", "items": {"type": "integer"}},
        "node": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]},
    },
    "$defs": {
        "node": {
            "type": "object",
            "properties": {"size": {"type": "integer"}, "next": {"$ref": "#/$defs/node"}},
            "required": ["size"],
        }
    },
    "additionalProperties": False,
}
PARAMETERS = Parameters(SCHEMA, nesting=4)


@pytest.mark.parametrize(
    ("came", "sent"),
    [
        ({"count": "5", "ratio": "0.5", "flag": "false"}, {"count": 5, "ratio": 0.5, "flag": False}),
        ({"count": "5.0", "ratio": 2.0}, {"count": 5, "ratio": 2}),
        ({"count": str(10**30)}, {"count": 10**30}),
        ({"text": 7}, {"text": "7"}),
        ({"ids": '[1.0, "2"]'}, {"ids": [1, 2]}),
        ({"node": '{"size": "1", "next": null}'}, {"node": {"size": 1}}),
        ({"count": None, "ratio": "", "mode": "", "text": None}, {}),
        (
            {"flag": "true", "either": "5", "text": "", "node": None},
            {"flag": True, "either": "5", "text": "", "node": None},
        ),
        ({"flag": "true", "text": '{"a": 1}'}, {"flag": True, "text": '{"a": 1}'}),
    ],
)
def test_what_models_get_wrong_is_mended(came, sent):
    assert json.dumps(PARAMETERS.normalise(came)) == json.dumps(sent)


@pytest.mark.parametrize(
    ("came", "reason"),
    [
        ({"cuont": 1}, "`cuont` is not an argument. Did you mean `count`?"),
        ({"count": "five"}, '`count`: the value is not of type "integer".'),
        ({"count": "1.5"}, "`count`: "),
        ({"count": "0"}, "`count`: the value is less than the minimum of 1."),
        ({"count": True}, "`count`: "),
        ({"ratio": "1e999"}, "`ratio`: "),
        ({"flag": "yes"}, "`flag`: "),
        ({"text": 1.10}, "`text`: "),
        ({"ids": [1, None]}, "`ids.1`: "),
        ({"node": {}}, "`node.size` is required."),
        ({"node": True}, '`node`: the value is not of type "object".'),
        ({"mode": "x" * 100_000}, '`mode`: the value is not one of "fast" or "slow".'),
        ({"ids": "[" * 900 + "]" * 900}, "limits.nesting"),
        ({"node": {"size": 1, "next": json.dumps({"size": 1, "next": '{"size": 1, "more": [1]}'})}}, "limits.nesting"),
    ],
)
def test_the_rest_is_invalid(came, reason):
    with pytest.raises(Refusal) as refusal:
        PARAMETERS.normalise(came)
    assert (refusal.value.status, reason in str(refusal.value)) == ("invalid", True), refusal.value


def test_an_error_within_a_choice_is_that_of_the_alternative_meant():
    pets = [{"properties": {"kind": {"const": kind}}, "required": [need]} for kind, need in ["cl", "db"]]
    parameters = Parameters({"properties": {"pet": {"oneOf": pets}}})
    assert parameters.problems({"pet": {"kind": "d"}}) == "`pet.b` is required. Add it."
    assert "'oneOf'" in parameters.problems({"pet": {"kind": "x"}})


def test_a_removed_argument_is_not_depended_on():
    schema = {"properties": dict.fromkeys("abcd", True), "dependentRequired": {"a": ["a", "b"], "c": ["a", "b", "d"]}}
    left = {"properties": dict.fromkeys("bcd", True), "required": ["b"], "dependentRequired": {"c": ["d"]}}
    assert without(schema, ["a"]) == left


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.just("")
KEYS = st.sampled_from([*SCHEMA["properties"], "size", "next"])
VALUES = st.recursive(
    SCALARS, lambda each: st.lists(each, max_size=2) | st.dictionaries(KEYS, each, max_size=2) | each.map(json.dumps)
)


@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_mending_twice_changes_nothing_more(came):
    try:
        once = PARAMETERS.normalise(came)
    except Refusal as refusal:
        assert refusal.status == "invalid"
    else:
        assert json.dumps(PARAMETERS.normalise(once)) == json.dumps(once)


@pytest.mark.parametrize("ref", ["http://127.0.0.1:1/schema.json", "file:///no/such/schema.json", "#/missing"])
def test_a_schema_that_refers_elsewhere_is_unusable(ref):
    with pytest.raises(ValueError, match="Not a usable JSON Schema"):
        Parameters({"properties": {"a": {"$ref": ref}}})


async def test_rules_see_what_is_sent_and_bad_arguments_reach_no_backend(store, guard):
    @store.tool
    def get_page(size: int, filter: dict = None):  # noqa: RUF013
        return {}

    proxy = await guard(STORE, "limits: {nesting: 3}", "deny: [{tools: s.get_page, when: args.size > 10}]")
    assert (await proxy.call("get_page", size="11"))["status"] == "denied"
    deep = {"a": {"b": {"c": 1}}}
    for args in (
        [1],
        "{broken",
        "",
        {},
        {"size": None},
        {"size": 1, "filter": deep},
        {"size": 1, "filter": json.dumps(deep)},
    ):
        assert (await proxy.proxy.call("get_page", args, LOCAL)).status == "invalid", args
    assert store.calls == []
    await proxy.call("get_page", size="10", filter=json.dumps(deep["a"]))
    assert store.calls == [("get_page", {"size": 10, "filter": deep["a"]})]


async def test_a_name_in_another_case_cannot_slip_past_a_rule(store, guard):
    node = {"properties": {"kind": {}, "parts": {"items": {"$ref": "#/$defs/node"}}}}
    tags = {"properties": {"name": {}}, "additionalProperties": {"type": "string"}}
    declared = {"force": {"type": "boolean"}, "tree": {"$ref": "#/$defs/node"}, "tags": tags, "free": {}}
    store.tool(lambda **args: args, "get_it", inputSchema={"properties": declared, "$defs": {"node": node}})
    proxy = await guard(STORE, "deny: [{tools: s.get_it, when: has(args.force)}]")
    for args, meant in [
        ({"Force": True}, "force"),
        ({"tree": {"kind": "Pod", "\N{KELVIN SIGN}ind": "Secret"}}, "kind"),
        ({"tree": {"parts": [{}, {"parts": [{"KIND": "Secret"}]}]}}, "kind"),
    ]:
        answer = await proxy.call("get_it", **args)
        assert (answer["status"], answer["reason"].endswith(f"Did you mean `{meant}`?")) == ("invalid", True)
    assert store.calls == []
    innocent = {"other": 1, "tags": {"Name": "x"}, "free": {"Force": 1}}
    assert await proxy.call("get_it", **innocent) == innocent


async def test_a_required_argument_with_a_default_may_be_left_out(store, guard):
    scale = {"enum": ["css", "device"], "default": "css"}
    clip = {"properties": {"unit": {"$ref": "#/$defs/scale"}}, "required": ["unit"]}
    declared = {"scale": scale, "full": {"default": False}, "clips": {"items": {"anyOf": [clip, {"type": "null"}]}}}
    schema = {"properties": declared, "required": ["scale"], "$defs": {"scale": scale}}
    store.tool(lambda **args: args, "get_shot", inputSchema=schema)
    proxy = await guard(STORE, "deny: [{tools: s.get_shot, when: args.scale != 'css'}]")
    assert await proxy.call("get_shot") == await proxy.call("get_shot", scale="css") == {"scale": "css"}
    assert await proxy.call("get_shot", clips=[{}]) == {"scale": "css", "clips": [{"unit": "css"}]}
    assert Parameters(schema).required == []


@pytest.mark.parametrize("dialect", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
def test_an_empty_text_is_left_out_where_its_format_has_none(dialect):
    formats = {"due": "date", "at": "date-time", "to": "email", "link": "uri", "id": "uuid", "word": "password"}
    declared = {name: {"type": "string", "format": each} for name, each in formats.items()}
    declared["until"] = {"anyOf": [declared["due"], {"enum": [""]}]}
    parameters = Parameters({**dialect, "properties": declared, "required": ["at"]})
    assert parameters.normalise(dict.fromkeys(declared, "")) == {"at": "", "word": "", "until": ""}
    assert parameters.normalise({"at": "", "due": "tomorrow"}) == {"at": "", "due": "tomorrow"}


def test_an_int_or_string_stays_a_number():
    parameters = Parameters({"properties": {"port": {"type": "string", "format": "int-or-string"}}})
    assert [parameters.normalise({"port": each})["port"] for each in (8080, "8080")] == [8080, "8080"]


def test_a_pattern_that_cannot_be_read_is_left_to_the_backend():
    odd = {"type": "string", "pattern": r"^[\w-.]+$"}
    declared = {
        "name": odd,
        "pattern": {"pattern": "^a"},
        "either": {"oneOf": [odd, {"pattern": "^/"}]},
        "other": {"not": odd},
        "tags": {"patternProperties": {odd["pattern"]: {}}, "additionalProperties": False},
    }
    parameters = Parameters({"properties": declared})
    args = {"name": "a.b", "pattern": "a", "either": "/x", "other": "/", "tags": {"a": 1}}
    assert parameters.normalise(args) == args
    assert parameters.problems({"pattern": "b"}) and parameters.problems({"name": []})
    assert parameters.schema["properties"]["name"]["pattern"] == r"^[\w-.]+$"
