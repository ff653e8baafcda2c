"""A backend's elicitation, sampling and roots requests: who gets them, and in what form."""

import asyncio

import pytest

from tests.support.processes import eventually
from tests.support.speakers import LEGACY, MODERN, Refused, Server, Stage, in_every_pairing, text

SAID = {"type": "text", "text": "hello"}
FORM = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {"ok": {"type": "boolean"}}}}
LINK = {"mode": "url", "message": "Sign in.", "url": "https://example.com/sign-in"}
QUESTIONS = {
    "elicitation/create": FORM,
    "sampling/createMessage": {"messages": [{"role": "user", "content": SAID}], "maxTokens": 9},
    "roots/list": {},
}
ANSWERS = {
    "elicitation/create": {"action": "accept", "content": {"ok": True}},
    "sampling/createMessage": {"role": "assistant", "content": SAID, "model": "m"},
    "roots/list": {"roots": [{"uri": "file:///project"}]},
}


@pytest.fixture
def stage(stack, guard):
    return Stage(stack, guard)


async def oblige(question):
    return ANSWERS[question["method"]]


def asking(revision):
    """A server whose tool asks what it is told to, and records the answer as its write."""
    server = Server(revision)
    server.written = []

    async def ask(call):
        arguments = call.params["arguments"]
        answer = await call.ask(arguments["method"], arguments.get("params", QUESTIONS[arguments["method"]]))
        server.written.append(answer)
        if "progressToken" in call.params.get("_meta", {}):
            call.progress(1)
        return text(answer)

    server.tool(ask)
    return server


@in_every_pairing
async def test_each_kind_of_question_reaches_the_client_that_called(stage, front, back, transport):
    await stage.serve(transport, s=asking(back))
    client, bystander = await stage.client(front, answer=oblige), await stage.client(front)
    await bystander.listen()
    for method, answer in ANSWERS.items():
        assert await client.call("ask", method=method) == answer
    assert client.questions == [{"method": method, "params": params} for method, params in QUESTIONS.items()]
    assert bystander.questions == []


@in_every_pairing
async def test_a_question_during_an_approved_apply_is_answered_and_the_write_runs_once(stage, front, back, transport):
    server = asking(back)
    await stage.serve(transport, "destructive", s=server)
    client = await stage.client(front, answer=oblige)
    token = (await client.call("ask", method="elicitation/create"))["confirmToken"]
    await stage.guarded.approve(token)
    assert (server.written, client.questions) == ([], [])
    for _ in range(2):
        assert (
            await client.call("ask", method="elicitation/create", confirmToken=token) == ANSWERS["elicitation/create"]
        )
    assert (server.written, len(client.questions)) == ([ANSWERS["elicitation/create"]], 1)


@pytest.mark.parametrize("front", [LEGACY, MODERN])
async def test_a_question_left_unanswered_ends_an_apply_with_nothing_written(stage, monkeypatch, front):
    async def never(question):
        await asyncio.Future()

    for module in ("session", "input_required"):
        monkeypatch.setattr(f"cutonce_adapters.mcp.server.{module}.THINKING_TIME", 0.05)
    server = asking(MODERN)
    await stage.serve("http", "destructive", s=server)
    client = await stage.client(front, answer=never)
    token = (await client.call("ask", method="roots/list"))["confirmToken"]
    await stage.guarded.approve(token)
    call = {"name": "ask", "arguments": {"method": "roots/list", "confirmToken": token}}
    with pytest.raises(Refused, match="The client did not answer"):
        for _ in range(2):
            await client.round("tools/call", **call)
    assert (server.written, (await stage.guarded.ledger.plans.find(token)).state.value) == ([], "failed")


