"""Headers that name the caller."""

import asyncio
import itertools
import json
from pathlib import Path

import aiohttp
import psutil
import pytest
from aiohttp import web

from cutonce.approvals.timeline import Period
from cutonce.approvals.undo import ManualUndo
from cutonce.calls.caller import Caller
from cutonce.catalog.review import review
from cutonce.errors import NotPossible
from cutonce.ledger.records import State
from cutonce.policy.loading import load
from cutonce.policy.source import PolicyError
from cutonce.proxy.undo import Sources, undoing
from cutonce_adapters.mcp.client import per_caller
from tests.support.fake import Store
from tests.support.harness import STORE
from tests.support.issuer import JWT
from tests.support.processes import cutonce, eventually

BOTH = """
builtins: [undo]
intents:
  both:
    description: Sets two keys.
    apply:
      - call: s.put
        with: {key: a, value: 2}
        undo: {call: s.put, with: {key: a, value: 1}, idempotent: true}
      - call: s.put
        with: {key: b, value: 2}
        undo: {call: s.put, with: {key: b, value: 1}, idempotent: true}
"""
TEAM = "${{ caller.id }}@${{ caller.claims['https://example.com/team'] }}"


class Sessions(Store):
    """It notes who uses each session."""

    def __init__(self):
        super().__init__(a=1, b=1)
        self.users, self.ended, self._numbers = {}, [], itertools.count()
        self.insists = False

    @property
    def callers(self):
        return [headers.get("X-User") for message, headers in self.requests if message["method"] == "tools/call"]

    def application(self):
        app = super().application()
        app.router.add_delete("/mcp", self._end)
        return app

    async def handle(self, request):
        if self.insists and "X-User" not in request.headers:
            return web.Response(status=403)
        session = request.headers.get("Mcp-Session-Id")
        if session:
            self.users.setdefault(session, set()).add(request.headers.get("X-User"))
        response = await super().handle(request)
        response.headers["Mcp-Session-Id"] = session or str(next(self._numbers))
        return response

    async def answer(self, method, params, request):
        if method == "resources/read":
            return {"result": {"contents": [{"uri": "x:me", "text": request.headers["X-User"]}]}}
        outcome = await super().answer(method, params, request)
        if method == "initialize":
            outcome["result"]["capabilities"]["resources"] = {}
        return outcome

    async def _end(self, request):
        self.ended.append(request.headers.get("X-User"))
        return web.Response()


def policy(value="${{ caller.id }}", name="X-User"):
    return STORE.replace("timeout:", f"headers: {json.dumps({name: value})}, timeout:")


def member_of(team, name="ann"):
    return Caller(name, claims={"https://example.com/team": team, "email": "private@example.com"}, jwt="a.b.c")


@pytest.fixture
async def s(host):
    return await host(Sessions(), "S_URL")


async def applied(g, caller):
    await g.call("both", caller)
    return await g.proxy.call("both", {"dryRun": False}, caller)


async def test_callers_with_different_headers_never_share_a_session(guard, s):
    g = await guard(policy())
    await asyncio.gather(*(g.call("keys", Caller(name)) for name in ["ann", "bob", "zoë"] * 3))
    assert sorted(s.callers) == sorted(["ann", "bob", "zoë"] * 3)
    assert sorted(map(list, s.users.values()), key=str) == [["ann"], ["bob"], ["zoë"], [None]]


async def test_a_resource_is_read_as_the_holder_of_the_jwt(guard, s, provider):
    g = await guard(policy("${{ caller.claims.email }}"), JWT, http=True)
    message = {"jsonrpc": "2.0", "id": 1, "method": "resources/read", "params": {"uri": "x:me"}}
    headers = {"Authorization": f"Bearer {provider.token(email='ann@example.com')}", "Cutonce-Session": "one"}
    async with aiohttp.request("POST", f"{g.url}/mcp", json=message, headers=headers) as reply:
        assert (await reply.json())["result"]["contents"][0]["text"] == "ann@example.com"


async def test_a_server_that_shows_its_tools_only_to_a_caller_is_asked_as_the_first(guard, s):
    s.insists = True
    g = await guard(policy())
    assert g.tools == {}
    answers = await asyncio.gather(*(g.call("keys", Caller(name)) for name in ("ann", "bob")))
    assert (answers, sorted(s.callers)) == ([{"keys": ["a", "b"]}] * 2, ["ann", "bob"])


async def test_a_call_that_a_reload_overtakes_has_the_new_backend_list_its_tools(guard, s):
    s.insists = True
    g = await guard(policy().replace("timeout:", "parallelWrites: false, timeout:"), "gates: {reversible: allow}")
    s.fail("put", release := asyncio.Event())
    holding = asyncio.create_task(g.call("put", Caller("ann"), key="a", value=2))
    await eventually(lambda: s.calls)
    waiting = asyncio.create_task(g.call("put", Caller("bob"), key="b", value=2))
    await eventually(lambda: g.ledger.locks.waiting)
    g.path.write_text(g.path.read_text().replace("timeout:", "prompts: false, timeout:"))
    await g.proxy.adopt(load(g.path))
    release.set()
    await asyncio.gather(holding, waiting)
    assert (s.data, s.callers) == ({"a": 2, "b": 2}, ["ann", "bob"])


@pytest.mark.parametrize("team", ["a\r\nX-Admin: 1", "a\0", " root", "root\t", "", None, "\u2028", "\ud800"])
async def test_a_claim_that_a_header_cannot_carry_as_it_is_sends_nothing(guard, s, team):
    g = await guard(policy(TEAM))
    assert "cannot act as `ann`" in (await g.call("keys", member_of(team)))["reason"]
    assert s.calls == []


