"""Turns as vendors and their SDKs write them, right and wrong, and results as they must be given back."""

import base64
import json

import pytest
from google.genai import types as gemini

from cutonce_adapters.functions.toolset import FORMATS, Toolset
from cutonce_adapters.functions.vendor import BadTurn
from tests.support.harness import STORE

FREE = "gates: {reversible: allow, destructive: allow}"
DATA = base64.b64encode(b"12345").decode()
PNG = {"type": "image", "mimeType": "image/png", "data": DATA}
PDF = {"type": "resource", "resource": {"uri": "file:///a.pdf", "mimeType": "application/pdf", "blob": DATA}}


def text(words):
    return {"type": "text", "text": words}


@pytest.fixture
def toolset(format):
    return Toolset(FORMATS[format], [{"name": "t", "inputSchema": {"type": "object"}}])


@pytest.fixture
def given(toolset, vendor):
    """The one message that answers a call with this result."""

    def given(*content, media=True, **rest):
        calls = toolset.calls(vendor.turn([("c", "t", {})]))
        messages = toolset.messages(calls, [{"content": list(content), **rest}], media=media)
        [(_, said)] = vendor.answers(messages)
        return said, messages[0]

    return given


async def test_one_bad_call_does_not_spoil_the_others(store, agent, format):
    a = await agent(STORE, FREE, format=format)
    calls = [
        ("1", "put", {"key": "x", "value": 1}),
        ("2", "put", [{"key": "list", "value": 1}]),
        ("3", "putt", {}),
        ("1", "put", {"key": "again", "value": 1}),
        ("5", "put", {"value": 1}),
        ("6", "put", {"key": "deep", "value": json.loads("[" * 70 + "]" * 70)}),
        ("7", "put", {"key": "y", "value": 2}),
    ]
    answers = await a.answers(a.vendor.turn(calls))
    assert [i for i, _ in answers] == [i for i, _, _ in calls]
    bad = [json.loads(said) for _, said in answers[1:-1]]
    causes = ["must be a JSON object", "Did you mean `put`", "same id", "`key` is required", "limits.nesting"]
    assert all(each["status"] == "invalid" and cause in each["reason"] for each, cause in zip(bad, causes, strict=True))
    assert store.data.keys() == {"a", "b", "c", "x", "y"}
    assert [row["status"] for row in await a.proxy.log()].count("invalid") == 5


async def test_lost_arguments_are_never_taken_for_none(store, agent):
    store.tool(lambda prefix="": store.data.clear(), "clear")
    a = await agent(STORE, FREE)
    lost = ['{"prefix": "a', "", " ", "null", None, "[]", '"{}"', '{"prefix": "\\ud83d"}', "[" * 5000]
    functions = [{"name": "clear", "arguments": each} for each in lost]
    functions += [{"name": "keys", "arguments": ""}, {"name": "get", "arguments": {"key": "a"}}]
    calls = [{"id": "", "function": each} for each in functions]
    odd = [
        {"id": "x", "type": "custom", "custom": {"name": "clear"}},
        {"function": {"name": "clear", "arguments": "{}"}},
    ]
    *refused, keys, got = [json.loads(said) for _, said in await a.answers({"tool_calls": odd + calls})]
    assert [each["status"] for each in refused] == ["invalid"] * (len(lost) + 2)
    assert (keys, got, store.called("clear")) == ({"keys": ["a", "b", "c"]}, {"value": 1}, [])


@pytest.mark.parametrize("format", ["anthropic", "openai-responses"])
async def test_a_call_that_was_cut_off_does_not_run(store, agent, format):
    a = await agent(STORE, FREE, format=format)
    turn = a.vendor.turn([("1", "delete", {"key": "a"}), ("2", "delete", {"key": "b"})])
    (turn if format == "anthropic" else turn[-1]).update(stop_reason="max_tokens", status="incomplete")
    assert "cut off" in (await a.answers(turn))[1][1] and store.data.keys() == {"b", "c"}


HALF = {"id": "c", "call_id": "c", "name": "t", "arguments": "{}", "input": {}}


@pytest.mark.parametrize(
    ("format", "turn"),
    [
        ("openai", {"choices": [{"finish_reason": "length", "message": {"tool_calls": [{"function": HALF}]}}]}),
        ("openai-responses", [{**HALF, "type": "function_call", "status": "in_progress"}]),
        ("anthropic", {"stop_reason": "refusal", "content": [{**HALF, "type": "tool_use"}]}),
        ("gemini", [{"functionCall": {"name": "t", "willContinue": True}}]),
        ("gemini", [{"function_call": gemini.FunctionCall(name="t", partial_args=[{}]).model_dump(mode="json")}]),
    ],
)
def test_half_a_call_is_not_taken_for_one_with_no_arguments(format, turn):
    [call] = Toolset(FORMATS[format], []).calls(turn)
    assert "cut off" in call.problem


