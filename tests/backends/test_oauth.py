"""Tokens for backends: signing in, renewing, sharing between replicas, and exchanging a caller's JWT."""

import asyncio
import json
import logging
import re
import stat
import subprocess
from pathlib import Path

import aiohttp
import pytest

from cutonce.approvals.undo import ManualUndo
from cutonce.backends import signer
from cutonce.backends.oauth import OAuthClient
from cutonce.errors import NotPossible, UserError
from cutonce.ledger.tables import tokens
from cutonce.policy.loading import load
from cutonce.policy.source import PolicyError
from cutonce.server.auth import Access
from cutonce_adapters.base import TokenRenewed
from tests.support.authority import Protected, browse, sign_in
from tests.support.issuer import JWT
from tests.support.processes import CUTONCE, cutonce, eventually
from tests.support.service import described, operation

RULES = """
rules:
  - {tools: [s.get, s.keys, s.who], risk: read}
  - {tools: [s.put, s.poke], risk: reversible, gate: allow}
  - {tools: s.delete, risk: destructive}
"""
UNDO = """
tools:
  s.put:
    plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}]
    undo: {call: s.put, with: {key: "${{ args.key }}", value: "${{ old.data.value }}"}}
"""
CLIENT = "clientId: proxy, clientSecret: proxy-secret"
EXCHANGE = f"flow: exchange, {CLIENT}"


def policy(oauth="", more=""):
    return f'version: 1\nbackends:\n  s: {{url: "${{S_URL}}", oauth: {{{oauth}}}{more}}}\n{RULES}'


def on_disk():
    return b"".join(each.read_bytes() for each in Path().glob("ledger.db*")).decode("latin-1")


@pytest.fixture
async def s(host):
    return await host(Protected(a=1), "S_URL")


@pytest.fixture
def signed_in(guard, write_policy, s):
    async def signed_in(*more):
        await sign_in(load(write_policy(policy())), "s")
        return await guard(policy(), *more)

    return signed_in


async def test_until_the_sign_in_the_backend_says_so_and_the_others_serve(guard, s, ads):
    g = await guard(policy().replace("backends:", 'backends:\n  ads: {url: "${ADS_URL}"}'))
    assert "it needs a sign-in. Run `cutonce login s`" in (await g.call("keys"))["reason"]
    assert await g.call("list_ad_units") == {"adUnits": ["home", "feed"]}
    checked = await cutonce("check", "-c", g.path)
    assert (checked.returncode, "Run `cutonce login s`" in checked.stderr) == (1, True)

    await sign_in(g.proxy.file, "s")
    await eventually(lambda: "keys" in g.tools)
    assert await g.call("keys") == {"keys": ["a"]}

    assert (await cutonce("logout", "s", "-c", g.path)).stdout == "Signed out of `s`.\n"
    await eventually(lambda: g.proxy.runtime.handles["s"].backend.problem)
    assert "cutonce login s" in (await g.call("keys"))["reason"]
    assert (s.seen, s.tokens, s.refresh_tokens) == ([("ann", "keys")], {}, {})


@pytest.mark.parametrize(
    ("revocable", "key", "said", "left"),
    [
        ({"refresh_token"}, "", "Signed out of `s`.\n", 0),
        (set(), "", "not revoked: the authorization server refused (unsupported_token_type", 1),
        (None, "", "not revoked: no address", 1),
        ({"refresh_token"}, "short", "not revoked: CUTONCE_KEY", 1),
    ],
)
async def test_logout_always_forgets_and_says_if_it_did_not_revoke(
    s, write_policy, monkeypatch, revocable, key, said, left
):
    s.revocable = revocable
    await sign_in(load(path := write_policy(policy())), "s")
    monkeypatch.setenv("CUTONCE_KEY", key)
    done = await cutonce("logout", "s", "-c", path)
    assert (done.returncode, said in done.stdout, len(s.refresh_tokens)) == (0, True, left), done
    assert [each for each in s.issued if each in done.stdout] == []
    async with OAuthClient("s", load(path)) as client:
        assert not await client.logout()


async def test_a_backend_without_oauth_that_asks_for_a_token_says_what_to_add(guard, s):
    g = await guard(policy().replace(", oauth: {}", ""))
    assert "give it `oauth: {}`" in (await g.call("keys"))["reason"]