@pytest.mark.parametrize("front", [LEGACY, MODERN])
@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_question_that_could_be_for_either_of_two_clients_is_refused(stage, front, transport):
    server, running, go = Server(LEGACY), [], asyncio.Event()

    async def wait(call):
        running.append(call)
        await go.wait()
        return text(1)

    server.tool(wait)
    await stage.serve(transport, s=server)
    first, second = [await stage.client(front, answer=oblige) for _ in range(2)]
    assert "cannot be tied" in (await server.ask("roots/list", {}))["error"]["message"]

    calls = [first.start(first.call("wait"))]
    await eventually(lambda: running)
    assert await server.ask("roots/list", {}) == ANSWERS["roots/list"]

    calls.append(second.start(second.call("wait")))
    await eventually(lambda: len(running) == 2)
    assert "cannot be tied" in (await server.ask("roots/list", {}))["error"]["message"]
    go.set()
    assert await asyncio.gather(*calls) == [1, 1]
    assert (len(first.questions), second.questions) == (1, [])


async def test_a_cancelled_call_still_counts_as_a_possible_source(stage):
    server, running = asking(LEGACY), []

    async def hang(call):
        running.append(call)
        await asyncio.Future()

    server.tool(hang)
    await stage.serve("stdio", s=server)
    first, second = await stage.client(MODERN), await stage.client(LEGACY, answer=oblige)
    call = first.start(first.call("hang"))
    await eventually(lambda: running)
    call.cancel()
    await eventually(lambda: server.cancelled)
    assert "cannot be tied" in (await second.call("ask", method="roots/list"))["error"]["message"]


async def test_roots_that_a_server_wants_for_itself_are_not_taken_from_a_client_that_happens_to_be_calling(stage):
    server, running, answers = Server(LEGACY), [], []

    async def hang(call):
        running.append(call)
        await asyncio.Future()

    async def list_tools(call):
        answers.append(await server.ask("roots/list", {}))
        return {"tools": server.lists["tools"]}

    server.tool(hang)
    await stage.serve("stdio", s=server)
    client = await stage.client(LEGACY, answer=oblige)
    client.start(client.call("hang"))
    await eventually(lambda: running)
    server.handlers["tools/list"] = list_tools
    server.announce("tools/list_changed")
    assert "error" in (await eventually(lambda: answers))[0]
    assert client.questions == []


async def test_a_question_survives_the_end_of_the_same_clients_other_call(stage):
    server, running, go, think = Server(LEGACY), [], asyncio.Event(), asyncio.Event()

    async def slow(call):
        running.append(call)
        await go.wait()
        return text(await call.ask("roots/list", {}))

    async def quick(call):
        go.set()
        await eventually(lambda: client.questions)
        return text(1)

    async def ponder(question):
        await think.wait()
        return await oblige(question)

    server.tool(slow)
    server.tool(quick)
    await stage.serve("stdio", s=server)
    client = await stage.client(LEGACY, answer=ponder)
    call = client.start(client.call("slow"))
    await eventually(lambda: running)
    await client.call("quick")
    think.set()
    assert await call == ANSWERS["roots/list"]


async def test_a_held_call_is_resumed_only_by_its_own_repeat_and_only_once(stage):
    server = asking(LEGACY)
    await stage.serve(s=server)
    client = await stage.client(MODERN)
    call = {"name": "ask", "arguments": {"method": "roots/list"}}
    first = await client.round("tools/call", **call, _meta={"progressToken": "first"})
    again = await client.round("tools/call", **call, requestState=first["requestState"])
    assert again["inputRequests"] == first["inputRequests"]

    answered = {"inputResponses": dict.fromkeys(again["inputRequests"], ANSWERS["roots/list"])}
    resumed = answered | {"requestState": again["requestState"]}
    for wrong in ({"arguments": {"method": "elicitation/create"}}, {"requestState": first["requestState"]}):
        with pytest.raises(Refused, match="unknown, expired or for another request"):
            await client.round("tools/call", **call | resumed | wrong)
    assert server.written == []

    await client.round("tools/call", **call | resumed, _meta={"progressToken": "last"})
    assert client.heard("progress") == [{"progress": 1, "progressToken": "last"}]
    with pytest.raises(Refused):
        await client.round("tools/call", **call | resumed)
    assert server.written == [ANSWERS["roots/list"]]


