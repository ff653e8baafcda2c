"""Reading a description, from wherever it is and however it was saved."""

import asyncio
import json
import os
from pathlib import Path

import pytest
from aiohttp import web
from click.testing import CliRunner

from cutonce.catalog.guess.guess import guess
from cutonce.cli import main
from cutonce.policy.loading import load
from cutonce.policy.source import PolicyError
from cutonce_adapters.openapi.description import MAX_BYTES, Description, parse
from tests.support.service import TEXT, described, operation, operations, parameter, record_of, ref

YAML = """\
swagger: 2.0
x-shared: &shared {in: query, type: string, name: other}

paths:
  /cafés:
    get:
      parameters:
        - {name: since, <<: *shared, enum: [2024-01-01, no, 1:30, 010, "7"]}
      responses: {200: {description: ~}}
"""
SINCE = {"name": "since", "in": "query", "type": "string", "enum": ["2024-01-01", "no", "1:30", "010", "7"]}
PARSED = {
    "swagger": 2.0,
    "x-shared": {"in": "query", "type": "string", "name": "other"},
    "paths": {"/cafés": {"get": {"parameters": [SINCE], "responses": {"200": {"description": None}}}}},
}
PING = {"/ping": {"get": operation(name="ping")}}


def backend(**keys):
    return f"version: 1\nbackends: {json.dumps({'api': keys})}"


@pytest.mark.parametrize(
    "text", [YAML, "\n" + json.dumps(PARSED, indent="\t", ensure_ascii=False)], ids=["yaml", "json"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_however_it_was_saved(text, encoding, newline):
    assert parse(text.replace("\n", newline).encode(encoding)) == PARSED


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
TOWER = "a0: &a0 []\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(200))
UNUSABLE = [
    (BOMB.encode(), "expands to more than"),
    (TOWER.encode(), "nests more than"),
    (b"a: " + b"[" * 100_000, "nest"),
    (b'{"a":' * 100_000, "nested too deeply"),
    (b"a: &a [*a]", "no earlier anchor"),
    (b"a: 1\n b: 2", "line 2 is not valid YAML"),
    (b"? [a]\n: 1", "is not text"),
    (b"abcd: \x01", "not valid YAML"),
    (b'{"openapi": }', "JSON is malformed"),
    (b'// Generated.\n{"openapi": "3.0.0"}', "line 1 starts with a comment"),
    (b'\n/* Generated. */ {"openapi": "3.0.0"}', "line 2 starts with a comment"),
    (b'{\n"openapi": "3.0.0",\n\t// None yet.\n"paths": {}}', "line 3 starts with a comment"),
    ('{\n\xa0"openapi": "3.0.0"}'.encode(), "line 2 starts with a no-break space"),
    (b"openapi: 3.0.0\ninfo:\n\ttitle: a", "line 3 .* not tabs"),
    (b"info:\n  title: a\n\tversion: b", "line 3 .* spaces, not tabs"),
    ("openapi:\xa03.0.0\npaths: {}".encode(), "Line 1 has a no-break space"),
    ("openapi: 3.0.0\npaths:\n\xa0\xa0/a: {}".encode("utf-16"), "Line 3 has a no-break space"),
    (b"title: caf\xe9", "not text in UTF-8"),
    (b"", "no `openapi` or `swagger` key"),
    (b"<html></html>", "no `openapi` or `swagger` key"),
    (b"openapi: 4.0.0", "its version is `4.0.0`"),
]


@pytest.mark.parametrize(("data", "reason"), UNUSABLE, ids=[reason for _, reason in UNUSABLE])
def test_an_unusable_file_gets_a_reason(data, reason):
    with pytest.raises(ValueError, match=reason):
        Description(parse(data))


async def test_a_file_past_the_size_limit_is_refused(guard):
    with open("big.json", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    g = await guard(backend(openapi="big.json"))
    assert "over the limit of 64 MiB" in (await g.call("ping"))["reason"]


def test_every_operation_gets_a_name_that_does_not_depend_on_the_order():
    paths = {"/users/{id}/keys": {"get": {}}, "/a": {"get": operation()}, "/b": {"get": operation()}}
    names, backwards = (
        {k: v.path for k, v in operations(each).usable.items()} for each in (paths, dict(reversed(paths.items())))
    )
    assert names == backwards
    assert (len(names), names["get_users_id_keys"], "op" in names) == (3, "/users/{id}/keys", False)


@pytest.mark.parametrize(
    ("method", "name", "risk"),
    [
        *(("get", name, "read") for name in ["", "pets", "issueListIssues", "release_list", "getDeleteStatus"]),
        *(("get", name, "destructive") for name in ["deleteUser", "logout", "auth_revoke", "createToken"]),
        ("head", "", "read"),
        ("delete", "getRidOf", "destructive"),
        ("post", "createUser", "reversible"),
        ("post", "searchUsers", "read"),
        ("post", "", "destructive"),
        ("put", "userList", "destructive"),
    ],
)
def test_the_guessed_risk(method, name, risk):
    filters = [parameter("action", "query")] if method == "get" else []
    [found] = operations({"/users": {method: operation(*filters, name=name)}}).usable.values()
    assert guess(found.definition).risk == risk


@pytest.mark.parametrize(
    ("path", "risk"),
    [
        *((path, "destructive") for path in ["/logout", "/users/sign_out", "/posts/{id}/delete", "/unsubscribe"]),
        *((path, "read") for path in ["/logout/url", "/repos/{id}/archive", "/store/order"]),
    ],
)
def test_a_get_with_no_id_is_guessed_by_its_path(path, risk):
    [found] = operations({path: {"get": {}}}).usable.values()
    assert guess(found.definition).risk == risk


async def test_check_says_why_an_operation_is_withheld_and_fetches_nothing(service, write_policy):
    upload = record_of("file", file=TEXT | {"format": "binary"}, note=TEXT)
    withheld = {
        "never fetched": operation(body={"$ref": f"{service.url}/pet.json"}),
        "another document": operation(body={"$ref": "pet.json"}),
        "does not define": operation(body=ref("Gone")),
        "only to itself": operation({"$ref": "#/x-loop"}),
        "Only JSON, forms and text": operation(body={}, media="application/xml"),
        "is a file": operation(body=upload, media="multipart/form-data"),
        "has the style": operation(parameter("a", "query", style="matrix")),
        "a server of its own": operation(servers=[{"url": "/uploads"}]),
    }
    paths = {f"/{i}": {"post": each | {"operationId": f"op{i}"}} for i, each in enumerate(withheld.values())}
    extras = {"x-loop": {"$ref": "#/x-loop"}, "servers": [{"url": service.url}]}
    Path("api.json").write_text(json.dumps(described(PING | paths) | extras))
    arguments = ["check", "-c", str(write_policy(backend(openapi="api.json")))]
    result = await asyncio.to_thread(CliRunner().invoke, main, arguments)
    for i, reason in enumerate(withheld):
        assert [line for line in result.output.splitlines() if f"`api.op{i}` is withheld" in line and reason in line]
    assert (result.exit_code, "api.ping" in result.output, service.lines) == (0, False, [])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "needs `command`, `url`, `openapi` or `python`"),
        ({"openapi": "a.json", "command": "x"}, "`openapi` does not go with `command`"),
        ({"openapi": "a.json", "revision": "2025-06-18"}, "`revision` does not go with `openapi`"),
        ({"openapi": "ftp://127.0.0.1/a.json"}, "must be a URL"),
    ],
)
def test_a_mistaken_backend(write_policy, keys, message):
    with pytest.raises(PolicyError, match=message):
        load(write_policy(backend(**keys)))