@pytest.mark.parametrize("pasted", [False, True])
async def test_login_prints_the_address_and_takes_the_redirect_or_its_pasted_address(s, write_policy, pasted):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    unset = ["-u", "BROWSER", "-u", "DISPLAY", "-u", "WAYLAND_DISPLAY"]
    login = await asyncio.create_subprocess_exec(
        "env", *unset, CUTONCE, "login", "s", "-c", write_policy(policy()), **pipes
    )
    address = re.search(r"http\S+", (await login.stdout.readuntil(b"If your browser")).decode())[0]
    async with aiohttp.request("GET", address, allow_redirects=False) as reply:
        back = reply.headers["Location"]
    assert await browse(re.sub("state=.", "state=~", back)) == 400
    if pasted:
        login.stdin.write(f"{back}\r\n".encode())
    else:
        assert await browse(back) == 200
    said, complaints = await login.stdout.read(), await login.stderr.read()
    assert (await login.wait(), b"Signed in to `s`" in said, complaints) == (0, True, b"")
    assert len(s.issued) == 2
    assert [each for each in s.issued if each in on_disk() or each.encode() in said] == []
    assert stat.S_IMODE(Path("ledger.db.key").stat().st_mode) == 0o600


async def test_of_racing_refreshes_on_two_replicas_one_is_sent(either_ledger, monkeypatch, signed_in, guard, s):
    monkeypatch.setenv("CUTONCE_KEY", "one key for all replicas")
    replicas = [await signed_in(), await guard(policy())]
    s.tokens.clear()
    s.delay = 0.3
    answers = await asyncio.gather(*(each.call("keys") for each in replicas * 10))
    assert answers == [{"keys": ["a"]}] * 20
    assert s.grants == {"authorization_code": 1, "refresh_token": 1}


async def test_a_token_is_renewed_before_it_expires(signed_in, s):
    s.lifetime = 1
    g = await signed_in()
    s.lifetime = 3600
    await asyncio.sleep(0.6)
    await g.call("put", key="a", value=2)
    assert (s.data, s.requests[-1][1]["Authorization"]) == ({"a": 2}, f"Bearer {s.issued[-2]}")
    assert s.grants["refresh_token"] >= 1


async def test_a_write_is_not_sent_again_after_a_401(signed_in, s):
    g = await signed_in()
    s.refuses_after_acting = {"put", "keys"}
    assert "HTTP 401" in (await g.call("put", key="a", value=2))["reason"]
    assert "HTTP 401" in (await g.call("keys"))["reason"]
    assert (len(s.called("put")), len(s.called("keys"))) == (1, 2)


async def test_a_revoked_sign_in_is_given_up_and_uses_no_plan_up(signed_in, s):
    g = await signed_in()
    token = (await g.call("delete", key="a"))["confirmToken"]
    await g.approve(token)
    s.tokens.clear()
    s.refresh_tokens.clear()
    assert "it needs a sign-in" in (await g.call("keys"))["reason"]
    assert "it needs a sign-in" in (await g.call("delete", key="a", confirmToken=token))["reason"]
    assert s.grants["refresh_token"] == 1

    await sign_in(g.proxy.file, "s")
    await eventually(lambda: g.proxy.runtime.handles["s"].backend.problem is None)
    assert await g.call("delete", key="a", confirmToken=token) == {"deleted": "a"}


async def test_an_approval_does_not_pass_to_another_account(signed_in, s):
    g = await signed_in()
    handle = g.proxy.runtime.handles["s"]
    token, before = (await g.call("delete", key="a"))["confirmToken"], handle.identity
    await g.approve(token)
    s.person = "bob"
    await sign_in(g.proxy.file, "s")
    await eventually(lambda: handle.identity != before)
    assert (await g.call("delete", key="a", confirmToken=token))["status"] == "invalid"
    await eventually(lambda: handle.backend.problem is None)
    assert (await g.call("keys"), s.seen) == ({"keys": ["a"]}, [("bob", "keys")])


async def test_a_sign_in_is_of_no_use_with_another_key_or_at_another_address(signed_in, guard, s, host, monkeypatch):
    await signed_in()
    monkeypatch.setenv("CUTONCE_KEY", "not the key in the file")
    assert "encrypted with another key" in (await (await guard(policy())).call("keys"))["reason"]
    monkeypatch.delenv("CUTONCE_KEY")
    other = await host(Protected(), "S_URL")
    assert "needs a sign-in" in (await (await guard(policy())).call("keys"))["reason"]
    assert other.requests == []


