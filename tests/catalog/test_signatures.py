import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutonce.catalog.signatures import signature

TEXT = {"type": "string"}


def taking(properties, **more):
    return {"name": "f", "inputSchema": {"properties": properties, **more}}


def test_whole_signature():
    floors = {"type": "array", "items": {"properties": {"floor": {"type": "number"}}, "required": ["floor"]}}
    tool = taking({"kind": {"enum": ["video", "banner"]}, "unit": TEXT, "from": TEXT}, required=["unit"]) | {
        "description": "Lists floors, e.g. for\nvideo. Slow.",
        "outputSchema": {"type": "object", "properties": {"floors": floors}, "required": ["floors"]},
    }
    assert signature(tool) == (
        'f(unit: str, kind?: "video"|"banner", "from"?: str) -> {floors: [{floor: float}]}'
        "  # Lists floors, e.g. for video."
    )


@pytest.mark.parametrize("name", ["git.status", "import", "list", "call"])
def test_name_that_a_script_cannot_write(name):
    assert signature({"name": name}) == f'call("{name}")'
    assert signature(taking({"a": TEXT}) | {"name": name}) == f'call("{name}", a?: str)'


@pytest.mark.parametrize(
    ("schema", "shown"),
    [
        (True, "Any"),
        ({"type": ["integer", "null"]}, "int|None"),
        ({"anyOf": [TEXT, {"type": "array", "items": TEXT}, TEXT]}, "str|[str]"),
        ({"const": True}, "True"),
        ({"enum": list(range(99))}, "0|1|2|3|4|5|6|7|8|9|10|11|..."),
        ({"allOf": [{"properties": {"b": TEXT}}, {"properties": {"c": TEXT}, "required": ["c"]}]}, "{c: str, b?: str}"),
        ({"$ref": "#/$defs/text"}, "str"),
        ({"$ref": "#/properties/a"}, "Any"),
        ({"$ref": "#"}, "{a?: {a?: {a?: dict}}}"),
    ],
)
def test_type(schema, shown):
    assert signature(taking({"a": schema}, **{"$defs": {"text": TEXT}})) == f"f(a?: {shown})"


def test_wide_schema_keeps_what_is_required():
    line = signature(taking({f"field{n}": {"$ref": "#"} for n in range(500)}, required=["field499"]))
    assert line.startswith("f(field499: dict, field0?: dict, ")
    assert line.endswith(", ...)")
    assert len(line) < 720


def test_a_list_of_large_records_keeps_their_first_fields():
    record = {"properties": {f"field{n}": TEXT for n in range(500)}}
    output = {"type": "array", "items": {"$ref": "#/$defs/record"}, "$defs": {"record": record}}
    line = signature({"name": "f", "outputSchema": output})
    assert line.startswith("f() -> [{field0?: str, field1?: str") and line.endswith(", ...}]")


KEYS = st.sampled_from("type properties required items enum const anyOf allOf $ref a".split()) | st.text()
LEAVES = st.none() | st.integers() | st.text() | st.sampled_from(["#", "object", "array"])
ANYTHING = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=20)


@given(ANYTHING, ANYTHING, ANYTHING)
def test_any_definition_gives_one_short_line(argument, output, description):
    line = signature(taking({"a": argument}) | {"outputSchema": output, "description": description})
    assert line.isprintable()
    assert len(line) < 1300
