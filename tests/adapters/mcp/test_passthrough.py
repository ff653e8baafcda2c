"""Everything but tool calls and questions, across two backends and between the eras."""

import asyncio
import dataclasses
import json

import pytest

from cutonce.calls.caller import LOCAL
from cutonce.proxy.reload import Reloader
from cutonce_adapters.mcp.server.session import Session
from tests.support.processes import eventually
from tests.support.speakers import LEGACY, META, MODERN, Refused, Server, Stage, in_every_pairing, text


@pytest.fixture
def stage(stack, guard):
    return Stage(stack, guard)


def library(name, revision):
    """A server whose every answer carries its name. It also serves one resource that it does not list."""
    server = Server(revision, f"Use {name} with care.")
    server.lists["resources"] = [{"uri": f"doc://{name}/readme", "name": name}, {"uri": "doc://both", "name": name}]
    server.lists["resourceTemplates"] = [{"uriTemplate": f"row://{{id}}/{name}", "name": name}]
    server.lists["prompts"] = [{"name": "review", "description": name}]

    async def read(call):
        uri = call.params["uri"]
        if uri.startswith(("link:", "doc://none")) and uri != f"link:{name}":
            raise Refused(-32602 if revision == MODERN else -32002, "No such resource", {"uri": uri})
        return {"contents": [{"uri": uri, "text": name}]}

    async def prompt(call):
        return {"description": f"{name} {call.params['name']} {call.params['arguments']['topic']}", "messages": []}

    async def complete(call):
        return {"completion": {"values": [name, call.params["ref"].get("name") or call.params["ref"]["uri"]]}}

    server.handlers = {"resources/read": read, "prompts/get": prompt, "completion/complete": complete}
    return server


async def reader(client, uri):
    return (await client.request("resources/read", uri=uri))["contents"][0]["text"]


async def listed(client, method, key, field):
    return [each[field] for each in (await client.request(method))[key]]


async def refusal(work):
    with pytest.raises(Refused) as refused:
        await work
    return refused.value.code


@pytest.mark.parametrize("front", [LEGACY, MODERN])
@pytest.mark.parametrize("eras", [(LEGACY, MODERN), (MODERN, LEGACY)])
async def test_two_backends_are_served_as_one(stage, front, eras):
    a, b = library("a", eras[0]), library("b", eras[1])
    await stage.serve(a=a, b=b, settings={"b": {"prefix": "b_"}})
    client = await stage.client(front)
    assert client.greeting["instructions"] == "# a\n\nUse a with care.\n\n# b\n\nUse b with care."
    assert client.greeting["capabilities"].keys() == {"tools", "prompts", "resources", "logging", "completions"}

    assert [await reader(client, uri) for uri in ("doc://b/readme", "doc://both", "row://7/b")] == ["b", "a", "b"]
    assert a.got("resources/read")[0]["uri"] == "doc://both"
    assert (len(a.got("resources/read")), len(a.got("resources/list"))) == (1, 1)
    assert await reader(client, "link:b") == "b"
    assert await refusal(reader(client, "doc://none")) == (-32602 if front == MODERN else -32002)

    uris = await listed(client, "resources/list", "resources", "uri")
    assert uris == ["doc://a/readme", "doc://both", "doc://b/readme"]
    templates = await listed(client, "resources/templates/list", "resourceTemplates", "uriTemplate")
    assert templates == ["row://{id}/a", "row://{id}/b"]
    assert await listed(client, "prompts/list", "prompts", "name") == ["review", "b_review"]
    assert (await client.request("prompts/get", name="b_review", arguments={"topic": "x"}))[
        "description"
    ] == "b review x"
    assert await refusal(client.request("prompts/get", name="c_review")) == -32602

    async def completed(**ref):
        reply = await client.request("completion/complete", ref=ref, argument={"name": "id", "value": ""})
        return reply["completion"]["values"]

    assert await completed(type="ref/prompt", name="b_review") == ["b", "review"]
    assert await completed(type="ref/resource", uri="row://{id}/b") == ["b", "row://{id}/b"]
    del a.handlers["completion/complete"]
    assert await completed(type="ref/prompt", name="review") == []