async def test_postgresql_needs_a_key_before_anyone_is_sent_to_sign_in(postgres, monkeypatch, write_policy, s):
    monkeypatch.setenv("CUTONCE_LEDGER", postgres.new_database())
    with pytest.raises(UserError, match="set CUTONCE_KEY"):
        await sign_in(load(write_policy(policy())), "s")
    assert s.codes == {}


async def test_a_token_that_a_backend_quotes_is_masked(signed_in, s):
    g = await signed_in(UNDO)
    answer = await g.call("put", key=s.issued[0], value=1)
    assert "no such key: [redacted]" in answer["reason"]


async def test_client_credentials_are_shared_by_replicas(guard, s):
    replicas = await asyncio.gather(*(guard(policy(f"flow: clientCredentials, {CLIENT}")) for _ in range(2)))
    assert [await each.call("keys") for each in replicas] == [{"keys": ["a"]}] * 2
    assert s.forms == [{"grant_type": "client_credentials", "scope": "store", "resource": s.url}]
    wrong = await guard(policy("flow: clientCredentials, clientId: other, clientSecret: proxy-secret"))
    assert "gave no token (invalid_client)" in (await wrong.call("keys"))["reason"]


async def test_an_openapi_backend_repeats_only_a_read_after_a_401(guard, s):
    paths = {"/me": {"get": operation(name="who"), "put": operation(name="poke")}}
    Path("api.json").write_text(json.dumps(described(paths)))
    oauth = f"flow: clientCredentials, {CLIENT}, tokenUrl: '{s.origin}/token'"
    g = await guard(policy(oauth, ", openapi: api.json").replace("${S_URL}", f"{s.origin}/api"))
    s.tokens.clear()
    assert await g.call("who") == {"me": "proxy"}
    s.tokens.clear()
    assert (await g.call("poke"))["status"] == "failed"
    assert await g.call("poke") == {"me": "proxy"}
    assert s.seen == [(None, "GET"), ("proxy", "GET"), (None, "PUT"), ("proxy", "PUT")]


@pytest.fixture
def user(provider):
    async def user(g, name):
        return await Access(lambda: g.proxy.file.policy).agent_with(provider.token(sub=name))

    return user


async def test_with_an_exchange_the_backend_sees_each_user_and_no_jwt_is_kept(guard, s, user, caplog):
    caplog.set_level(logging.DEBUG, "cutonce")
    g = await guard(policy(EXCHANGE), UNDO, JWT)
    ann, bob, banned = [await user(g, name) for name in ("ann", "bob", "banned")]
    assert "keys" in [tool["name"] for tool in await g.proxy.tools_for(ann)]
    for each in (ann, bob, ann):
        assert await g.call("keys", each) == {"keys": ["a"]}
    await g.call("put", bob, key="a", value=2)
    assert [holder for holder, _ in s.seen] == ["ann", "bob", "ann", *["bob"] * (len(s.seen) - 3)]
    assert s.grants == {"token-exchange": 2}

    refused = (await g.call("keys", banned))["reason"]
    assert "invalid_grant" in refused
    assert "needs a caller's JWT" in (await g.call("keys"))["reason"]
    await g.log()
    kept = (
        on_disk()
        + caplog.text
        + refused
        + str([headers for _, headers in s.requests if "Authorization" not in headers])
    )
    assert [each for each in (ann.jwt[-40:], bob.jwt[-40:], banned.jwt[:60], *s.issued) if each in kept] == []


async def test_an_undo_uses_the_callers_last_token_or_says_that_it_cannot(guard, s, user):
    g = await guard(policy(EXCHANGE), UNDO, JWT)
    bob = await user(g, "bob")
    run = await g.ledger.plans.get((await g.proxy.call("put", {"key": "a", "value": 2}, bob)).plan_id)
    await g.ledger.database.change(tokens.delete())

    async def undo():
        reversal = ManualUndo(g.proxy.runtime, run)
        return await reversal.apply("person", (await reversal.preview()).fingerprint)

    with pytest.raises(NotPossible, match="cannot act as `bob`"):
        await undo()
    await g.call("keys", await user(g, "bob"))
    await undo()
    assert (s.data, {holder for holder, _ in s.seen}) == ({"a": 1}, {"bob"})


