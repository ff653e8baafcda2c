"""The list of tools while `apply` is listed."""

import copy
from pathlib import Path

import pytest

from cutonce.catalog.catalog import Catalog
from cutonce.catalog.snapshots import definition_bytes, snapshot
from cutonce.catalog.terse import terse
from cutonce.policy.loading import load_text
from cutonce.values.masking import Mask

DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
TEXT = {"type": "string"}
MAYBE = {"anyOf": [TEXT, {"type": "null"}], "default": None}


def catalog(policy, **descriptions):
    text = f"version: 1\nbackends: {{s: {{command: unused}}}}\n{policy}"
    tools = [
        {"name": name, "description": said, "inputSchema": DRAFT_7 | {"type": "object"}}
        for name, said in descriptions.items()
    ]
    return Catalog(load_text(text.encode(), "policy", Path.cwd()).policy, {"s": tools})


def test_what_says_nothing_is_left_out():
    properties = {
        "repo_path": TEXT | {"title": "Repo Path"},
        "title": MAYBE | {"title": "Title", "description": "Shown on top."},
        "n": {"title": "How many", "default": {"title": "n"}},
    }
    schema = DRAFT_7 | {"title": "logArguments", "properties": properties}
    before = copy.deepcopy(schema)
    assert terse(schema) == {
        "properties": {"repo_path": TEXT, "title": TEXT | {"description": "Shown on top."}, "n": properties["n"]}
    }
    assert schema == before


@pytest.mark.parametrize(
    "schema",
    [
        DRAFT_7 | {"properties": {"a": {"items": [TEXT]}}},
        DRAFT_7 | {"properties": {"a": {"minimum": 0, "exclusiveMinimum": True}}},
        DRAFT_7 | {"dependencies": {"a": ["b"]}},
        {"properties": {"a": MAYBE}, "required": ["a"]},
        {"properties": {"a": {"anyOf": MAYBE["anyOf"]}, "b": MAYBE | {"default": "x"}, "c": True}},
        {"properties": {"a": MAYBE, "b": {"$ref": "#/properties/a/anyOf/0"}}},
    ],
)
def test_what_means_something_stays(schema):
    assert terse(schema) == schema


@pytest.mark.parametrize("policy", ["", "builtins: [apply]"])
def test_only_a_list_with_apply_is_shortened_and_usage_counts_that_list(policy):
    made = catalog(policy, get="Reads.")
    assert ("$schema" in made.definitions[0]["inputSchema"]) == (not policy)
    assert snapshot(made, Mask(frozenset()))[1]["bytes_after"] == definition_bytes(made.definitions)
