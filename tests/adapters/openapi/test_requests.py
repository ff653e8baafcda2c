"""These arguments come in, and exactly that request goes out."""

import email
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from cutonce_adapters.base import NotSent
from cutonce_adapters.openapi.requests import build
from tests.support.service import FORM, TEXT, operation, operations, parameter, record_of

BASE = URL("http://127.0.0.1/v1")
VALUES = ["blue", ["blue", "black"], {"R": 100, "G": 200}]
STYLES = [  # As in the specification's own table.
    ("path", "simple", False, "/blue", "/blue,black", "/R,100,G,200"),
    ("path", "simple", True, "/blue", "/blue,black", "/R=100,G=200"),
    ("path", "label", False, "/.blue", "/.blue,black", "/.R,100,G,200"),
    ("path", "label", True, "/.blue", "/.blue.black", "/.R=100.G=200"),
    ("path", "matrix", False, "/;c=blue", "/;c=blue,black", "/;c=R,100,G,200"),
    ("path", "matrix", True, "/;c=blue", "/;c=blue;c=black", "/;R=100;G=200"),
    ("query", "form", False, "/?c=blue", "/?c=blue,black", "/?c=R,100,G,200"),
    ("query", "form", True, "/?c=blue", "/?c=blue&c=black", "/?R=100&G=200"),
    ("query", "spaceDelimited", False, "/?c=blue", "/?c=blue%20black", "/?c=R%20100%20G%20200"),
    ("query", "pipeDelimited", False, "/?c=blue", "/?c=blue%7Cblack", "/?c=R%7C100%7CG%7C200"),
    ("query", "deepObject", True, "/?c=blue", "/?c%5B%5D=blue&c%5B%5D=black", "/?c%5BR%5D=100&c%5BG%5D=200"),
]


def request(paths, /, **args):
    found = operations(paths)
    return build(BASE, found.paths, found.usable["op"], args)


@pytest.mark.parametrize("row", STYLES, ids=lambda row: f"{row[1]}-{row[2]}")
def test_a_style(row):
    place, style, explode, *expected = row
    paths = {
        "/{c}" if place == "path" else "/": {"get": operation(parameter("c", place, style=style, explode=explode))}
    }
    assert [request(paths, c=value).url.raw_path_qs for value in VALUES] == [f"/v1{each}" for each in expected]


@pytest.mark.parametrize(
    ("collection", "query"),
    [
        (None, "c=a,b"),
        ("csv", "c=a,b"),
        ("ssv", "c=a%20b"),
        ("tsv", "c=a%09b"),
        ("pipes", "c=a%7Cb"),
        ("multi", "c=a&c=b"),
    ],
)
def test_a_swagger_collection(collection, query):
    listing = {"name": "c", "in": "query", "type": "array", "items": TEXT, "collectionFormat": collection}
    swagger = {"swagger": "2.0", "paths": {"/": {"get": operation(listing)}}}
    assert request(swagger, c=["a", "b"]).url.raw_query_string == query


async def test_every_place_reaches_the_service(api, service):
    where = {"name": "where", "in": "query", "content": {"application/json": {"schema": {"type": "object"}}}}
    parameters = [
        parameter("on", "query", {"type": "boolean"}),
        parameter("$top", "query"),
        where,
        parameter("X-Tags", "header", {"type": "array"}),
        parameter("theme", "cookie"),
    ]
    paths = {"/cafés/{id}": {"parameters": [parameter("id", "path")], "get": operation(*parameters)}}
    g = await api(paths, url=f"{service.url}/v1/?tenant=t")
    args = {"id": "é 100%", "on": True, "top": "a&b=c+#", "where": {"n": 1}, "X-Tags": ["a", "b"], "theme": "x; y=z"}
    assert await g.call("op", **args) == {"ok": True}
    query = "tenant=t&on=true&%24top=a%26b%3Dc%2B%23&where=%7B%22n%22%3A1%7D"
    assert service.lines == [f"GET /v1/caf%C3%A9s/%C3%A9%20100%25?{query}"]
    assert [service.requests[0].headers[name] for name in ("X-Tags", "Cookie")] == ["a,b", "theme=x%3B%20y%3Dz"]


