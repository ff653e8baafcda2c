"""Who gets into the pages, and for how long."""

import asyncio
import time

import pytest

from cutonce.ledger.tables import passes
from cutonce.proxy.reload import Reloader
from cutonce.server.auth import fingerprint
from cutonce.server.console.app import ROUTES
from cutonce.server.console.sign_in import COOKIE, LINK_LIFE, SESSION_LIFE, new_link
from tests.support.approving import AGENT_KEY, AUTH, BOTS_OWN_KEY, KEY, Visitor, ask, state
from tests.support.harness import ADS
from tests.support.issuer import JWT

BOSS = {"roles": ["boss"]}


async def test_no_route_is_open_even_without_auth(ads, guard, stack):
    proxy = await guard(ADS, http=True)
    token, visitor = await ask(proxy), Visitor(stack, proxy.url)
    for method, path, _ in ROUTES:
        for headers in ({}, {"Authorization": f"Bearer {token}"}, {"Cookie": f"{COOKIE}={token}"}):
            page = await visitor.send(method, f"/console{path.replace(':[^/]+', '').format(id=token)}", headers=headers)
            assert (page.status, "disable" in page.text) == (401, False), path
            assert "frame-ancestors 'none'" in page.response.headers["Content-Security-Policy"]
    assert (await visitor.get(f"sign-in?code={token}")).status == 401
    assert await state(proxy, token) == "pending"


async def test_a_key_signs_in_and_returns_to_the_plan(ads, guard, stack):
    proxy = await guard(ADS, AUTH, http=True)
    token, visitor = await ask(proxy), Visitor(stack, proxy.url)
    assert [(await visitor.sign_in(each)).status for each in ("", token, AGENT_KEY)] == [401, 401, 403]
    page = await visitor.sign_in(f" {KEY}\n", next=(await visitor.get(f"plans/{token}")).field("next"))
    assert (page.status, page.response.url.path) == (200, f"/console/plans/{token}")
    assert (await visitor.get("api/plans")).status == 401
    assert (await visitor.sign_in(KEY, next="//elsewhere.example")).response.url.path == "/console/"

    (cookie,) = visitor.http.cookie_jar
    assert (cookie["httponly"], cookie["samesite"], cookie["path"]) == (True, "Lax", "/console")
    stored = str(await proxy.ledger.database.rows(passes.select()))
    assert not any(secret in stored for secret in (cookie.value, KEY, fingerprint(KEY)))
    assert (await visitor.submit("sign-out")).status == 401
    assert (await visitor.get(headers={"Cookie": f"{COOKIE}={cookie.value}"})).status == 401


async def test_behind_tls_the_cookie_is_secure(ads, guard, stack):
    proxy = await guard(ADS, AUTH, "server: {url: 'https://tools.example/base'}", http=True)
    options = {"data": {"credential": KEY}, "headers": {"Origin": "https://tools.example"}, "allow_redirects": False}
    response = (await Visitor(stack, proxy.url).send("POST", "sign-in", **options)).response
    assert (response.cookies[COOKIE]["secure"], response.headers["Location"]) == (True, "../console/")
    link = await new_link(proxy.ledger, "me", proxy.url)
    followed = await Visitor(stack, proxy.url).get(link, headers={"X-Forwarded-Proto": "https"}, allow_redirects=False)
    assert followed.response.cookies[COOKIE]["secure"]


async def test_a_form_needs_its_own_sessions_token_and_origin(ads, guard, stack):
    proxy = await guard(ADS, AUTH, http=True)
    token, visitor, other = await ask(proxy), Visitor(stack, proxy.url), Visitor(stack, proxy.url)
    own, others = (await visitor.sign_in(KEY)).field("token"), (await other.sign_in(KEY)).field("token")
    for form, headers in (
        ({}, {}),
        ({"token": "é"}, {}),
        ({"token": others}, {}),
        ({}, {"Authorization": f"Bearer {KEY}"}),
        ({"token": own}, {"Origin": "https://elsewhere.example"}),
        ({"token": own}, {"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"}),
    ):
        assert (await visitor.send("POST", f"plans/{token}/approve", data=form, headers=headers)).status == 403
    await other.sign_in(BOTS_OWN_KEY)
    assert "Nobody approves their own plan" in (await other.get(f"plans/{token}")).text
    assert ((await other.submit(f"plans/{token}/approve")).status, await state(proxy, token)) == (403, "pending")
    assert ((await visitor.submit(f"plans/{token}/approve")).status, await state(proxy, token)) == (200, "approved")


async def test_a_link_works_once_and_its_session_on_every_replica(ads, guard, stack, either_ledger):
    one, two = await guard(ADS, http=True), await guard(ADS, http=True)
    token, link = await ask(one), await new_link(one.ledger, "owner", two.url)
    racers = [Visitor(stack, one.url) for _ in range(4)]
    assert (await racers[0].get(headers={"Cookie": f"{COOKIE}={link.rpartition('=')[2]}"})).status == 401
    statuses = [page.status for page in await asyncio.gather(*(racer.get(link) for racer in racers))]
    assert sorted(statuses) == [200, 401, 401, 401]
    winner = racers[statuses.index(200)]
    assert (await winner.get(link)).status == 200
    await winner.submit(f"plans/{token}/approve")
    assert (await two.ledger.plans.get(token)).decided_by == "owner"

    late = await new_link(one.ledger, "owner", one.url)
    one.clock.ahead = LINK_LIFE
    assert ((await Visitor(stack, one.url).get(late)).status, (await winner.get()).status) == (401, 200)
    one.clock.ahead = SESSION_LIFE
    assert (await winner.get()).status == 401
    await one.ledger.drop_older_than(30 * 86400)
    assert await one.ledger.database.rows(passes.select()) == []


@pytest.mark.parametrize(("old", "new"), [(KEY, "a-new-key-0123456789"), ("oncall:", "renamed:")])
async def test_a_session_ends_with_its_key(ads, guard, stack, old, new):
    proxy = await guard(ADS, AUTH, http=True)
    visitor, colleague = Visitor(stack, proxy.url), Visitor(stack, proxy.url)
    assert [(await visitor.sign_in(KEY)).status, (await colleague.sign_in(BOTS_OWN_KEY)).status] == [200, 200]
    proxy.path.write_text(proxy.path.read_text().replace(old, new))
    assert await Reloader(proxy.proxy).reload()
    assert [(await visitor.get()).status, (await colleague.get()).status] == [401, 200]


async def test_a_session_ends_with_its_jwt_or_with_the_trust_in_it(ads, provider, guard, stack):
    proxy, stranger = await guard(ADS, JWT, http=True), await guard(ADS, JWT.replace("boss", "chief"), http=True)
    visitor = Visitor(stack, proxy.url)
    assert (await visitor.sign_in(provider.token())).status == 403
    assert "has expired" in (await visitor.sign_in(provider.token(realm=BOSS, exp=time.time() - 5))).text
    assert (await visitor.sign_in(provider.token(realm=BOSS, exp=time.time() + 600))).status == 200
    assert (await visitor.get(f"{stranger.url}/console/")).status == 401
    proxy.clock.ahead = 600
    assert (await visitor.get()).status == 401
