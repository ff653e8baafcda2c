"""The compose file's services as processes on loopback, with its own commands, policy, rules and dashboard."""

import json
import math
import re
import sys
import time
from pathlib import Path

import aiohttp
import pytest
import yaml

from tests.support.harness import STORE
from tests.support.processes import cutonce, eventually, listening, run, serving
from tests.support.programs import ROOT, free_port, need

DEPLOY = ROOT / "deploy"
GRAFANA_VARIABLES = {"$job": "cutonce", "$__rate_interval": "5m", "$__range": "1h"}


async def call(url, key, tool, /, **args):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": args}}
    async with aiohttp.request("POST", f"{url}/mcp", json=message, headers={"X-API-Key": key}) as reply:
        return json.loads((await reply.json())["result"]["content"][0]["text"])


async def get(url, **params):
    async with aiohttp.request("GET", url, params=params) as reply:
        assert reply.status == 200, await reply.text()
        return await reply.text()


@pytest.fixture
def start(stack, services):
    """Runs a service's command, with loopback for its address and the host's folders for its mounts."""

    def start(name, *program):
        port, service = free_port(), services[name]
        mounts = {each["target"]: each["source"] for each in service.get("volumes", [])}
        args = [re.sub(r"0\.0\.0\.0:\d+", f"127.0.0.1:{port}", mounts.get(arg, arg)) for arg in service["command"]]
        return stack.enter_async_context(listening([*program, *args], port))

    return start


class Prometheus:
    def __init__(self, url):
        self._api = f"{url}/api/v1"

    @staticmethod
    def watching(proxy, *replicas):
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        # This stands in for DNS, so the request's `Host` is still the service's name.
        config["scrape_configs"][0]["proxy_url"] = proxy.url
        if replicas:
            targets = [each.url.removeprefix("http://") for each in (proxy, *replicas)]
            config["scrape_configs"] = [{"job_name": "cutonce", "static_configs": [{"targets": targets}]}]
        Path("prometheus.yml").write_text(yaml.safe_dump(config))
        port = free_port()
        return listening(
            [
                need("prometheus"),
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=series",
                f"--web.listen-address=127.0.0.1:{port}",
            ],
            port,
            "/-/ready",
        )

    async def values(self, query):
        series = json.loads(await get(f"{self._api}/query", query=query))["data"]["result"]
        return [value for each in series if math.isfinite(value := float(each["value"][1]))]

    async def scraped(self, replicas=1):
        now = time.time()
        await eventually(lambda: self.values(f"count(up == 1 and timestamp(up) > {now}) == {replicas}"))

    async def alerts(self):
        return {each["labels"]["alertname"] for each in json.loads(await get(f"{self._api}/alerts"))["data"]["alerts"]}


def queries_of(panel):
    return [re.sub(r"\$\w+", lambda found: GRAFANA_VARIABLES[found[0]], each["expr"]) for each in panel["targets"]]


async def test_the_first_row_shows_the_first_of_everything_once_over_two_replicas(stack, store, guard):
    policy = STORE, "resources: {entry: {key: key, read: s.get, put: s.put}}", "builtins: [apply, script, undo]"
    proxy, other = [await guard(*policy, "deny: [{tools: s.keys}]", http=True) for _ in range(2)]
    prometheus = Prometheus((await stack.enter_async_context(Prometheus.watching(proxy, other))).url)
    await prometheus.scraped(2)

    script = await proxy.apply("script", code="for n in range(5):\n    put(key='a', value=n + 10)")
    await other.apply("create", value="x")
    assert (await other.call("keys"))["status"] == "denied"
    token = (await proxy.call("delete", key="c"))["confirmToken"]
    await cutonce("reject", token, check=True)
    await cutonce("undo", script["planId"], "--yes", "-c", proxy.path, check=True)
    await prometheus.scraped(2)

    async def shown(panel):
        return [(await prometheus.values(each))[0] for each in queries_of(panel)]

    panels = json.loads((DEPLOY / "grafana/dashboards/cutonce.json").read_text())["panels"]
    row = {each["title"]: await shown(each) for each in panels if each["gridPos"]["y"] == 0}
    # `increase` stretches what it saw by up to a scrape interval at each end.
    assert list(row) == ["Saved", "Stopped", "Can be undone", "Taken back"]
    assert 3 <= row["Saved"][0] < 6 and 1 <= row["Stopped"][0] < 2
    assert (row["Stopped"][1:], row["Taken back"]) == ([1, 0], [1, 0])
    assert row["Can be undone"] == [pytest.approx(5 / 6, abs=0.1)]
    [refusals] = next(queries_of(each) for each in panels if each["title"] == "Refused and failed calls")
    assert len(await prometheus.values(f"{refusals} > 0")) == 1


