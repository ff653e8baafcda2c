"""A PATCH means to the service what it meant to the agent."""

import json

import pytest

from cutonce.policy.pins import Pins
from cutonce_adapters.openapi.description import Description
from cutonce_adapters.openapi.fields import Configured
from cutonce_adapters.openapi.operations import Operations
from tests.support.service import TEXT, operation, operations, parameter, record_of

MERGE, STRATEGIC, LIST = (f"application/{kind}-patch+json" for kind in ("merge", "strategic-merge", "json"))
ISSUE = record_of(
    title=TEXT,
    owner=TEXT,
    size={"type": "integer"},
    due=TEXT | {"format": "date"},
    labels={"type": "object", "additionalProperties": TEXT},
    links={"type": "array", "items": record_of(url=TEXT)},
)
KUBERNETES = {
    "swagger": "2.0",
    "consumes": [LIST, MERGE, STRATEGIC, "application/apply-patch+yaml"],
    "paths": {"/": {"patch": operation(parameter("body", "body", {"type": "object"}), name="patchPod")}},
}


def patch(media, body=ISSUE):
    return {"/": {"patch": operation(parameter("page", "query", {"type": "integer"}), body=body, media=media)}}


@pytest.mark.parametrize("media", [MERGE, STRATEGIC])
async def test_a_merge_patch_sends_its_nulls(api, service, media):
    g = await api(patch(media))
    body = {"title": "x", "owner": None, "due": "", "labels": {"old": None}}
    await g.call("op", **body, size="2", page=None)
    assert [(each.line, json.loads(each.body)) for each in service.requests] == [("PATCH /", body | {"size": 2})]
    for args in ({"onwer": None}, {"size": ""}, {"links": [{"url": None}]}):
        assert (await g.call("op", **args))["status"] == "invalid", args
    assert len(service.requests) == 1


async def test_another_patch_refuses_a_blank_that_its_schema_forbids(api, service):
    g = await api(patch("application/json"))
    for args in ({"owner": None}, {"size": ""}, {"labels": {"old": None}}):
        assert "cannot be null or empty" in (await g.call("op", title="x", **args))["reason"]
    assert service.requests == []


async def test_a_default_overwrites_no_member(api, service):
    g = await api(patch(MERGE, record_of("title", title=TEXT | {"default": "Untitled"}, owner=TEXT)))
    assert (await g.call("op", owner="me"))["reason"] == "`title` is required. Add it."


@pytest.mark.parametrize(
    "declared",
    [
        "merges: {edit: {%s, routes: [{call: api.op}]}}",
        "intents: {edit: {%s, apply: [{call: api.op, with: '${{ args }}'}]}}",
    ],
)
async def test_a_null_is_not_lost_on_the_way_to_a_patch(api, service, declared):
    keys = f"description: Edits., input: {json.dumps(record_of(title=TEXT, owner=TEXT))}"
    g = await api(patch(MERGE), "gates: {reversible: allow, destructive: allow}\n" + declared % keys)
    assert "`owner` cannot be null" in (await g.call("edit", title="x", owner=None))["reason"]
    assert service.requests == []


@pytest.mark.parametrize(
    ("chosen", "body"),
    [
        (None, {"spec": None}),
        (STRATEGIC, {"spec": {}}),
        (LIST, [{"op": "replace", "path": "/spec", "value": None}]),
        ("application/apply-patch+yaml", {"kind": "Pod"}),
    ],
)
async def test_the_tool_names_its_kind_of_patch_and_a_policy_can_choose(api, service, chosen, body):
    g = await api(KUBERNETES, mediaTypes={"patch*": chosen} if chosen else {})
    assert f"sent as {chosen or MERGE}." in g.tools["patchPod"]["description"]
    await g.call("patchPod", body=body)
    assert [(each.headers["Content-Type"], json.loads(each.body)) for each in service.requests] == [
        (chosen or MERGE, body)
    ]


@pytest.mark.parametrize("choice", [{"patchPod": "application/strategic+json"}, {"pacth*": STRATEGIC}])
def test_a_choice_that_fits_nothing_is_an_error(choice):
    with pytest.raises(ValueError, match="Correct `mediaTypes`"):
        Operations(Description(KUBERNETES), Configured([], [], choice))


def test_a_lock_that_lacks_the_note_on_a_patch_still_holds():
    definition = operations(patch("application/json")).usable["op"].definition
    locked = definition | {"_meta": {"cutonce/http": {"method": "PATCH", "path": "/"}}}
    assert Pins.of({"api": [locked]}).objection("api.op", definition) is None


async def test_a_patch_that_is_all_null_is_not_sent(api, service):
    g = await api(KUBERNETES)
    assert ((await g.call("patchPod", body=None))["status"], service.requests) == ("invalid", [])