@pytest.mark.parametrize("front", [LEGACY, MODERN])
async def test_a_policy_turns_resources_and_prompts_off(stage, front):
    a, b = library("a", LEGACY), library("b", MODERN)
    await stage.serve(a=a, b=b, settings={"a": {"resources": False}, "b": {"prompts": False, "prefix": "b_"}})
    client = await stage.client(front)
    assert await listed(client, "resources/list", "resources", "name") == ["b", "b"]
    assert await listed(client, "prompts/list", "prompts", "description") == ["a"]
    await refusal(reader(client, "link:a"))
    await client.listen("doc://a/readme")
    await client.request("prompts/get", name="b_review", arguments={"topic": "x"})
    assert not [each for each in a.received if each.get("method", "").startswith("resources/")]
    assert not [each for each in b.received if each.get("method", "").startswith("prompts/")]

    c = library("c", LEGACY)
    await stage.serve(c=c, settings={"c": {"resources": False, "prompts": False}})
    client, before = await stage.client(front), len(c.received)
    assert not client.greeting["capabilities"].keys() & {"resources", "prompts"}
    await refusal(reader(client, "doc://c/readme"))
    await refusal(client.request("prompts/get", name="review"))
    await refusal(client.request("completion/complete", ref={"type": "ref/resource", "uri": "row://{id}/c"}))
    assert c.received[before:] == []


async def test_a_failing_list_costs_only_that_backends_items(stage):
    async def broken(call):
        raise Refused(-32603)

    a, b = library("a", LEGACY), library("b", LEGACY)
    a.handlers["resources/list"] = broken
    await stage.serve(a=a, b=b)
    assert await listed(await stage.client(LEGACY), "resources/list", "resources", "name") == ["b", "b"]


@in_every_pairing
async def test_updates_reach_their_subscribers_and_list_changes_reach_all(stage, front, back, transport):
    a, b = library("a", back), library("b", back)
    await stage.serve(transport, a=a, b=b)
    first, second = await stage.client(front), await stage.client(front)
    stop = await first.listen("doc://a/readme", "doc://b/readme")
    await second.listen("doc://b/readme")
    assert (a.watched, b.watched) == ({"doc://a/readme"}, {"doc://b/readme"})

    a.announce("resources/updated", uri="doc://a/readme")
    await eventually(lambda: first.heard("resources/updated"))
    stop()
    await eventually(lambda: not a.watched)
    b.announce("resources/updated", uri="doc://b/readme")
    await eventually(lambda: second.heard("resources/updated"))
    tag = {"_meta": {META + "subscriptionId": 2}} if front == MODERN else {}
    assert first.heard("resources/updated") == [{"uri": "doc://a/readme", **tag}]
    assert second.heard("resources/updated") == [{"uri": "doc://b/readme", **tag}]

    async def fresh(call):
        return text("new")

    b.tool(fresh)
    b.lists["resources"].append({"uri": "row://7/a", "name": "now listed by b"})
    for kind in ("tools", "prompts", "resources"):
        b.announce(f"{kind}/list_changed")
    await eventually(lambda: all(second.heard(f"{kind}/list_changed") for kind in ("tools", "prompts", "resources")))
    assert await listed(second, "tools/list", "tools", "name") == ["fresh"]
    assert await reader(second, "row://7/a") == "b"


@pytest.mark.parametrize("front", [LEGACY, MODERN])
async def test_subscriptions_move_to_the_backend_that_a_reload_puts_in_place(stage, stack, front):
    a, b, new_a, new_b = (library(name, LEGACY) for name in "abab")
    # Started before the proxy, so that they stop after it and need not wait for its streams.
    backends = {"a": await new_a.serve(stack, "http"), "b": await new_b.serve(stack, "http") | {"resources": False}}
    await stage.serve(a=a, b=b)
    client = await stage.client(front)
    stop = await client.listen("doc://a/readme", "doc://b/readme")

    stage.guarded.path.write_text(json.dumps({"version": 1, "backends": backends}))
    assert await Reloader(stage.guarded.proxy).reload()
    await eventually(lambda: new_a.watched and new_a.send)
    new_a.announce("resources/updated", uri="doc://a/readme")
    await eventually(lambda: client.heard("resources/updated"))
    stop()
    await eventually(lambda: not new_a.watched)
    assert not new_b.watched


async def test_a_refused_subscription_spoils_no_other(stage):
    async def subscribe(call):
        if call.params["uri"] == "doc://gone":
            raise Refused(-32002)
        return {}

    server = library("a", LEGACY)
    server.handlers["resources/subscribe"] = subscribe
    await stage.serve(a=server)
    client = await stage.client(MODERN)
    await client.listen("doc://gone", "doc://a/readme")
    granted = client.heard("subscriptions/acknowledged")[0]["notifications"]
    assert granted["resourceSubscriptions"] == ["doc://a/readme"]


