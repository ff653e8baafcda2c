"""The redis pack in front of the real server, judged by what Redis itself holds."""

import json
import subprocess

import pytest
import yaml

from tests.support.processes import cutonce, eventually
from tests.support.programs import ROOT, free_port, need

# Lua gives each key's type, exact bytes and TTL to the nearest thousand seconds.
STATE = """
local function hex(text) return (text:gsub('.', function(c) return string.format('%02x', c:byte()) end)) end
local keys = {}
for _, key in ipairs(redis.call('keys', '*')) do
  local kind, ttl, value = redis.call('type', key).ok, redis.call('ttl', key), {}
  if kind == 'hash' then
    for _, field in ipairs(redis.call('hkeys', key)) do value[field] = hex(redis.call('hget', key, field)) end
  else value = hex(redis.call(kind == 'string' and 'get' or 'dump', key)) end
  keys[key] = {kind, value, ttl < 0 and 'lasting' or math.floor(ttl / 1000 + 0.5)}
end
return cjson.encode(keys)
"""
SEED = "SET text old\nSET cached 1 EX 5000\nHSET user name Ada tier free\nHSET cart tea 1\nEXPIRE cart 7000"
WRITES = [
    "call('set', key='text', value='new')",
    "call('set', key='fresh', value=7, expiration=2000)",
    "hset(name='user', key='tier', value='gold')",
    "hdel(name='user', key='name')",
    "expire(name='cached', expire_seconds=9000)",
    "call('set', key='cached', value=get(key='text')['result'] + 'er')",
    "hdel(name='cart', key='tea')",
    "delete(key='user')",
]


class Redis:
    def __init__(self, port):
        self.port, self.url = port, f"redis://127.0.0.1:{port}/0"

    def __call__(self, *command, lines=""):
        argv = [need("redis-cli"), "-p", str(self.port), *command]
        return subprocess.run(argv, input=lines, capture_output=True, text=True, check=False).stdout.strip()

    def state(self):
        return json.loads(self("eval", STATE, "0"))


@pytest.fixture
async def redis(tmp_path, monkeypatch):
    redis = Redis(free_port())
    monkeypatch.setenv("REDIS_URL", redis.url)
    argv = [need("redis-server"), "--bind", "127.0.0.1", "--port", str(redis.port), "--save", ""]
    with subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        try:
            await eventually(lambda: redis("ping") == "PONG")
            redis(lines=SEED)
            yield redis
        finally:
            server.terminate()


@pytest.fixture
async def proxy(guard, redis):
    backend = {"command": need("redis-mcp-server"), "args": ["--url", redis.url], "pack": "redis"}
    policy = "version: 1\nbuiltins: [script, apply, undo]\nserver: {startupWait: 2m}"
    return await guard(policy, f"backends: {json.dumps({'s': backend})}")


async def run(proxy, lines):
    shown = await proxy.call("script", code="\n".join(lines))
    assert shown["status"] == "planned", shown
    return shown, await proxy.call("apply", planId=shown["planId"])


async def test_a_script_shows_each_change_and_rewind_takes_the_session_back(proxy, redis):
    before = redis.state()
    shown, answer = await run(proxy, WRITES)
    assert answer["status"] == "applied", answer
    assert [(each["resource"], each["before"], each["after"]) for each in shown["changes"]] == [
        ("key/text", {"value": "old"}, {"value": "new"}),
        ("key/fresh", None, {"type": "string", "value": "7", "expires": True}),
        ("key/user", {"value": {"tier": "free"}}, {"value": {"tier": "gold"}}),
        ("key/user", {"value": {"name": "Ada"}}, {"value": {}}),
        ("key/cached", {"value": "1", "expires": True}, {"value": "newer", "expires": False}),
        ("key/cart", {"type": "hash", "value": {"tea": "1"}, "expires": True}, None),
        ("key/user", {"type": "hash", "value": {"tier": "gold"}, "expires": False}, None),
    ]
    assert (redis("dbsize"), redis("mget", "text", "fresh", "cached")) == ("3", "new\n7\nnewer")
    await run(proxy, ["hset(name='cart', key='jam', value=2)", "call('set', key='text', value='newest')"])

    session = (await proxy.ledger.plans.find(shown["planId"])).session
    rewound = await cutonce("rewind", session, "--yes", "-c", proxy.path)
    assert (rewound.returncode, redis.state()) == (0, before), rewound.stdout + rewound.stderr


async def test_an_error_sent_as_text_at_any_step_leaves_redis_as_it_was(proxy, redis):
    redis(lines="SET locked 1\nACL SETUSER default resetkeys %R~* ~text ~fresh ~user ~cached ~cart")
    before = redis.state()
    refused = ["call('set', key='locked', value='x')", "delete(key='locked')", "hset(name='other', key='a', value='x')"]
    for at in range(len(WRITES) + 1):
        _, answer = await run(proxy, [*WRITES[:at], refused[at % 3], *WRITES[at:]])
        assert (answer["status"], redis.state()) == ("rolled_back" if at else "failed", before), answer
        assert "permissions" in answer["reason"]