def publish(service, **extras):
    async def script(request):
        return web.json_response(described(PING) | extras if request.path == "/docs/api.json" else "pong")

    service.script = script
    return f"{service.url}/docs/api.json"


async def test_a_description_that_cannot_be_fetched_does_not_stop_the_start(guard, service):
    service.answer(status=503)
    g = await guard(backend(openapi=f"{service.url}/docs/api.json"))
    assert "its address answered HTTP 503" in (await g.call("ping"))["reason"]
    publish(service)
    while not g.tools:
        await asyncio.sleep(0.02)
    assert await g.call("ping") == "pong"


async def test_headers_go_only_to_the_origin_of_url(guard, service, record):
    elsewhere = await record()
    for host in (elsewhere, service):
        g = await guard(backend(openapi=publish(host), url=service.url, headers={"X-Key": "k"}))
        await g.call("ping")
    assert [each.headers.get("X-Key") for each in elsewhere.requests + service.requests] == [None, "k", "k", "k"]


@pytest.mark.parametrize(
    ("extras", "path"),
    [
        ({}, "/ping"),
        ({"servers": [{"url": "../{v}", "variables": {"v": {"default": "v2"}}}]}, "/v2/ping"),
        ({"openapi": None, "swagger": "2.0", "basePath": "/v1", "schemes": ["https"]}, "/v1/ping"),
    ],
)
async def test_with_no_url_the_description_says_where_the_service_is(guard, service, extras, path):
    g = await guard(backend(openapi=publish(service, **extras)))
    await g.call("ping")
    assert service.lines[-1] == f"GET {path}"


async def test_a_fetched_description_cannot_send_calls_to_another_origin(guard, service, record):
    elsewhere = await record()
    g = await guard(backend(openapi=publish(service, servers=[{"url": elsewhere.url}]), headers={"X-Key": "k"}))
    assert "Set `url`" in (await g.call("ping"))["reason"]
    assert elsewhere.lines == []


async def test_a_token_does_not_cross_to_another_address(guard, service, record):
    other, proxies = await record(), []
    for each in (service, other):
        Path("api.json").write_text(
            json.dumps(described({"/": {"delete": operation()}}) | {"servers": [{"url": each.url}]})
        )
        proxies.append(await guard(backend(openapi="api.json")))
    token = (await proxies[0].call("op"))["confirmToken"]
    await proxies[0].approve(token)
    assert (await proxies[1].call("op", confirmToken=token))["status"] == "invalid"
    await proxies[0].call("op", confirmToken=token)
    assert (service.lines, other.lines) == (["DELETE /"], [])


async def test_a_reload_reads_a_changed_file_again(api):
    g = await api(PING)
    Path("api.json").write_text(json.dumps(described({"/": {"get": operation(name="newer")}})))
    os.utime("api.json", (1, 1))
    await g.proxy.adopt(load(g.path))
    assert list(g.tools) == ["newer"]