async def test_the_stack_guards_the_demo_and_its_monitoring_sees_that(
    stack, start, services, secrets, postgres, monkeypatch
):
    ads = await start("ads", sys.executable, *services["ads"]["entrypoint"][1:])
    opa = await start("opa", need("opa"))
    monkeypatch.setenv("CUTONCE_LEDGER", postgres.new_database())
    env = services["cutonce"]["environment"] | {"ADS_URL": f"{ads.url}/mcp", "OPA_URL": opa.url}
    del env["CUTONCE_LEDGER"]
    proxy = await stack.enter_async_context(serving(DEPLOY / "compose/policy/cutonce.yaml", env=env))
    prometheus = Prometheus((await stack.enter_async_context(Prometheus.watching(proxy))).url)
    await prometheus.scraped()

    def agent(tool, **args):
        return call(proxy.url, secrets["AGENT_KEY"], tool, **args)

    # Before any call, there is a series for each of the alerts to compare with.
    rules = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
    selectors = {each for rule in rules for each in re.findall(r"\b(?:up|cutonce_\w+)(?:\{.*?\})?", rule["expr"])}
    assert len(selectors) > 10
    assert [each for each in selectors if not await prometheus.values(each)] == []

    # Twice, as a rate needs a series to grow between scrapes.
    for floor in (2, 4):
        align = {"adUnitId": "home", "targetFloor": floor}
        assert (await agent("align_ecpm_floors", **align))["status"] == "planned"
        assert (await agent("align_ecpm_floors", **align, dryRun=False))["status"] == "applied"
        assert "under contract" in (await agent("disable_mediation_group", groupId="g2"))["reason"]
        await prometheus.scraped()
    assert {each["floor"] for each in (await ads.call("get_ecpm_floors", adUnitId="home"))["floors"]} == {4}

    token = (await agent("disable_mediation_group", groupId="g1"))["confirmToken"]
    assert (await cutonce("approve", token, "--yes")).returncode == 0
    assert await agent("disable_mediation_group", groupId="g1", confirmToken=token) == {"disabled": "g1"}

    assert "CutonceTripwireCalled" not in await prometheus.alerts()
    assert (await agent("delete_ad_account"))["status"] == "denied"
    opa.process.terminate()
    await opa.exited()
    assert (await agent("list_ad_units"))["status"] == "denied"
    await prometheus.scraped()
    await eventually(lambda: prometheus.values('ALERTS{alertname="CutonceTripwireCalled", alertstate="firing"}'))
    await eventually(lambda: prometheus.values('ALERTS{alertname="CutonceOpaFailing"}'))
    assert await prometheus.alerts() == {"CutonceTripwireCalled", "CutonceOpaFailing"}

    dashboard = json.loads((DEPLOY / "grafana/dashboards/cutonce.json").read_text())
    queries = [each for panel in dashboard["panels"] for each in queries_of(panel)]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", dashboard["templating"]["list"][1]["query"]).groups()
    assert len(queries) > 20
    assert [each for each in [*queries, f'{metric}{{{label}="cutonce"}}'] if not await prometheus.values(each)] == []

    exposition = await get(f"{proxy.url}/metrics")
    linted = await run(need("promtool"), "check", "metrics", stdin=exposition)
    assert linted.returncode == 0, linted.stderr
    documented = re.findall(r"^\| `(cutonce_\w+)` \| (\w+)", (ROOT / "docs/operating.md").read_text(), re.M)
    assert set(documented) == set(re.findall(r"^# TYPE (cutonce_\w+) (\w+)", exposition, re.M))
    assert [secret for secret in secrets.values() if secret in exposition + proxy.log] == []