async def test_an_old_value_comes_back_exactly_or_has_no_undo(proxy, redis):
    exact = ["", "007", "1.50", " 1e3", "true", '\\"a\\"', "é\\r\\n\\x00", "Key b does not exist", "Error reading x"]
    inexact = ['{\\"a\\":1}', " [1]", "null", "\\xff\\xfe", "9" * 5000]
    for value in [*exact, *inexact, "Key k does not exist"]:
        redis(lines=f'SET k "{value}" EX 3000\nHSET h f "{value}"')
        before = redis.state()
        for tool, args, undoable in [
            ("set", {"key": "k", "value": "new"}, value in exact),
            ("hdel", {"name": "h", "key": "f"}, value not in inexact),
        ]:
            shown = await proxy.call(tool, **args)
            assert shown["status"] == ("planned" if undoable else "needs_approval"), (value, shown)
            if undoable:
                await proxy.result("apply", planId=shown["planId"])
                assert redis.state() != before
                assert (await proxy.apply("undo", planId=shown["planId"]))["status"] == "applied"
            assert redis.state() == before, value


async def test_what_no_undo_could_bring_back_waits_for_a_person(proxy, redis):
    redis(lines="RPUSH list a\nSADD set a\nZADD zset 1 a\nXADD stream * a 1\nEXPIRE list 4000")
    before = redis.state()
    calls = [
        ("expire", {"name": "text", "expire_seconds": 1}),
        ("expire", {"name": "cached", "expire_seconds": 0}),
        ("expire", {"name": "cached", "expire_seconds": 1}),
        ("set", {"key": "cached", "value": "x", "expiration": 1}),
        ("hset", {"name": "cart", "key": "a", "value": "x", "expire_seconds": 60}),
        ("set", {"key": "text", "value": "x", "expiration": 1}),
        ("hset", {"name": "user", "key": "a", "value": "x", "expire_seconds": 60}),
        ("rename", {"old_key": "text", "new_key": "user"}),
    ]
    for key in ("list", "set", "zset", "stream"):
        calls += [("set", {"key": key, "value": "x"}), ("delete", {"key": key})]
        calls += [("expire", {"name": key, "expire_seconds": 1})]
    for tool, args in calls:
        shown = await proxy.call(tool, **args)
        assert shown["status"] == "needs_approval", (tool, args, shown)
    assert (await proxy.call("expire", name="nothing", expire_seconds=5))["status"] == "failed"
    ttl = (await proxy.call("expire", name="cached", expire_seconds=60))["impact"]["ttl"]
    assert (round(ttl["before"], -3), ttl["after"], redis.state()) == (5000, 60, before)
    assert (await proxy.result("lrange", name="text", start=0, stop=1))["isError"]
    tools = proxy.proxy.runtime.catalog.tools.values()
    assert [tool.name for tool in tools if not (tool.rulebook.rules or tool.resource_writes)] == []


async def test_an_undo_leaves_an_expiry_that_someone_else_has_extended(proxy, redis):
    shown, _ = await run(proxy, ["expire(name='cached', expire_seconds=9000)"])
    redis("expire", "cached", "70000")
    assert "expiry of cached has changed" in (await proxy.call("undo", planId=shown["planId"]))["reason"]


async def test_a_write_reads_its_key_once_to_preview_and_twice_to_apply(proxy, redis):
    def reads():
        return redis("info", "commandstats").partition("cmdstat_get:calls=")[2].partition(",")[0]

    shown = await proxy.call("set", key="text", value="new")
    assert reads() == "1"
    await proxy.result("apply", planId=shown["planId"])
    assert (reads(), redis("get", "text")) == ("3", "new")


async def test_init_chooses_the_pack(redis, tmp_path):
    servers = {"cache": {"command": need("redis-mcp-server"), "args": ["--url", redis.url]}}
    (client := tmp_path / "client.json").write_text(json.dumps({"mcpServers": servers}))
    await cutonce("init", client, cwd=tmp_path)
    written = yaml.safe_load((tmp_path / "cutonce.yaml").read_text())
    assert (written["backends"]["cache"]["pack"], written["rules"] or []) == ("redis", [])


async def test_the_packs_verify_file_passes(redis):
    need("redis-mcp-server")
    file = ROOT / "policies/verify/redis.verify.yaml"
    redis(lines=file.read_text().split("#   ")[1].split("\n")[0].replace(";", "\n"))
    before = redis.state()
    done = await cutonce("verify", file, "--yes")
    assert (done.returncode, redis.state()) == (0, before), done.stdout + done.stderr


async def test_verify_catches_an_undo_that_stores_the_text_for_a_missing_key(redis, tmp_path):
    need("redis-mcp-server")
    (file := tmp_path / "wrong.yaml").write_text("""
policy:
  version: 1
  backends: {r: {command: redis-mcp-server, args: [--url, "${REDIS_URL}"]}}
  rules: [{tools: [r.get, r.type], risk: read}, {tools: r.set, risk: reversible}]
  tools:
    r.set:
      plan: [{id: old, call: r.get, with: {key: "${{ args.key }}"}}]
      undo: {call: r.set, with: {key: "${{ args.key }}", value: "${{ old.text }}"}}
calls: [{tool: set, args: {key: k, value: new}}]
watch: [{tool: type, args: {key: k}}]
""")
    done = await cutonce("verify", file, "--yes")
    assert (done.returncode, redis("get", "k")) == (1, "Key k does not exist")
    assert '`result.type` of r.type {"key":"k"} was "none", and stays "string".' in done.stdout