async def test_a_subscription_that_the_server_ends_is_opened_again(stage):
    server = library("a", MODERN)
    await stage.serve("stdio", a=server)
    await (await stage.client(LEGACY)).listen("doc://a/readme")
    before = len(server.listeners)
    server.listeners[-1].notify("cancelled", requestId=server.listeners[-1].id)
    await eventually(lambda: len(server.listeners) > before)
    assert server.watched == {"doc://a/readme"}


@in_every_pairing
async def test_progress_logs_and_cancellation_stay_with_their_own_client(stage, front, back, transport):
    server, waiting, go = Server(back), [], asyncio.Event()

    async def work(call):
        who = call.params["arguments"]["who"]
        waiting.append(who)
        await go.wait()
        call.progress(who)
        call.notify("message", level="debug", data="noise")
        call.notify("message", level="error", data=who)
        return text(call.params["_meta"]["traceparent"])

    async def hang(call):
        waiting.append("hang")
        await asyncio.Future()

    server.tool(work)
    server.tool(hang)
    await stage.serve(transport, s=server)
    clients = [await stage.client(front) for _ in range(2)]
    meta = {"progressToken": "same", "traceparent": "1", META + "logLevel": "info"}
    if front == LEGACY:
        await asyncio.gather(*(client.request("logging/setLevel", level="info") for client in clients))

    calls = [client.start(client.call("work", meta, who=i)) for i, client in enumerate(clients)]
    await eventually(lambda: len(waiting) == 2)
    go.set()
    assert await asyncio.gather(*calls) == [1, 1]
    for i, client in enumerate(clients):
        assert client.heard("progress") == [{"progress": i, "progressToken": "same"}]
        # On stdio a log line names no call, so it is dropped while two clients have one in flight.
        possible = [[{"level": "error", "data": i}]] + ([[]] if transport == "stdio" else [])
        assert client.heard("message") in possible

    await clients[0].call("work", meta, who=2)
    assert clients[0].heard("message")[-1] == {"level": "error", "data": 2}

    hung = clients[1].start(clients[1].call("hang"))
    await eventually(lambda: "hang" in waiting)
    if front == MODERN:
        hung.cancel()
    else:
        cancel = {"method": "notifications/cancelled", "params": {"requestId": clients[1].last_id}}
        await clients[1].post({"jsonrpc": "2.0", **cancel})
    await eventually(lambda: "hang" in server.cancelled)


async def test_one_clients_log_level_silences_no_other(stage):
    async def work(call):
        call.notify("message", level="error", data="said")
        return text(server.got("logging/setLevel")[-1])

    server = Server(LEGACY)
    server.tool(work)
    await stage.serve(s=server)
    quiet, modern, default = [await stage.client(revision) for revision in (LEGACY, MODERN, LEGACY)]
    await quiet.request("logging/setLevel", level="critical")
    assert await quiet.call("work") == await modern.call("work") == {"level": "critical"}
    assert quiet.notifications == modern.notifications == []
    assert await modern.call("work", {META + "logLevel": "info"}) == {"level": "info"}
    assert await default.call("work") == {"level": "debug"}
    assert modern.heard("message") == default.heard("message") == [{"level": "error", "data": "said"}]
    assert await refusal(modern.call("work", {META + "logLevel": "loud"})) == -32602


async def test_a_late_log_line_never_reaches_another_caller(stage):
    async def work(call):
        call.notify("message", level="error", data="about the first caller")
        return text("done")

    server = Server(LEGACY)
    server.tool(work)
    await stage.serve("stdio", s=server)
    heard = {"first": [], "second": []}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "work"}}
    for name, said in heard.items():
        await stage.guarded.proxy.mcp.receive(call, Session(dataclasses.replace(LOCAL, id=name)), said.append)
    assert {name: len(said) for name, said in heard.items()} == {"first": 1, "second": 0}


@pytest.mark.parametrize("front", [LEGACY, MODERN])
async def test_an_unknown_method_reaches_no_backend(stage, front):
    server = Server(LEGACY)
    await stage.serve(s=server)
    assert await refusal((await stage.client(front)).request("vendor/run")) == -32601
    assert server.got("vendor/run") == []
