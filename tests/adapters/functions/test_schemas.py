"""Each vendor gets a schema that it accepts, and calls are still checked against the original."""

import json
import re

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cutonce_adapters.functions.portable import portable
from cutonce_adapters.functions.toolset import FORMATS, Toolset
from tests.support.harness import STORE

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
FREE = "gates: {reversible: allow, destructive: allow}"


def record(required=(), **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


CHOICE = {
    "oneOf": [
        record(["by", "id"], by={"type": "string", "const": "id"}, id=WHOLE),
        record(["by", "name"], by={"type": "string", "const": "name"}, name=TEXT),
    ]
}
TREE = record(["root"], root=ref("node")) | {
    "$defs": {"node": record(n=WHOLE, kids={"type": "array", "items": ref("node")})}
}
AWKWARD = {
    "root_choice": CHOICE,
    "root_all": {"allOf": [ref("a"), record(["b"], b=TEXT)], "$defs": {"a": record(["a"], a=WHOLE)}},
    "root_ref": {"$ref": "#/definitions/a~1b", "definitions": {"a/b": record(a=WHOLE, again={"$ref": "#"})}},
    "root_not": record(a=TEXT) | {"not": {"required": ["b"]}, "enum": [{"a": "x"}], "if": {}, "then": {}},
    "tree": TREE,
    "nothing": {"type": "object"},
    "arrays": record(
        bare={"type": "array"},
        maybe={"type": ["array", "null"]},
        pair={"type": "array", "prefixItems": [TEXT, WHOLE], "items": False},
    ),
    "draft4": record(
        n={"type": "number", "minimum": 0, "exclusiveMinimum": True}, pair={"type": "array", "items": [TEXT, WHOLE]}
    )
    | {"$schema": "http://json-schema.org/draft-04/schema#"},
    "choices": record(
        level={"enum": [1, 2]}, mode={"enum": ["", "a", None]}, only={"const": "x"}, none={"type": "null"}
    ),
    "unions": record(
        optional={"anyOf": [record(a=TEXT), {"type": "null"}], "default": None, "description": "Maybe."},
        several={"type": ["string", "object", "array"], "properties": {"a": TEXT}, "minLength": 1},
    ),
    "open": record(["ghost"], anything={}, yes=True, no=False, map={"type": "object", "additionalProperties": TEXT}),
    "numbers": record(id={**WHOLE, "format": "int64"}, count={**WHOLE, "format": "uint64"}),
    "strings": record(link={**TEXT, "format": "uri", "x-order": 1}, word={**TEXT, "pattern": r"^\p{L}+$"}),
    "2fa-check": record(
        ["filter[id]"], **dict.fromkeys(["filter[id]", "filter_id", "$top", "per-page", "", "é", "x" * 70], TEXT)
    ),
}


def nodes(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), schema.get("items")]
    for each in [*inner, schema.get("additionalProperties")]:
        if isinstance(each, dict):
            yield from nodes(each)


def check(format, name, schema):
    """The rules that the vendors' SDKs document, and those that their errors state."""
    assert re.fullmatch(r"[A-Za-z_][\w.:-]{0,63}" if format == "gemini" else r"[\w-]{1,64}", name, re.ASCII)
    if format == "gemini" and schema is None:
        return
    jsonschema_rs.meta.validate(schema)
    assert schema["type"] == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}
    keys = {"anthropic": r"[\w.-]{1,64}", "gemini": r"[A-Za-z_]\w{0,63}"}.get(format, ".*")
    assert all(re.fullmatch(keys, key, re.ASCII) for key in schema["properties"])
    for node in nodes(schema):
        assert not any(key.startswith(("$", "x-")) for key in node)
        assert "items" in node or "array" not in node.get("type", ())
        re.compile(node.get("pattern", ""))
        if format == "gemini" and node.keys() != {"anyOf"}:
            kind = node["type"]
            assert kind in ("string", "number", "integer", "boolean", "array", "object")
            assert not node.keys() & {"anyOf", "additionalProperties", "exclusiveMinimum"}
            assert bool(node.get("properties")) == (kind == "object") and ("items" in node) == (kind == "array")
            assert set(node.get("required", ())) <= set(node.get("properties", ()))
            assert all(kind == "string" and each and isinstance(each, str) for each in node.get("enum", ()))
            formats = {"string": ["date-time"], "integer": ["int32", "int64"], "number": ["float", "double"]}
            assert node.get("format") in (None, *formats.get(kind, ()))


def serve(store, name, schema):
    store.tool(lambda **args: {"ok": True}, name, inputSchema=schema)


async def test_awkward_schemas_are_made_acceptable(store, agent, format):
    for name, schema in AWKWARD.items():
        serve(store, name, schema)
    tools = await (await agent(STORE, format=format)).tools()
    assert len(tools) == len(store.tools) and "confirmToken" in tools["root_choice"]["properties"]
    for name, schema in tools.items():
        check(format, name, schema)


async def test_calls_are_checked_against_the_original(store, agent, format):
    serve(store, "find", CHOICE)
    a = await agent(STORE, FREE, format=format)
    mixed = {"by": "id", "name": "x"}
    assert jsonschema_rs.is_valid((await a.tools())["find"], mixed)
    refused, _ = await a.turn(("find", mixed), ("find", {"by": "id", "id": "5"}))
    assert refused["status"] == "invalid" and store.called("find") == [{"by": "id", "id": 5}]