async def test_a_claim_stays_text(guard, s):
    g = await guard(policy(TEAM))
    await g.call("keys", member_of("${{ vars }} ${HOME}"))
    assert "has no value for the header `X-User`" in (await g.call("keys"))["reason"]
    assert s.callers == ["ann@${{ vars }} ${HOME}"]


async def test_sessions_are_bounded_and_idle_ones_hold_no_socket(guard, s, monkeypatch):
    monkeypatch.setattr(per_caller, "MOST_SESSIONS", 20)
    g = await guard(policy())
    before = psutil.Process().num_fds()
    for i in range(60):
        await g.call("keys", Caller(f"user{i}"))
    await eventually(lambda: len(s.ended) == 40)
    assert set(s.ended) == {f"user{i}" for i in range(40)}
    assert psutil.Process().num_fds() < before + 20


async def test_a_rollback_and_a_persons_undo_act_as_the_runs_caller(guard, s):
    g = await guard(policy(TEAM), BOTH)
    s.fail("put", at=2)
    assert (await applied(g, member_of("red"))).status == "rolled_back"
    run = await g.ledger.plans.get((await applied(g, member_of("red"))).plan_id)
    assert "other claims" in (await g.call("undo", member_of("blue"), planId=run.id))["reason"]

    undo = ManualUndo(g.proxy.runtime, run)
    await undo.apply("person", (await undo.preview()).fingerprint)
    assert (s.data, s.callers) == ({"a": 1, "b": 1}, ["ann@red"] * 7)
    assert not any(b"private@" in each.read_bytes() for each in Path().glob("ledger.db*"))


@pytest.mark.parametrize("command", ["undo", "rewind"])
async def test_a_command_acts_as_the_runs_caller_even_to_list_the_tools(guard, s, command):
    s.insists = True
    g = await guard(policy(TEAM), BOTH)
    run = await applied(g, member_of("red").in_session("chat"))
    done = await cutonce(command, run.plan_id if command == "undo" else "chat", "--yes")
    assert (s.data, s.callers) == ({"a": 1, "b": 1}, ["ann@red"] * 4), done.stderr


async def test_a_rewind_acts_as_the_caller_of_each_run(guard, s):
    g = await guard(policy(TEAM), BOTH)
    for team in ("red", "blue"):
        await applied(g, member_of(team).in_session("chat"))
    async with undoing(g.ledger, Period(await g.ledger.sessions.latest()), Sources(g.proxy)) as rewind:
        await rewind.apply("person", (await rewind.preview()).fingerprint)
    assert (s.data, s.callers[4:]) == ({"a": 1, "b": 1}, ["ann@blue"] * 2 + ["ann@red"] * 2)


async def test_a_recovery_acts_as_the_runs_caller(guard, s):
    s.insists = True
    dying, other = await guard(policy(TEAM), BOTH), await guard(policy(TEAM), BOTH, "limits: {lease: 1s}")
    s.fail("put", "hang", at=2)
    running = asyncio.create_task(applied(dying, member_of("red")))
    await eventually(lambda: len(s.calls) == 2)
    await dying.proxy.runtime.runs.cancel()
    await asyncio.wait([running])
    other.clock.ahead = 60
    await eventually(lambda: s.data == {"a": 1, "b": 1})
    assert s.callers == ["ann@red"] * 4


async def test_an_approval_is_applied_after_a_restart_as_the_plans_caller_and_with_no_other_claims(guard, s):
    s.insists = True
    g = await guard(policy(TEAM), "approvals: {apply: true}")
    token = (await g.call("delete", member_of("red"), key="a"))["confirmToken"]
    assert (await g.call("delete", member_of("blue"), key="a", confirmToken=token))["status"] == "invalid"
    await g.proxy.drain()
    await g.approve(token)
    await guard(policy(TEAM), "approvals: {apply: true}")

    async def is_applied():
        return (await g.ledger.plans.get(token)).state is State.APPLIED

    await eventually(is_applied)
    assert (s.data, s.callers) == ({"b": 1}, ["ann@red"])


async def test_a_claim_that_is_a_credential_is_not_kept_so_an_undo_says_that_it_cannot(guard, s):
    g = await guard(policy("Bearer ${{ caller.claims.?email.orValue('shared') }}", "Authorization"), BOTH)
    undo = ManualUndo(g.proxy.runtime, await g.ledger.plans.get((await applied(g, member_of("red"))).plan_id))
    with pytest.raises(NotPossible, match="cannot act as `ann`"):
        await undo.apply("person", (await undo.preview()).fingerprint)
    assert len(s.calls) == 2
    assert not any(b"private@" in each.read_bytes() for each in Path().glob("ledger.db*"))


async def test_the_template_of_a_credential_is_part_of_the_identity(guard, s):
    proxies = [await guard(policy(each, "Authorization")) for each in ("x", "${{ caller.id }}", "${{ caller.roles }}")]
    assert len({each.proxy.runtime.handles["s"].identity for each in proxies}) == 3


@pytest.mark.parametrize("literal", ["${{ secrets.TOKEN }}", "a${{b", "${{}}"])
async def test_a_header_that_does_not_use_the_caller_is_sent_as_it_was_in_the_release(guard, s, literal):
    g = await guard(policy(literal))
    await g.call("keys")
    assert s.callers == [literal]
    _, warnings = review(g.proxy.file, g.proxy.runtime.catalog, g.proxy.runtime.handles)
    assert any("is sent as written" in each.message for each in warnings)


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("${{ caller.name }}", "has no `name`"),
        ("${{ caller.id", "has no `}}`"),
        ("${{ args.x + caller.id }}", "`args`"),
    ],
)
def test_a_mistake_in_a_header_is_named(write_policy, value, said):
    with pytest.raises(PolicyError, match=said):
        load(write_policy(policy(value)), {"S_URL": "http://x"})
