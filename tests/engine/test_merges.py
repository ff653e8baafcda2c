"""Merges and tripwires, beginning with the cluster example as written."""

import pytest

from tests.support.fake import Fake
from tests.support.harness import EXAMPLES, STORE

CLUSTER = (EXAMPLES / "cluster.yaml").read_text()


@pytest.fixture
async def cluster(host):
    fake = Fake()
    fake.nodes = [{"name": f"n{i}"} for i in range(14)]

    @fake.tool
    def describe_resource(kind: str, name: str):
        return {"described": name}

    @fake.tool
    def get_resource(apiVersion: str, kind: str, name: str):
        return {"got": name}

    @fake.tool
    def list_api_resources(filter: str = ""):
        return {"kinds": ["Pod"]}

    @fake.tool
    def list_resources(apiVersion: str, kind: str):
        return {"items": []}

    fake.tool(lambda: {"status": "ok"}, "cluster_health")
    fake.tool(lambda: {"nodes": fake.nodes}, "list_nodes")
    fake.tool(describe_resource, "apply_remediation")
    fake.tool(describe_resource, "get_logs")
    return await host(fake, "CLUSTER_URL")


async def test_a_merged_tool_reaches_exactly_the_call_that_the_old_tool_made(cluster, guard):
    merged, old = await guard(CLUSTER), await guard(CLUSTER.partition("merges:")[0])
    assert set(merged.tools) == {"describe_resource", "list_resources", "cluster_health", "apply_remediation"}
    pod, pods = {"kind": "Pod", "name": "web"}, {"kind": "Pod", "apiVersion": "v1"}
    for name, extra, target, args in [
        ("describe_resource", {}, "describe_resource", pod),
        ("describe_resource", {"apiVersion": None}, "describe_resource", pod),
        ("describe_resource", {}, "get_resource", pod | {"apiVersion": "v1"}),
        ("list_resources", {}, "list_api_resources", {}),
        ("list_resources", {}, "list_api_resources", {"filter": "apps"}),
        ("list_resources", {"apiVersion": "v1"}, "list_api_resources", {}),
        ("list_resources", {"apiVersion": "v1"}, "list_api_resources", {"filter": "apps"}),
        ("list_resources", {}, "list_resources", pods),
        ("list_resources", {"filter": "apps"}, "list_resources", pods),
    ]:
        cluster.calls.clear()
        assert await merged.result(name, **args, **extra) == await old.result(target, **args)
        assert cluster.calls == [(target, args)] * 2


async def test_the_boundary_does_not_move(cluster, guard):
    proxy = await guard(CLUSTER)
    secret = "Secrets and ConfigMaps are never readable."
    for name, args, status, reason in [
        ("describe_resource", {"kind": "Secret", "name": "x"}, "denied", secret),
        ("describe_resource", {"kind": " sEcReTs ", "name": "x", "apiVersion": "v1"}, "denied", secret),
        ("list_resources", {"kind": "cm", "apiVersion": "v1"}, "denied", secret),
        ("describe_resource", {"kind": "Widget", "name": "x"}, "invalid", "Widget is not a built-in kind."),
        ("list_resources", {"kind": "Pod"}, "invalid", "`apiVersion` is required."),
        ("get_resource", {"kind": "Pod", "name": "x", "apiVersion": "v1"}, "denied", "Call `describe_resource`"),
        ("list_nodes", {}, "denied", "`cluster_health`"),
        ("get_logs", {}, "denied", "No rule allows this call."),
    ]:
        answer = await proxy.call(name, **args)
        assert (answer["status"], reason in answer["reason"]) == (status, True), answer
    assert cluster.calls == []


async def test_a_read_intent_returns_its_value_alone(cluster, guard):
    proxy = await guard(CLUSTER)
    more = "list_resources with kind Node lists them all."
    health = (await proxy.result("cluster_health"))["structuredContent"]
    assert health == {"status": "ok", "nodes": cluster.nodes[:12], "omitted": 2, "more": more}
    cluster.nodes = []
    assert await proxy.call("cluster_health") == {"status": "ok", "nodes": [], "omitted": 0, "more": ""}
    assert proxy.metric("cutonce_round_trips_saved_total") == 2


async def test_a_tripwire_reaches_no_backend_and_is_counted_and_notified(cluster, guard, caplog):
    proxy = await guard(CLUSTER)
    for args in ({}, {"anything": 1, "dryRun": True}):
        answer = await proxy.call("apply_remediation", **args)
        assert answer == {"status": "denied", "reason": "Applying changes is not enabled."}
    assert (cluster.calls, proxy.metric("cutonce_tripwire_calls_total", tool="apply_remediation")) == ([], 2)
    assert "tripwire `apply_remediation`" in caplog.text


async def test_each_route_of_a_merge_keeps_its_targets_gate(store, guard):
    proxy = await guard(
        STORE,
        """
        approvals: {wait: 0s}
        merges:
          entry:
            input: {properties: {action: {type: string}, key: {type: string}, value: {}}, required: [action]}
            routes:
              - {when: args.action == 'get', call: s.get}
              - {when: args.action == 'set', call: s.put}
              - {when: args.action == 'drop', call: s.delete, with: {key: "${{ args.key.lowerAscii() }}"}}
              - {when: args.action == 'broken' && args.typo, call: s.keys}
        """,
    )
    arguments = proxy.tools["entry"]["inputSchema"]["properties"]
    assert (list(arguments)[3:], "default" in arguments["dryRun"]) == (["dryRun", "confirmToken"], False)
    assert await proxy.call("entry", action="get", key="a") == {"value": 1}
    assert (await proxy.call("entry", action="set", key="a", value=9, dryRun=False))["status"] == "planned"
    held = await proxy.call("entry", action="drop", key="B", dryRun=False)
    assert (held["status"], held["plan"]) == ("needs_approval", [{"tool": "s.delete", "args": {"key": "b"}}])
    await proxy.approve(token := held["confirmToken"])
    assert (await proxy.call("entry", action="set", key="b", value=9, confirmToken=token))["status"] == "invalid"
    assert (await proxy.call("entry", action="other"))["status"] == "invalid"
    assert (await proxy.call("entry", action="broken"))["status"] == "denied"
    assert store.calls == [("get", {"key": "a"})]

    await proxy.call("entry", action="set", key="a", value=9, dryRun=False)
    await proxy.call("entry", action="drop", key="B", confirmToken=token)
    assert store.data == {"a": 9, "c": 3}


async def test_a_null_in_with_is_left_out_only_where_the_schema_forbids_it(store, guard):
    @store.tool
    def list_some(prefix: str = "", marker=0):
        return {}

    proxy = await guard(
        STORE + "  - {tools: s.list_some, risk: read}",
        "merges: {m: {routes: [{call: s.list_some, with: {prefix: null, marker: null}}]}}",
    )
    await proxy.call("m")
    assert store.calls == [("list_some", {"marker": None})]
