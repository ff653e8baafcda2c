"""What the agent is told of each way in which a service answers, or does not."""

import asyncio
import base64
import json

import pytest
from aiohttp import web

from tests.support.programs import free_port
from tests.support.service import operation

PATHS = {"/x": {"get": operation(name="read"), "head": operation(name="peek"), "delete": operation(name="write")}}
SECRET = {"Authorization": "Bearer hunter2-hunter2"}
OPEN = "gates: {destructive: allow}"


def text(said, **more):
    return {"content": [{"type": "text", "text": said}], **more}


async def test_a_success_comes_as_its_kind(api, service):
    g = await api(PATHS)
    blob = {"uri": f"{service.url}/x", "mimeType": "application/pdf", "blob": base64.b64encode(b"\xff").decode()}
    for response, expected in [
        ({"body": b'\xef\xbb\xbf{"a": 1}', "content_type": "application/json"}, text('{"a": 1}')),
        ({"body": b"caf\xe9", "content_type": "text/plain", "charset": "latin-1"}, text("café")),
        ({"body": b'"caf\xe9"', "content_type": "application/json"}, text('"caf\ufffd"')),
        ({"body": b""}, text("")),
        ({"status": 201, "headers": {"Location": "/x/1"}}, text("HTTP 201 Created\nLocation: /x/1")),
        ({"body": b"\xff", "content_type": "application/pdf"}, {"content": [{"type": "resource", "resource": blob}]}),
        (
            {"body": b"\xff", "content_type": "image/png"},
            {"content": [{"type": "image", "data": "/w==", "mimeType": "image/png"}]},
        ),
    ]:
        service.answer(**response)
        assert await g.result("read") == expected
    assert await g.result("peek") == text("HTTP 200 OK")


async def test_a_4xx_is_a_tool_error_with_the_body(api, service):
    g = await api(PATHS)
    service.answer(status=409, text='{"message": "in use"}')
    expected = text('HTTP 409 Conflict: {"message": "in use"}', isError=True)
    assert [await g.result("read"), await g.result("write")] == [expected] * 2


def status(code):
    async def script(request):
        return web.Response(status=code, text="oops", headers={"Location": "/x"})

    return script


async def hang(request):
    await asyncio.Event().wait()


async def drop(request):
    request.transport.close()
    await hang(request)


async def flood(request):
    reply = web.Response(text="x" * 100_000)
    reply.enable_compression()
    return reply


@pytest.mark.parametrize("script", [status(500), status(503), status(408), status(303), hang, drop, flood])
async def test_with_no_clear_answer_a_write_is_unknown_and_a_read_has_failed(api, service, script):
    g = await api(PATHS, f"{OPEN}\nlimits: {{messageBytes: 50000}}", timeout="500ms" if script is hang else "30s")
    service.script = script
    assert (await g.call("write"))["status"] == "needs_attention"
    assert service.lines == ["DELETE /x"]
    assert (await g.call("read"))["status"] == "failed"


async def test_a_write_that_cannot_connect_has_failed(api):
    g = await api(PATHS, url=f"http://127.0.0.1:{free_port()}")
    answer = await g.call("write")
    assert (answer["status"], "was not sent: cannot connect" in answer["reason"]) == ("failed", True)


async def test_a_redirect_is_followed_only_within_the_origin(api, service, record):
    g, elsewhere = await api(PATHS, headers=SECRET), await record()
    service.answer(status=307, headers={"Location": f"{elsewhere.url}/x"})
    refused = text(f"HTTP 307 Temporary Redirect: a redirect to {elsewhere.url}/x, which is not followed", isError=True)
    assert await g.result("write") == refused
    assert elsewhere.lines == []

    async def moved(request):
        return web.Response(status=301, headers={"Location": "/y"}) if request.path == "/x" else web.json_response(1)

    service.script = moved
    assert await g.call("read") == 1
    assert service.requests[-1].headers["Authorization"] == SECRET["Authorization"]


