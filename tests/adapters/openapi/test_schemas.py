"""A tool's input schema stands alone, says what the description says, and stays small whatever refers to what."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cutonce.values.schemas import compile_schema
from cutonce_adapters.openapi import description
from cutonce_adapters.openapi.schemas import MAX_SIZE
from cutonce_adapters.wire import deeper_than, encode
from tests.support.service import TEXT, operation, operations, parameter, record_of, ref

NUMBER = {"type": "number"}
SHARED = {
    "Text": TEXT,
    "Base": record_of("id", id=TEXT | {"readOnly": True}, name=TEXT),
    "Tree": record_of(name=TEXT, children={"type": "array", "items": ref("Tree")}),
    "Pet": record_of("kind", kind=TEXT) | {"oneOf": [ref("Cat"), ref("Dog")], "discriminator": {}},
    "Cat": {"allOf": [ref("Pet"), record_of(kind={"const": "cat"}, lives=NUMBER)]},
    "Dog": {"allOf": [ref("Pet"), record_of(kind={"const": "dog"}, tricks=NUMBER)]},
    "Loop": ref("Loop"),
    "a/b c": NUMBER,
}


def input_schema(value, **schemas):
    found = operations({"/": {"post": operation(body=record_of(v=value))}}, **schemas)
    assert found.withheld == {}
    return found.usable["op"].definition["inputSchema"]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (TEXT | {"nullable": True, "enum": ["a"]}, ["a", None], ["b"]),
        (TEXT | {"x-nullable": True}, [None], [1]),
        ({"type": ["string", "null"]}, ["a", None], [1]),
        ({"nullable": True, "allOf": [ref("Text")]}, ["a", None], [1]),
        ({"anyOf": [ref("Base"), {"type": "null"}]}, [{"name": "n"}, None], [{"nmae": "n"}]),
        (NUMBER | {"minimum": 0, "exclusiveMinimum": True}, [1], [0]),
        (NUMBER | {"minimum": "-1.5", "maximum": "500"}, [-1.5, 500], [-2, 9999]),
        (NUMBER | {"maximum": " 5e2", "exclusiveMaximum": "true", "minimum": "low"}, [-9, 499], [500]),
        (TEXT | {"minLength": "+2", "maxLength": 3.0}, ["ab"], ["a", "abcd"]),
        ({"items": NUMBER, "maxItems": "2", "uniqueItems": "true"}, [[1, 2]], [[1, 1], [1, 2, 3]]),
        (NUMBER | {"exclusiveMaximum": 5}, [4], [5]),
        ({"allOf": [ref("Base"), {"required": ["id", "name"]}]}, [{"name": "n"}], [{}, {"name": "n", "id": "1"}]),
        (ref("Tree"), [{"children": [{"children": [{"name": "n"}]}]}], [{"children": [{"children": [{"name": 1}]}]}]),
        (ref("Pet"), [{"kind": "cat", "lives": 9}], [{"kind": "cow"}, {"kind": "cat", "wings": 2}]),
        (ref("Cat"), [{"kind": "cat", "lives": 9}], [{"kind": "dog"}, {"kind": "cat", "tricks": 2}]),
        ({"oneOf": [record_of(a=TEXT), record_of(b=TEXT)]}, [{"a": "x", "b": "y"}], [{"c": "z"}]),
        (record_of(a=TEXT) | {"additionalProperties": NUMBER}, [{"a": "x", "b": 1}], [{"b": "y"}]),
        (record_of(kind=TEXT) | {"discriminator": "kind"}, [{"kind": "cat", "lives": 9}], [1]),
        (record_of(**{"$ref": TEXT, "nullable": TEXT}), [{"$ref": "x", "nullable": "y"}], [{"$ref": 1}, None]),
        ({"enum": [{"$ref": "data"}]}, [{"$ref": "data"}], [{}]),
        ({"$ref": "#/components/schemas/a~1b%20c"}, [1], ["a"]),
        ({"$ref": "#/components/schemas/Cat/allOf/1/properties/lives"}, [1], ["a"]),
        (ref("Loop"), [1, "a"], []),
        (TEXT | {"required": True, "pattern": "(", "minLength": "1", "enum": [1, 2]}, ["1"], ["3"]),
        ({"type": "array", "enum": ["a"], "items": TEXT}, [["a"]], ["a"]),
    ],
)
def test_a_schema_keeps_its_meaning(schema, good, bad):
    validator = compile_schema(input_schema(schema, **SHARED))
    assert [value for value in good + bad if validator.is_valid({"v": value})] == good


async def test_a_cyclic_body_is_sent(api, service):
    paths = {"/": {"post": operation(body=ref("Tree"))}}
    g = await api({"openapi": "3.1.0", "paths": paths, "components": {"schemas": SHARED}})
    await g.call("op", children=[{"children": [{"name": 5}]}])
    assert service.requests[0].body == b'{"children":[{"children":[{"name":"5"}]}]}'


@pytest.mark.parametrize(
    "link",
    [
        lambda to: record_of(a=to, b=to),
        lambda to: {"allOf": [to, to]},
        lambda to: {"anyOf": [dict(to), dict(to)]},
        lambda to: {"allOf": [to], "oneOf": [{"minimum": 1}, {"maximum": 1}]},
        lambda to: {"items": to},
        lambda to: to,
    ],
)
def test_a_long_chain_that_doubles_at_each_link_stays_small(link):
    chain = {f"S{i}": link(ref(f"S{i + 1}")) for i in range(2000)} | {"S2000": TEXT}
    schema = input_schema(ref("S0"), **chain)
    assert len(encode(schema)) < 10_000
    assert not deeper_than(64, schema)
    assert not compile_schema(schema).is_valid({"w": 1})


def test_where_everything_refers_to_everything_the_far_parts_accept_anything():
    size = 3000
    web = {
        f"S{i}": record_of(a=ref(f"S{(i + 1) % size}"), b=ref(f"S{i * 7 % size}"), c=ref(f"S{i * 11 % size}"))
        for i in range(size)
    }
    schema = input_schema(ref("S1"), **web)
    assert len(encode(schema)) < 1.2 * MAX_SIZE
    validator = compile_schema(schema)
    assert (validator.is_valid({"v": {"a": {"b": {}}}}), validator.is_valid({"v": {"a": {"d": {}}}})) == (True, False)


def test_a_description_that_expands_to_too_much_keeps_its_first_operations(monkeypatch):
    monkeypatch.setattr(description, "MAX_EFFORT", 200_000)
    paths = {f"/{i}": {"post": operation(name=f"op{i}", body=ref("Wide"))} for i in range(100)}
    found = operations(paths, Wide=record_of(**{f"p{i}": dict(TEXT) for i in range(100)}))
    assert "op0" in found.usable
    assert "expands to too much" in found.withheld["op99"]


NAMES = ["A", "B", "C", "D"]
REFS = st.sampled_from(
    [*map(ref, NAMES * 4), ref("A/properties/x"), ref("B/allOf/0"), ref("Gone"), {"$ref": "#"}, {"$ref": "other.yaml"}]
).map(dict)
JUNK = st.sampled_from(
    [None, True, False, -1, 1.5, 10**30, "", "object", "file", [], [[]], ["x", "string"], {}, {"x": 1}]
)
KEYWORDS = """$ref type enum const required nullable readOnly pattern minimum exclusiveMinimum maxItems items properties
    additionalProperties allOf oneOf description default example prefixItems""".split()
SCHEMAS = st.recursive(
    REFS | st.dictionaries(st.sampled_from(KEYWORDS), JUNK, max_size=3),
    lambda inner: st.one_of(
        st.dictionaries(st.sampled_from(["allOf", "anyOf", "oneOf"]), st.lists(inner, max_size=3)),
        st.fixed_dictionaries({"type": st.just("object"), "additionalProperties": inner}),
        st.fixed_dictionaries({"properties": st.dictionaries(st.sampled_from("xyz"), inner), "items": inner}),
        st.builds(dict.__or__, inner, inner),
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(st.fixed_dictionaries(dict.fromkeys(NAMES, SCHEMAS)))
def test_any_web_of_references_gives_a_usable_schema_or_a_reason(schemas):
    found = operations({"/": {"post": operation(parameter("q", "query", ref("B")), body=ref("A"))}}, **schemas)
    if found.withheld:
        assert found.withheld["op"].startswith("It refers to")
        return
    schema = found.usable["op"].definition["inputSchema"]
    assert len(encode(schema)) < 1.2 * MAX_SIZE
    assert not compile_schema(schema).is_valid({"q": {"x": [{"y": None}]}, "unknown": 1})


def _places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from _places(child)


@pytest.mark.parametrize("version", [{"openapi": "3.1.0"}, {"swagger": "2.0"}])
def test_junk_in_any_place_costs_at_most_its_own_operation(version):
    body = {"content": {"multipart/form-data": {"schema": record_of(a={}), "encoding": {"a": {"style": "form"}}}}}
    parameters = [
        parameter("id", "path", {}, style="simple", explode=True, collectionFormat="csv", description=""),
        parameter("f", "formData" if "swagger" in version else "query", {}, content={"application/json": {}}),
    ]
    servers = [{"url": "/{v}", "variables": {"v": {"default": "1"}}}]
    item = {
        "parameters": [],
        "post": operation(*parameters, requestBody=body, servers=servers, consumes=["a/b"], summary=""),
    }
    document = version | {"paths": {"/good": {"get": operation(name="good")}, "/{id}": item}}
    for parent, key in [(document["paths"], "/{id}"), *_places(item)]:
        kept = parent[key]
        for parent[key] in [None, True, 1, "x", [], [1], {}, {"$ref": "#/paths/~1{id}"}, {"$ref": 1}]:
            found = operations(document)
            assert "good" in found.usable
            assert all(compile_schema(each.definition["inputSchema"]) for each in found.usable.values())
        parent[key] = kept


@pytest.mark.parametrize(
    ("discriminator", "cat"),
    [
        ({"propertyName": "kind", "mapping": {"cat": ref("Cat")["$ref"], "pet": "Pet", "far": "far.yaml"}}, "cat"),
        ({"propertyName": "kind", "mapping": {"cat": "Cat"}}, "cat"),
        ("kind", "Cat"),
    ],
)
def test_a_parent_advertises_the_members_of_its_subtypes(discriminator, cat):
    schemas = {
        "Pet": record_of("kind", kind=TEXT) | {"discriminator": discriminator},
        "Cat": {"allOf": [ref("Pet"), record_of(lives=NUMBER)]},
        "Dog": {"allOf": [ref("Pet"), record_of(tricks=NUMBER)]},
    }
    forms = [each["properties"] for each in input_schema(ref("Pet"), **schemas)["properties"]["v"]["anyOf"]]
    assert [(each["kind"].get("enum"), [*each]) for each in forms] == [
        (None, ["kind"]),
        ([cat], ["kind", "lives"]),
        (["Dog"], ["kind", "tricks"]),
    ]
    assert [*input_schema(ref("Cat"), **schemas)["properties"]["v"]["properties"]] == ["kind", "lives"]


def test_an_operation_that_is_a_reference_is_followed_or_withheld():
    paths = {
        "/far": {"get": {"$ref": "droplets/list.yml"}, "put": {"parameters": {"$ref": "parameters.yml"}}},
        "/near": {"post": {"$ref": "#/x-operations/make"}},
    }
    found = operations(
        {"openapi": "3.0.0", "paths": paths, "x-operations": {"make": operation(body=record_of(a=TEXT))}}
    )
    assert {name: [*each.fields] for name, each in found.usable.items()} == {"op": ["a"]}
    assert {name: "Bundle" in why for name, why in found.withheld.items()} == {"get_far": True, "put_far": True}
