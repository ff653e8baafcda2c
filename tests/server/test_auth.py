"""API keys and JWTs."""

import json
import time

import aiohttp
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from cutonce.approvals import actions
from cutonce.policy.loading import load
from cutonce.policy.source import PolicyError
from cutonce.proxy.reload import Reloader
from cutonce.server.auth import Access, HttpError
from cutonce.values.digests import digest
from cutonce_adapters.oauth.jwks import BadToken, Issuer, KeysUnavailable
from tests.support.harness import STORE, Clock
from tests.support.issuer import JWT
from tests.support.processes import cutonce

BOT, OTHER, APPROVER = "bot-key-0123456789", "other-key-0123456789", "approver-key-0123456789"
KEYS = f"""
auth:
  agents:
    bot: {{key: [{BOT}, next-key-0123456789], roles: [ops]}}
    other: {{key: {OTHER}}}
  approvers:
    oncall: {{key: {APPROVER}}}
"""
ONLY_OPS = """deny: [{tools: s.get, when: "!('ops' in caller.roles)"}]"""


async def call(proxy, secret, tool, /, **args):
    """The tool's answer, or the HTTP response that refused the call."""
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": args}}
    headers = secret if isinstance(secret, dict) else {"Authorization": f"Bearer {secret}"}
    async with aiohttp.request("POST", f"{proxy.url}/mcp", json=message, headers=headers) as reply:
        return json.loads((await reply.json())["result"]["content"][0]["text"]) if reply.ok else reply


async def test_a_key_gives_the_caller_and_goes_no_further(store, guard):
    proxy = await guard(STORE, KEYS, ONLY_OPS, http=True)
    refused = [await call(proxy, secret, "keys") for secret in ({}, BOT[:-1], "é" * 20, "a.b.c", APPROVER)]
    assert ([reply.status for reply in refused], store.calls) == ([401, 401, 401, 401, 403], [])
    assert await call(proxy, BOT, "get", key="a") == await call(proxy, {"X-API-Key": BOT}, "get", key="a")
    assert (await call(proxy, OTHER, "get", key="a"))["status"] == "denied"
    assert [(row["caller"], row["status"]) for row in await proxy.log()][1:] == [("bot", "passed"), ("other", "denied")]
    assert BOT not in str(store.requests)


async def test_a_token_serves_only_its_caller_who_cannot_approve_it(store, guard):
    proxy = await guard(STORE, KEYS, http=True)
    token = (await call(proxy, BOT, "delete", key="a"))["confirmToken"]
    with pytest.raises(actions.NotAllowed):
        await actions.approve(proxy.ledger, await proxy.ledger.plans.get(token), "bot")
    await proxy.approve(token)
    assert ((await call(proxy, OTHER, "delete", key="a", confirmToken=token))["status"], store.calls) == ("invalid", [])
    assert await call(proxy, "next-key-0123456789", "delete", key="a", confirmToken=token) == {"deleted": "a"}


async def test_a_reload_withdraws_a_key(store, guard):
    proxy = await guard(STORE, KEYS, http=True)
    assert await call(proxy, OTHER, "get", key="a") == {"value": 1}
    proxy.path.write_text(STORE + "auth: {agents: {}}")
    assert await Reloader(proxy.proxy).reload()
    assert [(await call(proxy, secret, "get", key="a")).status for secret in (OTHER, {})] == [401, 401]


@pytest.mark.parametrize(("key", "cause"), [("short", "16 ASCII characters"), (BOT, "have the same key")])
def test_a_weak_or_shared_key_is_a_policy_error(write_policy, key, cause):
    with pytest.raises(PolicyError, match=cause) as raised:
        load(write_policy("version: 1", KEYS.replace(APPROVER, key)))
    assert BOT not in str(raised.value)


async def test_listening_beyond_loopback_needs_auth_for_agents(write_policy):
    policy = write_policy("version: 1", f"auth: {{approvers: {{oncall: {{key: {APPROVER}}}}}}}")
    refused = await cutonce("serve", "-c", policy, "--listen", "0.0.0.0:0", timeout=60)
    assert (refused.returncode, "--allow-unauthenticated" in refused.stderr) == (2, True)