async def test_one_name_in_path_query_and_body(api, service):
    body = record_of(id=TEXT, name=TEXT)
    g = await api({"/u/{id}": {"put": operation(parameter("id", "query"), parameter("id", "path"), body=body)}})
    await g.call("op", id="1", query_id="2", body_id="3", name="n")
    assert (service.lines, service.requests[0].body) == (["PUT /u/1?id=2"], b'{"id":"3","name":"n"}')


@pytest.mark.parametrize(
    ("schema", "media", "args", "sent"),
    [
        ({"type": "array", "items": {"type": "integer"}}, "application/json", {"body": [1, 2**70]}, f"[1,{2**70}]"),
        ({"type": "array"}, "application/json-patch+json", {"body": []}, "[]"),
        ({"type": "object"}, "application/json", {"body": {"any": None}}, '{"any":null}'),
        (record_of(body=TEXT), "application/json", {"body": "text"}, '{"body":"text"}'),
        (record_of(due=TEXT | {"nullable": True}), "application/json", {"due": None}, '{"due":null}'),
        (record_of(a=TEXT), "application/json", {}, "{}"),
        (TEXT, "text/plain", {"body": "é\r\n"}, "é\r\n"),
        (
            record_of(a=TEXT, b={}, c={}),
            FORM,
            {"a": "x&y", "b": [1, 2], "c": {"k": 1}},
            "a=x%26y&b=1&b=2&c=%7B%22k%22%3A1%7D",
        ),
    ],
)
async def test_a_body(api, service, schema, media, args, sent):
    g = await api({"/": {"post": operation(body=schema, media=media)}})
    assert await g.call("op", **args) == {"ok": True}
    [seen] = service.requests
    assert (seen.headers["Content-Type"].partition(";")[0], seen.body.decode()) == (media, sent)


async def test_an_optional_body_is_absent_or_complete(api, service):
    written = operation(body=record_of("title", title=TEXT, note=TEXT))
    written["requestBody"]["required"] = False
    g = await api({"/": {"post": written}})
    assert await g.call("op", note="n") == {"status": "invalid", "reason": "`title` is required. Add it."}
    await g.call("op")
    assert [(each.body, each.headers.get("Content-Type")) for each in service.requests] == [(b"", None)]


def test_a_form_follows_its_encoding():
    written = operation(body=record_of(items={}), media=FORM)
    written["requestBody"]["content"][FORM]["encoding"] = {"items": {"style": "deepObject"}}
    assert request({"/": {"post": written}}, items=[{"price": "p"}]).data == b"items%5B0%5D%5Bprice%5D=p"


def test_a_swagger_form_leaves_its_optional_file_out():
    fields = [{"name": "note", "in": "formData", "type": "string"}, {"name": "file", "in": "formData", "type": "file"}]
    swagger = {"swagger": "2.0", "consumes": ["multipart/form-data"], "paths": {"/": {"post": operation(*fields)}}}
    assert list(operations(swagger).usable["op"].fields) == ["note"]
    *_, headers, data = request(swagger, note="é\r\n--x")
    [part] = email.message_from_bytes(f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode() + data).get_payload()
    assert part.get_param("name", header="Content-Disposition") == "note"
    assert part.get_payload(decode=True).decode() == "é\r\n--x"


ROUTES = {
    "/users/{id}": {"delete": operation(parameter("id", "path"))},
    "/users/all": {"delete": operation(name="all")},
    "/users/{id}:purge": {"delete": operation(name="purge")},
    "/users/{id}/keys": {"delete": operation(name="keys", body={}, media="image/png")},
}


