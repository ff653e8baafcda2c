"""Authorization servers that stray from the standards. The mocks follow providers' documents and public reports."""

import json

import pytest
from aiohttp import web
from yarl import URL

from cutonce.errors import NotPossible
from cutonce.policy.loading import load
from tests.backends.test_oauth import CLIENT, policy
from tests.support.authority import Protected, sign_in

KEYS = {"keys": ["a"]}
MISMATCH = {"error": "invalid_target", "error_description": "AADSTS9010010: resource and scopes differ"}
FOR_ITSELF = {"error": "invalid_request", "error_description": "AADSTS90009: a token for itself"}


class Provider(Protected):
    def __init__(self):
        super().__init__(a=1)
        self.metadata, self.token_fields, self.visits, self.refused = {}, {}, [], []
        self.refuses = lambda form: None
        self.lacking, self.registered = None, []

    def pinned(self, more):
        return f"clientId: app, tokenUrl: '{self.origin}/token', authorizationUrl: '{self.origin}/authorize', {more}"

    async def handle(self, request):
        if self.lacking:
            challenge = f'Bearer error="insufficient_scope", scope="{self.lacking}"'
            return web.Response(status=403, headers={"WWW-Authenticate": challenge})
        return await super().handle(request)

    async def _metadata(self, request):
        return web.json_response(json.loads((await super()._metadata(request)).text) | self.metadata)

    async def _register(self, request):
        self.registered.append(await request.json())
        return await super()._register(request)

    async def _authorize(self, request):
        self.visits.append(query := dict(request.query))
        if error := self.refuses(query):
            raise web.HTTPFound(URL(query["redirect_uri"]) % (error | {"state": query["state"]}))
        return await super()._authorize(request)

    async def _token(self, request):
        if error := self.refuses(form := dict(await request.post())):
            self.refused.append(form)
            return web.json_response(error, status=400)
        reply = await super()._token(request)
        return web.json_response(json.loads(reply.text) | self.token_fields, status=reply.status)


@pytest.fixture
async def s(host):
    return await host(Provider(), "S_URL")


@pytest.fixture
def login(write_policy):
    return lambda oauth="": sign_in(load(write_policy(policy(oauth))), "s")


@pytest.mark.parametrize("path", ["/global/oauth/anonymous", "/{tenantid}/v2.0"])
async def test_another_issuer_is_refused_until_the_policy_names_it(s, login, guard, path):
    s.metadata = {"issuer": (issuer := s.origin + path)}
    for oauth in ("", f"issuer: '{s.origin}/other'"):
        with pytest.raises(NotPossible, match=r"set `oauth\.issuer`") as refused:
            await login(oauth)
        assert (issuer in str(refused.value), s.visits) == (True, [])
    await login(oauth := f"issuer: '{issuer}'")
    assert (await (await guard(policy(oauth))).call("keys"), s.visits[0]["client_id"]) == (KEYS, "registered")


@pytest.mark.parametrize("endpoint", ["token", "revocation"])
async def test_metadata_that_borrows_an_issuers_name_is_sent_no_secret(s, login, host, endpoint):
    real = await host(Provider(), "REAL_URL")
    s.metadata = {f"{each}_endpoint": f"{real.origin}/{each}" for each in {"token", "revocation"} - {endpoint}}
    s.metadata["issuer"] = real.origin
    with pytest.raises(NotPossible, match="neither hosts nor names"):
        await login(f"issuer: '{real.origin}'")
    assert s.visits == s.forms == []


async def test_the_issuers_own_metadata_vouches_for_an_endpoint_on_another_host(s, login, guard, host):
    real = await host(Provider(), "REAL_URL")
    real.metadata = {"token_endpoint": f"{s.origin}/token", "revocation_endpoint": f"{s.origin}/revoke"}
    s.metadata = {"issuer": real.origin}
    await login(oauth := f"issuer: '{real.origin}'")
    assert (await (await guard(policy(oauth))).call("keys"), s.visits[0]["client_id"]) == (KEYS, "registered")


async def test_a_client_registers_the_scopes_that_it_will_ask_for(s, login):
    """The official Python SDK's authorization server grants no others."""
    for oauth in ("", "scopes: [a, b]"):
        await login(oauth)
    assert [each["scope"] for each in s.registered] == [each["scope"] for each in s.visits] == ["store", "a b"]


async def test_resource_is_left_out_only_if_the_policy_says_so_and_then_the_backend_adds_no_scope(s, login, guard):
    s.refuses = lambda form: "resource" in form and MISMATCH
    with pytest.raises(NotPossible, match="sendResource: false"):
        await login("clientId: app")
    assert len(s.visits) == 1

    await login(oauth := s.pinned("sendResource: false, scopes: ['api://store/use', offline_access]"))
    g = await guard(policy(oauth))
    s.tokens.clear()
    assert await g.call("keys") == KEYS
    assert (s.refused, s.forms[-1]["scope"]) == ([], "api://store/use offline_access")

    s.lacking = "api://mail/read"
    assert "`oauth.scopes`" in (await g.call("keys"))["reason"]
    await login(oauth)
    assert s.visits[-1]["scope"] == "api://store/use offline_access"


@pytest.mark.parametrize("error", [MISMATCH, MISMATCH | {"error": "invalid_grant"}, FOR_ITSELF])
async def test_a_refresh_that_entra_refuses_is_asked_by_the_scopes_of_the_sign_in(s, login, guard, error):
    s.refuses = lambda form: "refresh_token" in form and ("resource" in form or "scope" not in form) and error
    await login()
    g = await guard(policy())
    for _ in range(2):
        s.tokens.clear()
        assert await g.call("keys") == KEYS
    assert [each["scope"] for each in s.forms[1:]] == ["store", "store"]


@pytest.mark.parametrize(("error", "tries"), [({"error": "invalid_target"}, 1), (MISMATCH, 2)])
async def test_no_other_refusal_drops_resource_and_none_is_tried_for_ever(s, login, guard, error, tries):
    await login()
    g = await guard(policy())
    s.refuses = lambda form: error
    s.tokens.clear()
    assert "invalid_target" in (await g.call("keys"))["reason"]
    assert ["resource" in each for each in s.refused] == [True, False][:tries]


async def test_the_secret_can_go_in_the_form(s, login, guard):
    s.refuses = lambda form: "grant_type" in form and form.get("client_secret") != "pw" and {"error": "invalid_client"}
    with pytest.raises(NotPossible, match="invalid_client"):
        await login(s.pinned("clientSecret: pw"))
    await login(oauth := s.pinned("clientSecret: pw, authMethod: client_secret_post"))
    g = await guard(policy(oauth))
    s.tokens.clear()
    assert (await g.call("keys"), s.grants["refresh_token"]) == (KEYS, 1)

    s.refuses = lambda form: None
    await guard(
        policy(f"flow: clientCredentials, {CLIENT}, tokenUrl: '{s.origin}/token', authMethod: client_secret_post")
    )
    assert s.forms[-1]["client_secret"] == "proxy-secret"


@pytest.mark.parametrize("kind", ["user", "bot", None])
async def test_a_bearer_token_may_have_another_name(s, login, guard, kind):
    s.token_fields = {"token_type": kind}
    await login()
    assert await (await guard(policy())).call("keys") == KEYS


@pytest.mark.parametrize("kind", ["DPoP", "N_A"])
async def test_a_token_that_is_no_bearer_token_is_refused(s, login, kind):
    s.token_fields = {"token_type": kind}
    with pytest.raises(NotPossible, match="not a bearer token"):
        await login()