async def test_only_a_good_jwt_passes(store, provider, guard):
    proxy = await guard(STORE, JWT, ONLY_OPS, http=True)
    for token in [
        provider.token(aud="another service"),
        provider.token(iss="https://other.example"),
        provider.token(exp=time.time() - 3600),
        provider.token(nbf=time.time() + 3600),
        provider.token(exp=None),
        provider.token(sub=None),
        provider.token(sub="bot\0"),
        provider.token(realm={"roles": ["ops", "\ud800"]}),
        provider.token(key=ec.generate_private_key(ec.SECP256R1())),
        provider.token(alg="none"),
        provider.token(alg="HS256", key="a shared secret of sufficient length"),
        provider.token(kid="unheard of", key=provider.keys["first"]),
    ]:
        assert (await call(proxy, token, "get", key="a")).status == 401
    assert (await call(proxy, provider.token(realm={"roles": ["ops", "boss"]}), "get", key="a")).status == 403
    assert ((await call(proxy, provider.token(realm=None), "get", key="a"))["status"], store.calls) == ("denied", [])
    assert await call(proxy, provider.token(realm={"roles": "dev ops"}), "get", key="a") == {"value": 1}


async def test_a_refusal_leads_a_client_to_the_issuer(store, provider, guard):
    proxy = await guard(STORE, JWT, http=True)
    challenge = (await call(proxy, {}, "keys")).headers["WWW-Authenticate"]
    assert challenge == f'Bearer resource_metadata="{proxy.url}/.well-known/oauth-protected-resource/mcp"'
    async with aiohttp.request("GET", challenge.split('"')[1]) as reply:
        metadata = await reply.json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (f"{proxy.url}/mcp", ["https://issuer.example"])


async def test_with_its_own_audience_an_approvers_agent_is_just_an_agent(provider, write_policy):
    policy = load(write_policy("version: 1", JWT.replace("boss", "boss, approverAudience: console"))).policy
    access, boss = Access(lambda: policy), {"roles": ["boss"]}
    assert (await access.approver(provider.token(aud="console", realm=boss))).caller.id == "bot"
    assert not (await access.identify(provider.token(realm=boss))).approves
    with pytest.raises(HttpError, match="lacks the approver's role"):
        await access.identify(provider.token(aud="console"))


async def test_keys_follow_the_issuer_and_outlast_a_short_outage(provider):
    issuer, old = Issuer("https://issuer.example", provider.url, clock := Clock()), provider.token()
    await issuer.claims(old, ["tools"])
    provider.keys = {"second": ec.generate_private_key(ec.SECP256R1())}
    clock.ahead = 11
    await issuer.claims(new := provider.token("second"), ["tools"])
    for _ in range(5):
        with pytest.raises(BadToken):
            await issuer.claims(old, ["tools"])
    assert provider.fetches == 2

    provider.down, clock.ahead = True, 400
    assert (await issuer.claims(new, ["tools"]))["sub"] == "bot"
    clock.ahead = 4000
    with pytest.raises(KeysUnavailable):
        await issuer.claims(new, ["tools"])


@pytest.mark.parametrize(("stated", "accepted"), [({}, ["RS256", "RS512", "PS256"]), ({"alg": "RS256"}, ["RS256"])])
async def test_an_rsa_key_serves_any_rsa_algorithm_unless_it_names_one(store, provider, guard, stated, accepted):
    provider.keys, provider.stated = {"first": rsa.generate_private_key(65537, 2048)}, stated
    proxy = await guard(STORE, JWT, http=True)
    answers = {alg: await call(proxy, provider.token(alg=alg), "get", key="a") for alg in ("RS256", "RS512", "PS256")}
    assert [alg for alg, answer in answers.items() if answer == {"value": 1}] == accepted


async def test_the_audience_is_in_another_claim_only_by_a_setting(store, provider, guard):
    usual = await guard(STORE, JWT, http=True)
    cognito = await guard(STORE, JWT.replace("boss", "boss, audienceClaim: client_id"), http=True)
    good = provider.token(aud=None, client_id="tools")
    assert await call(cognito, good, "get", key="a") == {"value": 1}
    for proxy, token in [(usual, good), (cognito, provider.token()), (cognito, provider.token(client_id="other"))]:
        assert (await call(proxy, token, "get", key="a")).status == 401


async def test_a_client_is_told_which_scopes_to_ask_for(store, provider, guard):
    proxy = await guard(STORE, JWT.replace("boss", "boss, scopes: ['api://tools/use', openid]"), http=True)
    challenge = (await call(proxy, {}, "keys")).headers["WWW-Authenticate"]
    assert challenge.endswith(', scope="api://tools/use openid"')
    async with aiohttp.request("GET", challenge.split('"')[1]) as reply:
        assert (await reply.json())["scopes_supported"] == ["api://tools/use", "openid"]
    # Approvers stay signed in: the digest covers the same keys as it always has.
    jwt = proxy.proxy.file.policy.auth.jwt
    keys = {"jwks", "issuer", "audience", "id_claim", "roles_claim", "approver_role", "approver_audience"}
    assert jwt.digest == digest(jwt.model_dump(include=keys))