async def test_a_path_argument_cannot_change_the_route(api, service):
    g = await api(ROUTES)
    climbing = [
        "",
        " ",
        ".",
        "..",
        "../x",
        "a/..",
        "..\\x",
        "%2e%2e",
        "..;x",
        "/",
        "a/",
        "//127.0.0.1",
        "all\n",
        "a\r\nB: c",
    ]
    for value in [*climbing, "all", "ALL", "all.json", "%61ll", "1:purge", "1/keys", "1%2Fkeys"]:
        assert (await g.call("op", id=value))["status"] == "invalid", value
    assert service.lines == []
    for value in ["a/b", "a?b#c", "%41", "...", "@x", "allow"]:
        await g.call("op", id=value)
    assert service.lines == [f"DELETE /users/{x}" for x in ["a%2Fb", "a%3Fb%23c", "%2541", "...", "%40x", "allow"]]


def test_a_fixed_route_is_not_mistaken_for_the_open_one_beside_it():
    paths = {"/c/{sha}": {"get": operation(name="other")}, "/c/{sha}.{kind}": {"get": operation()}}
    assert request(paths, sha="a", kind="diff").url.path == "/v1/c/a.diff"


@given(st.text() | st.text("./\\%2eEfF5;?#@: a"))
def test_any_path_argument_is_one_whole_segment_or_refused(value):
    try:
        url = URL(str(request(ROUTES, id=value).url))  # Parsed and normalised afresh, as a server would.
    except NotSent:
        return
    assert (url.origin(), url.parts, url.query_string, url.fragment) == (
        BASE.origin(),
        ("/", "v1", "users", value),
        "",
        "",
    )


async def test_an_argument_cannot_change_a_configured_header(api, service):
    names = ["x-api-key", "X_Api_Key", "Host", "Authorization", "X-HTTP-Method-Override", "Content-Length", "X-Note"]
    others = [parameter("session", "cookie"), parameter("tenant", "query"), parameter("_method", "query")]
    paths = {"/": {"get": operation(*(parameter(name, "header", required=True) for name in names), *others)}}
    g = await api(paths, url=f"{service.url}?tenant=t", headers={"X-Api-Key": "ours", "Cookie": "s=1", "accept": "a/b"})
    assert list(g.tools["op"]["inputSchema"]["properties"]) == ["X-Note"]
    assert (await g.call("op", **{"X-Note": "n", "x-api-key": "theirs"}))["status"] == "invalid"
    assert "one line" in (await g.call("op", **{"X-Note": "n\r\nX-Api-Key: theirs"}))["reason"]
    await g.call("op", **{"X-Note": "n"})
    [seen] = service.requests
    assert [seen.headers.getall(name) for name in ("X-Api-Key", "Cookie", "Accept")] == [["ours"], ["s=1"], ["a/b"]]


async def test_a_filter_is_never_lost(api, service):
    filters = [
        parameter("filter", "query", record_of(status=TEXT, tags={"type": "array"}), style="deepObject"),
        parameter("ids", "query", {"type": "array"}, explode=False),
        parameter("parent", "query", TEXT | {"nullable": True}),
        parameter("more", "query", {"type": "object"}),
    ]
    paths = {"/": {"delete": operation(*filters), "get": operation(*filters, name="look")}}
    g = await api(paths, url=f"{service.url}?tenant=t")
    for args in [{"filtre": {"status": "old"}}, {"filter": {"stauts": "old"}}]:
        assert (await g.call("op", **args))["status"] == "invalid"
    empty = [{"filter": {}}, {"filter": {"tags": []}}, {"ids": []}, {"ids": [None]}, {"parent": None}, {"more": {}}]
    posing = [{"more": {name: "x"}} for name in ("parent", "tenant", "_method", "filter[status]")]
    for args in [*empty, *posing, {"ids": ["1,2"]}, {"ids": [[1]]}]:
        answer = await g.call("op", **args)
        assert answer["status"] == "invalid" and f"`{next(iter(args))}" in answer["reason"], answer
    assert service.lines == []
    await g.call("op", filter=json.dumps({"status": "old"}), ids=[0])
    await g.call("look", parent=None, filter={})
    assert service.lines == ["DELETE /?tenant=t&filter%5Bstatus%5D=old&ids=0", "GET /?tenant=t"]