@pytest.mark.parametrize("format", ["openai", "anthropic", "gemini"])
def test_a_list_of_messages_is_not_taken_for_a_turn_with_no_calls(toolset, vendor, format):
    with pytest.raises(BadTurn, match="The body must be"):
        toolset.calls([vendor.turn([("c", "t", {})])])


def test_the_whole_response_will_do(toolset, vendor):
    turn = vendor.turn([("c", "t", {"n": 1})])
    whole = {
        "openai": lambda: {"choices": [{"message": turn}]},
        "openai-responses": lambda: {"object": "response", "output": turn},
        "anthropic": lambda: turn["content"],
        "gemini": lambda: gemini.GenerateContentResponse(candidates=[{"content": turn}]).model_dump(mode="json"),
    }
    assert toolset.calls(whole[vendor.format]()) == toolset.calls(turn) == [("c", "t", {"n": 1}, None)]


def test_a_turn_with_no_calls_gets_no_messages(toolset, vendor):
    assert toolset.messages(toolset.calls(vendor.turn([])), []) == []


def test_a_turn_in_another_format_is_told_its_format(vendor):
    for other in FORMATS.keys() - {vendor.format}:
        with pytest.raises(BadTurn, match=f"`format={vendor.format}`"):
            Toolset(FORMATS[other], []).calls(vendor.turn([("c", "t", {})]))


@pytest.mark.parametrize("body", [None, 5, "hi", {}, [1], {"choices": [{}, {}], "candidates": [{}, {}]}])
def test_what_is_no_turn_is_refused(toolset, body):
    with pytest.raises(BadTurn, match=r"The body must be|Send one"):
        toolset.calls(body)


@pytest.mark.parametrize("format", ["gemini"])
def test_gemini_may_leave_out_ids_and_arguments(toolset):
    calls = toolset.calls({"parts": [{"functionCall": {"name": "t"}}] * 2})
    assert calls == [(None, "t", {}, None)] * 2
    [message] = toolset.messages(calls, [{"content": [text('{"$ref": "x"}')]}] * 2)
    assert message["parts"] == [{"functionResponse": {"name": "t", "response": {"output": '{"$ref": "x"}'}}}] * 2


def test_media_is_carried_where_the_vendor_allows(given, format):
    said, message = given(text("Here."), text(" "), PNG, PDF)
    if format == "openai":
        assert "5 bytes of image/png" in said and "application/pdf from file:///a.pdf" in said and DATA not in said
    elif format == "openai-responses":
        assert said[2]["image_url"] == f"data:image/png;base64,{DATA}" and said[3]["file_data"].endswith(DATA)
    elif format == "anthropic":
        assert [block["type"] for block in said] == ["text", "image", "document"] and said[1]["source"]["data"] == DATA
    else:
        parts = message["parts"][0]["functionResponse"]["parts"]
        assert parts == [{"inlineData": {"mimeType": kind, "data": DATA}} for kind in ("image/png", "application/pdf")]


def test_other_content_is_described(given):
    said, _ = given(
        {**PNG, "type": "audio", "mimeType": "audio/wav"},
        {**PNG, "mimeType": "image/svg+xml"},
        {**PNG, "data": "é?"},
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "Its text."}},
        {"type": "resource_link", "uri": "file:///b.txt", "name": "b"},
    )
    for words in ("5 bytes of audio/wav", "image/svg+xml", "not valid base64", "Its text.", "file:///b.txt"):
        assert words in said
    assert "5 bytes of image/png" in given(PNG, media=False)[0]


@pytest.mark.parametrize("format", ["anthropic"])
def test_an_image_too_large_for_the_vendor_is_described(given):
    assert "4,500,000 bytes of image/png" in given({**PNG, "data": "AAAA" * 1_500_000})[0]


def test_structured_content_is_given_once(given):
    assert given(structuredContent={"n": 1})[0] == given(text('{"n":1}'), structuredContent={"n": 1})[0] == '{"n":1}'


def test_an_error_is_marked_as_one(given, format):
    said, message = given(text("No such key."), isError=True)
    if format == "anthropic":
        assert (said, message["content"][0]["is_error"]) == ("No such key.", True)
    elif format == "gemini":
        assert message["parts"][0]["functionResponse"]["response"] == {"error": "No such key."}
    else:
        assert said == "Error: No such key."
    assert "failed" in given(isError=True)[0]
