"""However a schema spells a local reference, it is followed to where the validator goes."""

import pytest

from cutonce.calls.answers import Refusal
from cutonce.catalog.arguments import Parameters
from cutonce.catalog.guess.guess import guess
from cutonce.values.schemas import compile_schema
from cutonce_adapters.documents.references import pointed_at, with_pointers
from cutonce_adapters.functions.portable import portable

ID = "https://example.com/tool.json"
DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{n}/schema#" for n in (4, 7))
OPTIONS = {"type": "object", "properties": {"force": {"type": "boolean"}}}


def tool(ref, rest, key="$ref"):
    return {"type": "object", **rest, "properties": {**rest.get("properties", {}), "b": {key: ref}}}


SPELLINGS = {
    "array": lambda s: tool("#/properties/a/anyOf/0", {"properties": {"a": {"anyOf": [s, {"type": "null"}]}}}),
    "tilde": lambda s: tool("#/$defs/a~1b~01", {"$defs": {"a/b~1": s}}),
    "percent": lambda s: tool("#/%24defs/a%20%25", {"$defs": {"a %": s}}),
    "chain": lambda s: tool("#/$defs/a", {"$defs": {"a": {"$ref": "#/$defs/c"}, "c": s}}),
    "anchor": lambda s: tool("#it", {"$defs": {"a/ %": {"$anchor": "it", **s}}}),
    "anchor under a keyword's name": lambda s: tool("#it", {"$defs": {"default": {"$anchor": "it", **s}}}),
    "dynamic": lambda s: tool("#it", {"$defs": {"a": {"$dynamicAnchor": "it", **s}}}, "$dynamicRef"),
    "draft 7": lambda s: tool("#it", {"$schema": DRAFT_7, "definitions": {"a": {"$id": "#it", **s}}}),
    "draft 4": lambda s: tool("#it", {"$schema": DRAFT_4, "definitions": {"a": {"id": "#it", **s}}}),
    "root id": lambda s: tool(f"{ID}#/$defs/a", {"$id": ID, "$defs": {"a": s}}),
    "relative id": lambda s: tool("tool.json#/$defs/a", {"$id": ID, "$defs": {"a": s}}),
    "urn": lambda s: tool("urn:x:y#/$defs/a", {"$id": "urn:x:y", "$defs": {"a": s}}),
    "nested id": lambda s: tool(
        "in.json", {"$id": ID, "$defs": {"a": {}, "in": {"$id": "in.json", "$ref": "#/$defs/a", "$defs": {"a": s}}}}
    ),
}


@pytest.fixture(params=SPELLINGS)
def referring_to(request):
    return SPELLINGS[request.param]


def test_the_case_guard_follows_it(referring_to):
    with pytest.raises(Refusal, match="Did you mean `force`"):
        Parameters(referring_to(OPTIONS)).normalise({"b": {"Force": True}})


def test_mending_follows_it(referring_to):
    assert Parameters(referring_to(OPTIONS)).normalise({"b": {"force": "true"}}) == {"b": {"force": True}}


def test_an_empty_text_is_dropped_only_where_the_target_forbids_it(referring_to):
    assert Parameters(referring_to({"type": "string", "minLength": 1})).normalise({"b": ""}) == {}
    schema = referring_to({"type": "string"})
    schema["properties"]["n"] = {"type": "integer"}
    assert Parameters(schema).normalise({"b": "", "n": "1"}) == {"b": "", "n": 1}


def test_a_vendor_is_shown_the_target(referring_to):
    assert portable(referring_to(OPTIONS))["properties"]["b"] == OPTIONS


def test_the_guess_follows_it(referring_to):
    schema = referring_to({"type": "string", "enum": ["list", "delete"]})
    schema["properties"]["action"] = schema["properties"].pop("b")
    assert guess({"name": "get_items", "inputSchema": schema}).risk == "destructive"


def test_the_advertised_schema_is_unchanged(referring_to):
    parameters = Parameters(referring_to(OPTIONS))
    parameters.normalise({})
    assert parameters.schema == referring_to(OPTIONS)


def test_compiling_a_part_reads_no_other_document(tmp_path):
    (other := tmp_path / "other.json").write_text("{}")
    with pytest.raises(ValueError, match="never fetched"):
        compile_schema({"$defs": {"a": {"$ref": other.as_uri()}}}, "#/$defs/a")


def test_data_is_not_taken_for_a_schema():
    schema = {"properties": {"$id": {"default": {"$anchor": "a"}}}}
    assert with_pointers(schema) is schema


@pytest.mark.parametrize("ref", ["#/a/1", "#/a/-1", "#/a/" + "9" * 5000, "#/a/0/b", "#a", "other#/a", 7])
def test_a_pointer_to_nothing_gives_none(ref):
    assert pointed_at(ref, {"a": [1]}) is None
