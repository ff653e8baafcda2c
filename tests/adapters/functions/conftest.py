"""Each vendor's side of the conversation, written and checked with the types of its own SDK."""

import json

import aiohttp
import pytest
from anthropic import types as anthropic
from google.genai import types as gemini
from openai.types import chat, responses
from pydantic import TypeAdapter


def conforming(kind, value):
    """Unknown keys are dropped by validation, so they show as a difference. Iterables are checked as they are read."""
    assert json.loads(json.dumps(TypeAdapter(kind).validate_python(value), default=list)) == value
    return value


class OpenAi:
    format = "openai"

    def turn(self, calls):
        made = [{"id": i, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}} for i, n, a in calls]
        return chat.ChatCompletionMessage(role="assistant", tool_calls=made or None).model_dump()

    def tools(self, listed):
        functions = [conforming(chat.ChatCompletionFunctionToolParam, each)["function"] for each in listed]
        return {each["name"]: each["parameters"] for each in functions}

    def answers(self, messages):
        checked = [conforming(chat.ChatCompletionToolMessageParam, each) for each in messages]
        return [(each["tool_call_id"], each["content"]) for each in checked]


class Responses:
    format = "openai-responses"

    def turn(self, calls):
        call = responses.ResponseFunctionToolCall
        made = [call(type="function_call", id="fc", call_id=i, name=n, arguments=json.dumps(a)) for i, n, a in calls]
        return [{"type": "reasoning", "id": "rs", "summary": []}, *(each.model_dump() for each in made)]

    def tools(self, listed):
        assert all(conforming(responses.FunctionToolParam, each)["strict"] is False for each in listed)
        return {each["name"]: each["parameters"] for each in listed}

    def answers(self, messages):
        checked = [conforming(responses.response_input_item_param.FunctionCallOutput, each) for each in messages]
        return [(each["call_id"], each["output"]) for each in checked]


class Anthropic:
    format = "anthropic"

    def turn(self, calls):
        made = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
        return {"role": "assistant", "content": [{"type": "text", "text": "On it."}, *made]}

    def tools(self, listed):
        return {each["name"]: conforming(anthropic.ToolParam, each)["input_schema"] for each in listed}

    def answers(self, messages):
        [message] = messages
        assert message["role"] == "user"
        checked = [conforming(anthropic.ToolResultBlockParam, each) for each in message["content"]]
        return [(each["tool_use_id"], each["content"]) for each in checked]


class Gemini:
    format = "gemini"

    def turn(self, calls):
        return {"role": "model", "parts": [{"functionCall": {"id": i, "name": n, "args": a}} for i, n, a in calls]}

    def tools(self, listed):
        [tool] = listed
        gemini.Tool.model_validate(tool)
        return {each["name"]: each.get("parameters") for each in tool["functionDeclarations"]}

    def answers(self, messages):
        [content] = map(gemini.Content.model_validate, messages)
        assert content.role == "user"
        return [(part.function_response.id, *part.function_response.response.values()) for part in content.parts]


VENDORS = {each.format: each for each in (OpenAi(), Responses(), Anthropic(), Gemini())}


class Agent:
    """An agent's program, talking to `/v1` in one format."""

    def __init__(self, http, proxy, vendor):
        self.http, self.proxy, self.vendor = http, proxy, vendor

    async def request(self, method, path, **options):
        async with self.http.request(method, self.proxy.url + path, **options) as reply:
            return reply.status, await reply.json()

    async def tools(self):
        status, listed = await self.request("GET", f"/v1/tools?format={self.vendor.format}")
        assert status == 200, listed
        return self.vendor.tools(listed)

    async def post(self, turn, query="", **options):
        return await self.request("POST", f"/v1/tool-calls?format={self.vendor.format}{query}", json=turn, **options)

    async def answers(self, turn, query=""):
        status, messages = await self.post(turn, query)
        assert status == 200, messages
        return self.vendor.answers(messages)

    async def turn(self, *calls):
        """Takes `(name, arguments)`, and gives each call's answer, parsed."""
        ids = [f"c{i}" for i in range(len(calls))]
        answers = await self.answers(self.vendor.turn([(i, *call) for i, call in zip(ids, calls, strict=True)]))
        assert [i for i, _ in answers] == ids
        return [json.loads(text) for _, text in answers]


@pytest.fixture(params=VENDORS)
def format(request):
    return request.param


@pytest.fixture
def vendor(format):
    return VENDORS[format]


@pytest.fixture
def agent(guard, stack):
    async def agent(*policy, format="openai"):
        proxy = await guard(*policy, http=True)
        return Agent(await stack.enter_async_context(aiohttp.ClientSession()), proxy, VENDORS[format])

    return agent