async def test_what_cannot_be_sent_gets_no_plan(api, service):
    paths = {"/{id}": {"put": operation(parameter("id", "path")), "get": operation(name="look")}}
    intent = {"description": "Two puts.", "input": record_of("id", id=TEXT)}
    intent["apply"] = [{"call": "api.op", "with": {"id": each}, "leaves": "It."} for each in ("a", "${{ args.id }}")]
    rules = "rules: [{tools: api.op, risk: reversible, gate: approve}]"
    g = await api(paths, f"{rules}\nintents: {json.dumps({'both': intent})}")
    for name in ("op", "look", "both"):
        answer = await g.call(name, id="..")
        assert (answer["status"], "`..`" in answer["reason"], answer.keys()) == ("invalid", True, {"status", "reason"})
    assert service.lines == []


FILTERS = [
    parameter("owner", "query"),
    parameter("before", "query", {"type": "integer"}),
    parameter("where", "query", record_of(a=TEXT, b=TEXT), style="deepObject"),
]


async def test_a_blank_does_not_widen_a_delete(api, service):
    paths = {"/": {"delete": operation(*FILTERS), "get": operation(*FILTERS, name="look")}}
    g = await api(paths, "gates: {destructive: allow}\nbuiltins: [batch]")
    blanks = [({"owner": None}, "owner"), ({"owner": ""}, "owner"), ({"before": ""}, "before")]
    for args, place in [*blanks, ({"where": '{"a": "x", "b": null}'}, "where.b")]:
        for answer in (await g.call("op", **args), await g.call("batch", calls=[{"tool": "op", "args": args}])):
            assert answer["status"] == "invalid" and answer["reason"].startswith(f"`{place}` is null or empty")
    await g.call("look", owner=None, before="")
    await g.call("op", before=0)
    assert service.lines == ["GET /", "DELETE /?before=0"]


async def test_a_blank_does_not_widen_a_delete_through_a_merge_or_an_intent(api, service):
    declared = {"input": record_of(who=TEXT, owner=TEXT, note=TEXT)}
    renamed = {"call": "api.op", "with": {"owner": "${{ has(args.who) ? args.who : null }}"}}
    policy = {
        "gates": {"destructive": "allow"},
        "merges": {"same": declared | {"routes": [{"call": "api.op"}]}, "renamed": declared | {"routes": [renamed]}},
        "intents": {"clear": declared | {"apply": [renamed]}},
    }
    g = await api({"/": {"delete": operation(*FILTERS)}}, "\n".join(f"{k}: {json.dumps(v)}" for k, v in policy.items()))
    for name, argument in (("same", "owner"), ("renamed", "who"), ("clear", "who")):
        assert (await g.call(name, **{argument: None}))["reason"].startswith(f"`{argument}` is null or empty")
    await g.call("clear", who="a", note=None)
    assert service.lines == ["DELETE /?owner=a"]


async def test_a_policy_can_leave_a_filter_out_with_null(api, service):
    intent = {"description": "Clears.", "apply": [{"call": "api.op", "with": {"owner": "a", "where": None}}]}
    policy = {"gates": {"destructive": "allow"}, "tools": {"api.op": {"fixed": {"before": None}}}}
    policy["intents"] = {"clear": intent}
    g = await api({"/": {"delete": operation(*FILTERS)}}, "\n".join(f"{k}: {json.dumps(v)}" for k, v in policy.items()))
    await g.call("clear")
    await g.call("op", owner="b", before=None)
    assert service.lines == ["DELETE /?owner=a", "DELETE /?owner=b"]