async def test_renamed_tools_and_arguments_reach_the_backend_under_their_own_names(store, agent, format):
    serve(store, "2fa-check", schema := AWKWARD["2fa-check"])
    a = await agent(STORE, FREE, format=format)
    *_, (name, exported) = (await a.tools()).items()
    args = dict(zip(exported["properties"], schema["properties"], strict=True))
    assert args[exported["required"][0]] == "filter[id]"
    await a.turn((name, args))
    assert store.called("2fa-check") == [{key: key for key in schema["properties"]}]
    if "$top" not in args:
        assert "twice" in (await a.turn((name, args | {"$top": "other"})))[0]["reason"]


async def test_an_object_that_gemini_must_write_as_text_arrives_as_an_object(store, agent):
    serve(store, "plant", TREE)
    a = await agent(STORE, FREE, format="gemini")
    args = {"root": {"n": 1.0, "kids": ['{"n": 2, "kids": [{"n": 3}]}']}}
    assert jsonschema_rs.is_valid((await a.tools())["plant"], args)
    await a.turn(("plant", args))
    assert store.called("plant") == [{"root": {"n": 1, "kids": [{"n": 2, "kids": [{"n": 3}]}]}}]


def test_a_plain_schema_is_left_as_it_is():
    schema = record(["a"], a={**TEXT, "pattern": "^a", "description": "A."}, pattern={**WHOLE, "default": 1})
    assert portable(schema | {"additionalProperties": False}) == schema | {"additionalProperties": False}


def test_alternatives_at_the_root_become_one_object():
    expected = record(["by"], by={**TEXT, "enum": ["id", "name"]}, id=WHOLE, name=TEXT)
    assert portable(CHOICE) == expected | {"description": "Needs one of: id; name."}
    assert portable(AWKWARD["root_all"]) == record(["a", "b"], a=WHOLE, b=TEXT)


def test_a_cycle_through_a_list_keeps_the_type_of_its_items():
    defs = {"kids": {"type": "array", "items": ref("node")}, "node": record(kids=ref("kids"))}
    inner = portable(record(kids=ref("kids")) | {"$defs": defs})["properties"]["kids"]["items"]["properties"]["kids"]
    assert inner["items"] == {"type": "object"}


def test_a_cycle_is_written_out_once():
    again = {"type": "object", "description": "Nests the same shape again."}
    assert portable(TREE) == record(["root"], root=record(n=WHOLE, kids={"type": "array", "items": again}))


@pytest.mark.parametrize("holder", [lambda refs: record(**refs), lambda refs: {"allOf": list(refs.values())}])
def test_definitions_that_would_grow_exponentially_stay_small(holder):
    defs = {f"d{i}": holder({f"p{j}": ref(f"d{i + 1}") for j in range(10)}) for i in range(30)} | {"d30": TEXT}
    exported = portable(record(first=ref("d0"), last=ref("d30")) | {"$defs": defs})
    assert len(json.dumps(exported)) < 50_000 and exported["properties"]["last"] == TEXT


NAMES = st.sampled_from("ab")
SCALARS = st.sampled_from([None, True, 0, 1, "", "a"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner), max_leaves=3)
TYPES = ["null", "boolean", "integer", "string", "array", "object", ["array", "null"], ["string", "object"]]
LEAVES = [True, {}, ref("d"), {"enum": [1, "a"]}, {"const": "a"}, {"minimum": 1}, *({"type": each} for each in TYPES)]
SCHEMAS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "properties": st.dictionaries(NAMES, inner),
            "required": st.lists(NAMES, unique=True, max_size=1),
            "items": inner,
            "additionalProperties": st.just(False) | inner,
            **dict.fromkeys(("anyOf", "oneOf", "allOf"), st.lists(inner, min_size=1, max_size=2)),
        },
    ),
    max_leaves=8,
)


@settings(max_examples=100)
@given(SCHEMAS, st.lists(VALUES, min_size=4, max_size=4))
def test_any_schema_becomes_acceptable_and_still_allows_what_it_allowed(inner, values):
    schema = record(x=inner) | {"$defs": {"d": record(a=ref("d"), b=WHOLE)}}
    for value in values:
        if jsonschema_rs.is_valid(schema, {"x": value}):
            assert jsonschema_rs.is_valid(portable(schema), {"x": value})
    definitions = [{"name": "t", "inputSchema": schema | {"allOf": [inner]}}]
    check("openai", "t", portable(definitions[0]["inputSchema"]))
    [tool] = Toolset(FORMATS["gemini"], definitions).declarations
    check("gemini", "t", tool["functionDeclarations"][0]["parameters"])


@pytest.mark.parametrize("pattern", [r"^[\[\]]+$", r"\[[a-z]\]", r"[a][b]--&&", r"[^\\][-a]", r"\\1", r"\(?=a"])
def test_a_pattern_that_only_looks_disputed_is_kept(pattern):
    assert portable({"properties": {"a": {"pattern": pattern}}})["properties"] == {"a": {"pattern": pattern}}


CLASSES = [r"^[a-z_+\-=[\]{}|]*$", r"[\][]", r"[\\[]", "[[:alpha:]]", "[a&&b]", "[+--]", "[^]a]"]


@pytest.mark.parametrize("pattern", [r"^[\w-.]+$", r"\Aa\Z", r"(?P<a>b)", r"(a)\1", r"a++", *CLASSES])
def test_a_pattern_of_one_language_is_said_in_words(pattern):
    exported = portable({"properties": {"a": {"pattern": pattern}, "b": {"pattern": r"^[\w.-]+$"}}})["properties"]
    assert exported == {"a": {"description": f"Must match /{pattern}/."}, "b": {"pattern": r"^[\w.-]+$"}}