async def test_a_backend_may_be_another_cutonce(stage):
    server = asking(MODERN)
    server.state = "cutonce:its-own"
    await stage.serve(s=server)
    assert await (await stage.client(MODERN, answer=oblige)).call("ask", method="roots/list") == ANSWERS["roots/list"]


async def test_a_list_is_never_answered_with_a_question(stage):
    async def list_prompts(call):
        return {"prompts": [{"name": next(iter(await call.ask("roots/list", {})))}]}

    server = Server(LEGACY)
    server.handlers["prompts/list"] = list_prompts
    await stage.serve(s=server)
    assert (await (await stage.client(MODERN)).round("prompts/list"))["prompts"] == [{"name": "error"}]


@pytest.mark.parametrize("front", [LEGACY, MODERN])
async def test_a_client_is_asked_only_what_it_declared(stage, front):
    await stage.serve(s=asking(LEGACY))
    client = await stage.client(front, capabilities={"elicitation": {}, "sampling": {}})
    with_tools = QUESTIONS["sampling/createMessage"] | {"tools": [{"name": "t", "inputSchema": {"type": "object"}}]}
    for method, params, lacking in [
        ("roots/list", {}, "roots"),
        ("elicitation/create", LINK, "elicitation.url"),
        ("sampling/createMessage", with_tools, "sampling.tools"),
    ]:
        answer = await client.call("ask", method=method, params=params)
        assert answer["error"]["message"] == f"The client does not support {lacking}."
    assert client.questions == []


async def test_questions_are_put_in_an_old_clients_terms_or_refused(stage):
    def form(field):
        return {"message": "?", "requestedSchema": {"type": "object", "properties": {"size": field}}}

    def sample(*contents):
        return {"messages": [{"role": "user", "content": each} for each in contents], "maxTokens": 9}

    await stage.serve(s=asking(LEGACY))
    client = await stage.client("2025-06-18", capabilities={"elicitation": {}, "sampling": {}}, answer=oblige)
    titled = {"type": "string", "oneOf": [{"const": "s", "title": "Small"}]}
    await client.call("ask", method="elicitation/create", params=form(titled))
    await client.call("ask", method="sampling/createMessage", params=sample([SAID, SAID]))
    assert [question["params"] for question in client.questions] == [
        form({"type": "string", "enum": ["s"], "enumNames": ["Small"]}),
        sample(SAID, SAID),
    ]
    several = form({"type": "array", "items": {"type": "string", "enum": ["s"]}})
    assert "cannot express" in str(await client.call("ask", method="elicitation/create", params=several))
    oldest = await stage.client("2024-11-05", capabilities={"sampling": {}})
    audio = sample({"type": "audio", "data": "AA==", "mimeType": "audio/wav"})
    assert "cannot express" in str(await oldest.call("ask", method="sampling/createMessage", params=audio))


async def test_a_modern_servers_link_gets_the_id_that_a_legacy_client_needs(stage):
    await stage.serve(s=asking(MODERN))
    client = await stage.client(LEGACY, answer=oblige)
    await client.call("ask", method="elicitation/create", params=LINK)
    assert client.questions[0]["params"].keys() == LINK.keys() | {"elicitationId"}


async def test_a_legacy_servers_demand_to_visit_a_link_is_a_question_to_a_modern_client(stage):
    server, visited = Server(LEGACY), []

    async def private(call):
        if not visited:
            raise Refused(-32042, "Sign in first.", {"elicitations": [LINK | {"elicitationId": "e"}]})
        return text(1)

    async def decline(question):
        return {"action": "decline"}

    async def visit(question):
        visited.append(question["params"]["url"])
        return {"action": "accept"}

    server.tool(private)
    await stage.serve(s=server)
    for revision, code in [(LEGACY, -32042), (MODERN, -32603)]:
        with pytest.raises(Refused) as refused:
            await (await stage.client(revision, answer=decline)).call("private")
        assert (refused.value.code, refused.value.message) == (code, "Sign in first.")
    assert await (await stage.client(MODERN, answer=visit)).call("private") == 1
    assert visited == [LINK["url"]]