def test_exploded_objects_hold_lists_and_share_no_name():
    paths = {"/": {"get": operation(parameter("pageable", "query", {}), parameter("rest", "query", {}))}}
    assert request(paths, pageable={"page": 0, "sort": ["a", "b"]}).url.query_string == "page=0&sort=a&sort=b"
    with pytest.raises(NotSent, match="`rest` would set `page`"):
        request(paths, pageable={"page": 0}, rest={"page": 9})


@pytest.mark.parametrize("media", ["application/json", FORM])
def test_a_body_cannot_change_the_method(media):
    with pytest.raises(NotSent, match="method"):
        request({"/": {"post": operation(body={"type": "object"}, media=media)}}, body={"_method": "DELETE"})


async def test_an_int_or_string_is_sent_as_it_came(api, service):
    body = record_of(port=TEXT | {"format": "int-or-string"}, surge={"x-kubernetes-int-or-string": True})
    g = await api({"/": {"post": operation(body=body)}})
    await g.call("op", port=8080, surge="25%")
    await g.call("op", port="8080", surge=1)
    assert [each.body for each in service.requests] == [b'{"port":8080,"surge":"25%"}', b'{"port":"8080","surge":1}']


async def test_each_part_of_a_multipart_body_has_its_type(api, service):
    types = {"icon": "image/*, image/svg+xml", "card": "application/vnd.card+json", "feed": "application/xml"}
    media = {
        "schema": record_of(name=TEXT, meta={}, rows={}, icon=TEXT, card={}, feed={}),
        "encoding": {name: {"contentType": each} for name, each in types.items()},
    }
    g = await api({"/": {"post": operation(requestBody={"content": {"multipart/form-data": media}})}})
    await g.call("op", name="n", meta={"a": 1}, rows=[{"b": 2}, "c"], icon="<svg/>", card={"d": 3})
    [sent] = service.requests
    parts = email.message_from_bytes(f"Content-Type: {sent.headers['Content-Type']}\r\n\r\n".encode() + sent.body)
    assert [(each["Content-Type"], each.get_payload()) for each in parts.get_payload()] == [
        (None, "n"),
        ("application/json", '{"a":1}'),
        ("application/json", '{"b":2}'),
        (None, "c"),
        ("image/svg+xml", "<svg/>"),
        ("application/vnd.card+json", '{"d":3}'),
    ]
    assert "`application/xml`" in (await g.call("op", feed={"a": 1}))["reason"]


async def test_what_openapi_3_2_adds_is_sent(api, service):
    form = {"application/x-www-form-urlencoded": {"schema": record_of(q=TEXT, n={"type": "integer"})}}
    shared = {"application/json": {"$ref": "https://api.example/openapi#/components/mediaTypes/Search"}}
    item = {
        "get": operation({"name": "filter", "in": "querystring", "content": form}, name="list"),
        "query": operation(name="search", requestBody={"content": shared}),
        "additionalOperations": {
            "PURGE": operation(parameter("key", "cookie", style="cookie"), name="purge"),
            "CONNECT": operation(name="tunnel"),
        },
    }
    components = {"mediaTypes": {"Search": {"schema": record_of(text=TEXT)}}}
    root = {"openapi": "3.2.0", "$self": "https://api.example/openapi", "paths": {"/": item}, "components": components}
    g = await api(root)
    assert g.tools.keys() == {"list", "search", "purge"}
    assert g.tools["search"]["annotations"] == {"readOnlyHint": True}
    await g.call("list", filter={"q": "a b", "n": 1})
    await g.call("search", text="x")
    await g.call("purge", key="a%20b/c")
    assert (await g.call("purge", key="a; admin=1"))["status"] == "invalid"
    assert service.lines == ["GET /?q=a%20b&n=1", "QUERY /", "PURGE /"]
    assert (service.requests[1].body, service.requests[2].headers["Cookie"]) == (b'{"text":"x"}', "key=a%20b/c")