async def test_an_approved_plan_waits_for_its_agent_if_the_proxy_cannot_act_as_it(guard, s, user, caplog):
    caplog.set_level(logging.INFO, "cutonce")
    g = await guard(policy(EXCHANGE), JWT, "approvals: {apply: true}")
    bob = await user(g, "bob")
    token = (await g.call("delete", bob, key="a"))["confirmToken"]
    await g.ledger.database.change(tokens.delete())
    await g.approve(token)
    await eventually(lambda: "cannot act as `bob`" in caplog.text)
    assert await g.call("delete", bob, key="a", confirmToken=token) == {"deleted": "a"}
    assert s.seen == [("bob", "delete")]


async def test_exchanged_tokens_are_bounded_in_memory_and_leave_the_ledger(guard, s, user, monkeypatch):
    monkeypatch.setattr(signer, "MOST_TOKENS", 3)
    g = await guard(policy(EXCHANGE), JWT)
    for i in range(8):
        await g.call("keys", await user(g, f"user{i}"))
    assert len(g.proxy.runtime.handles["s"].backend.signer._exchanged) == 3
    g.clock.ahead = 3700
    await g.ledger.drop_older_than(86400)
    assert await g.ledger.database.rows(tokens.select()) == []


@pytest.mark.parametrize(
    ("backend", "said"),
    [
        ("{command: x, oauth: {}}", "`oauth` does not go with `command`"),
        ("{openapi: a.json, oauth: {}}", "`oauth` needs `url`"),
        ("{url: 'http://x', oauth: {}, headers: {authorization: y}}", "sets `Authorization` itself"),
        ("{url: 'http://x', oauth: {flow: clientCredentials}}", "needs `clientId` and `clientSecret`"),
        ("{url: 'http://x', oauth: {tokenUrl: 'http://y'}}", "need each other"),
        ("{url: 'http://x', oauth: {sendResource: false, scopes: a}}", "needs `tokenUrl` and `scopes`"),
        ("{url: 'http://x', oauth: {flow: exchange, sendResource: false, tokenUrl: 'http://y'}}", "and `scopes`"),
        ("{url: 'http://x', oauth: {issuer: 'http://y', tokenUrl: 'http://y'}}", "`issuer` does not go with"),
        ("{url: 'http://x', oauth: {scope: a}}", "Did you mean `scopes`"),
    ],
)
def test_mistakes_are_named(write_policy, backend, said):
    with pytest.raises(PolicyError, match=said):
        load(write_policy(f"version: 1\nbackends: {{s: {backend}}}"))


async def test_a_logout_during_a_refresh_stands(signed_in, s):
    g = await signed_in()
    s.tokens.clear()
    s.delay = 1.5
    calling = asyncio.create_task(g.call("keys"))
    await eventually(lambda: s.grants["refresh_token"])
    async with OAuthClient("s", g.proxy.file) as client:
        await client.logout()
    assert "it needs a sign-in" in (await calling)["reason"]
    assert (s.seen, await g.ledger.database.rows(tokens.select())) == ([], [])


async def test_a_real_authorization_server_signs_in_and_refreshes(guard, write_policy, gitea):
    account = {"username": "eve", "email": "eve@example.com", "password": "a-long-password"}
    gitea.api("POST", "/admin/users", account | {"must_change_password": False})
    about = {"name": "Cutonce", "redirect_uris": ["http://127.0.0.1/callback"], "confidential_client": False}
    client_id = gitea.api("POST", "/user/applications/oauth2", about)["client_id"]
    Path("api.json").write_text(json.dumps(described({"/user": {"get": operation(name="who")}})))
    text = policy(f"clientId: {client_id}", ", openapi: api.json").replace("${S_URL}", f"{gitea.url}/api/v1")

    async def agree(address):
        async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:

            async def submit(page, action, **fields):
                hidden = re.findall(
                    r'type="hidden" name="(\w+)" value="([^"]*)"', await (await browser.get(page)).text()
                )
                await browser.post(gitea.url + action, data=dict(hidden) | fields)

            await submit(f"{gitea.url}/user/login", "/user/login", user_name="eve", password=account["password"])
            await submit(address, "/login/oauth/grant", granted="true")

    await sign_in(load(write_policy(text)), "s", agree)
    g = await guard(text)
    assert (await g.call("who"))["login"] == "eve"
    bearer = g.proxy.runtime.handles["s"].backend.signer.shared.bearer
    await asyncio.sleep(1)  # Within one second, it would give the same token again.
    with pytest.raises(TokenRenewed):
        await bearer.refused(first := await bearer.token(), 401, "")
    assert ((await g.call("who"))["login"], await bearer.token() != first) == ("eve", True)