@pytest.mark.parametrize("code", [401, 500])
async def test_a_credential_that_the_service_quotes_is_not_shown_logged_or_stored(api, service, caplog, tmp_path, code):
    g = await api(PATHS, headers=SECRET)
    service.answer(status=code, text=f"bad {SECRET['Authorization']}")
    said = str([await g.result("read"), await g.result("write"), await g.log()])
    assert "bad [redacted]" in said
    assert "hunter2" not in said + caplog.text
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.glob("ledger.db*"))


@pytest.mark.parametrize("risk", ["read", "destructive"])
async def test_a_get_that_is_sent_to_another_host_gives_the_location(api, service, record, risk):
    g, elsewhere = await api(PATHS, f"{OPEN}\nrules: [{{tools: api.read, risk: {risk}}}]"), await record()
    for code, reason in [(302, "Found"), (307, "Temporary Redirect")]:
        service.answer(status=code, headers={"Location": f"{elsewhere.url}/log?sig=1"})
        assert (await g.result("read"))["content"] == text(
            f"HTTP {code} {reason}\nLocation: {elsewhere.url}/log?sig=1"
        )["content"]
    assert elsewhere.lines == []


async def test_expressions_see_the_status_and_headers_and_an_agent_the_link(api, service):
    plan = [{"id": "one", "call": "api.op"}, {"id": "all", "forEach": "[1]", "call": "api.op"}]
    returns = ["${{ one.status }}", "${{ one.headers['x-total-count'] }}", "${{ all[0].headers.link }}", "${{ one }}"]
    intents = json.dumps({"look": {"plan": plan, "returns": returns}})
    g = await api({"/": {"get": operation()}}, f"intents: {intents}\nbuiltins: [script]")
    service.answer(text="[1]", headers={"X-Total-Count": "120", "Link": "</?page=2>", "Set-Cookie": "a=b"})
    assert await g.call("look") == [200, "120", "</?page=2>", {"text": "[1]", "data": [1], "ok": True, "status": 200}]
    assert [block["text"] for block in (await g.result("op"))["content"]] == ["[1]", "Link: </?page=2>"]
    assert await g.call("script", code="op()") == {"result": [1]}


@pytest.mark.parametrize("status", [429, 503])
async def test_a_read_is_tried_again_within_its_timeout_and_a_write_never(api, service, status):
    async def busy_once(request):
        return web.Response(status=status, headers=after) if len(service.requests) % 2 else web.json_response([1])

    g = await api({"/": {"get": operation(), "put": operation(name="write")}}, timeout="20s")
    service.script, after = busy_once, {"Retry-After": "0"}
    assert (await g.call("op"), len(service.requests)) == ([1], 2)
    assert ((await g.result("write"))["isError"], len(service.requests)) == (True, 3)
    service.requests.clear()
    after = {"Retry-After": "21"}
    assert ((await g.result("op"))["isError"], len(service.requests)) == (True, 1)


async def test_a_script_gets_the_body_itself_in_the_shape_that_find_gives(api, service):
    pets = {
        "content": {"application/json": {"schema": {"type": "array", "items": {"$ref": "#/components/schemas/Pet"}}}}
    }
    components = {"responses": {"Pets": pets}, "schemas": {"Pet": {"properties": {"id": {"type": "integer"}}}}}
    read = operation(name="read") | {"responses": {"200": {"$ref": "#/components/responses/Pets"}}}
    g = await api(
        {"openapi": "3.1.0", "paths": {"/x": {"get": read}}, "components": components}, "builtins: [find, script]"
    )
    assert (await g.result("find", query="read"))["content"][0]["text"].startswith("read() -> [{id?: int}]\n")
    service.answer(body=b'[{"id": 7}]', content_type="application/json", headers={"Link": '</x?page=2>; rel="next"'})
    assert await g.call("script", code="read()[0]['id']") == {"result": 7}
