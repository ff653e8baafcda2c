"""What can be known of the image, the compose file and the manifests with no engine or cluster."""

import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import pytest
import yaml

from cutonce.policy.loading import load
from tests.support.processes import eventually, run, serving
from tests.support.programs import ROOT, need

DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
OPERATIONS = (ROOT / "docs/operating.md").read_text()


def read(path):
    return yaml.safe_load((DEPLOY / path).read_text())


def on_host(service, path):
    """The file that a container finds at `path`."""
    [mount] = [each for each in service["volumes"] if Path(path).is_relative_to(each["target"])]
    return Path(mount["source"]) / Path(path).relative_to(mount["target"])


def in_image(variable):
    return re.search(rf"{variable}=(\S+)", DOCKERFILE)[1]


@pytest.fixture
def manifests():
    built = subprocess.run([need("kustomize"), "build", DEPLOY / "kubernetes"], capture_output=True, text=True)
    assert (built.returncode, built.stderr) == (0, "")
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(built.stdout)}


def test_the_image_is_given_all_that_the_wheel_needs_and_nothing_else():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"pyproject.toml", project["project"]["readme"], *(Path(each).parts[0] for each in packages)}
    copied = {name for line in re.findall(r"^COPY (\w.*) \S+$", DOCKERFILE, re.M) for name in line.split()}
    admitted = set(re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.M))
    assert copied == admitted == needed


def test_compose_does_not_start_without_each_secret(compose, secrets):
    for name in secrets:
        done = compose(secrets | {name: ""})
        assert (done.returncode != 0, f"{name} is missing a value" in done.stderr) == (True, True), done.stderr


def test_compose_publishes_on_loopback_and_lets_only_the_proxy_reach_what_it_guards(services):
    published = {
        name: [port["host_ip"] for port in each["ports"]] for name, each in services.items() if "ports" in each
    }
    assert published == {name: ["127.0.0.1"] for name in ("cutonce", "prometheus", "grafana")}
    on_default = {name for name, each in services.items() if "default" in each["networks"]}
    assert on_default == {"cutonce", "prometheus", "grafana"}


def test_each_container_finds_its_files_and_its_peers(services, monkeypatch):
    proxy, grafana = services["cutonce"], services["grafana"]
    for name, value in proxy["environment"].items():
        monkeypatch.setenv(name, value)
    policy = load(on_host(proxy, in_image("CUTONCE_POLICY"))).policy
    assert float(proxy["stop_grace_period"].removesuffix("s")) > policy.server.shutdown_wait
    for url in map(urlsplit, (policy.opa.url, policy.backends["ads"].url)):
        assert f"0.0.0.0:{url.port}" in services[url.hostname]["command"]

    assert on_host(services["prometheus"], "/etc/prometheus/prometheus.yml").is_file()
    [provider] = read(on_host(grafana, "/etc/grafana/provisioning/dashboards/cutonce.yaml"))["providers"]
    home = on_host(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert home.parent == on_host(grafana, provider["options"]["path"])
    assert json.loads(home.read_text())["title"] == "Cutonce"
    [source] = read(on_host(grafana, "/etc/grafana/provisioning/datasources/prometheus.yaml"))["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"


def test_the_manifests_refer_to_each_other(manifests):
    template = manifests["Deployment", "cutonce"]["spec"]["template"]
    labels, pod = template["metadata"]["labels"], template["spec"]
    [container] = pod["containers"]
    [port] = container["ports"]
    assert f"EXPOSE {port['containerPort']}\n" in DOCKERFILE
    assert f"USER {pod['securityContext']['runAsUser']}\n" in DOCKERFILE
    assert manifests["PodDisruptionBudget", "cutonce"]["spec"]["selector"]["matchLabels"] == labels
    for name in ("cutonce", "cutonce-pods"):
        service = manifests["Service", name]["spec"]
        assert (service["selector"], service["ports"][0]["targetPort"]) == (labels, port["name"])

    policy = Path(in_image("CUTONCE_POLICY"))
    [mount] = [each["name"] for each in container["volumeMounts"] if each["mountPath"] == str(policy.parent)]
    [config] = [each["configMap"]["name"] for each in pod["volumes"] if each["name"] == mount]
    assert policy.name in manifests["ConfigMap", config]["data"]

    [discovery] = read("prometheus/kubernetes.yml")["scrape_configs"][0]["dns_sd_configs"]
    name = "{name}.{namespace}.svc.cluster.local".format(**manifests["Service", "cutonce-pods"]["metadata"])
    assert (discovery["names"], discovery["port"]) == ([name], port["containerPort"])


async def test_the_kubernetes_policy_passes_its_probes_and_serves_by_name(manifests, ads, guard, secrets, monkeypatch):
    for name, value in (secrets | {"BACKEND_URL": ads.url}).items():
        monkeypatch.setenv(name, value)
    proxy = await guard(manifests["ConfigMap", "cutonce-policy"]["data"]["cutonce.yaml"], http=True)
    pod = manifests["Deployment", "cutonce"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    stopping = container["lifecycle"]["preStop"]["sleep"]["seconds"] + proxy.proxy.file.policy.server.shutdown_wait
    assert pod["terminationGracePeriodSeconds"] > stopping

    probes = [container[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "liveness", "readiness")]
    for path in [*probes, "/metrics"]:
        async with aiohttp.request("GET", proxy.url + path, headers={"Host": "10.1.2.3:8787"}) as reply:
            assert reply.status == 200, path

    async def status(name, key):
        headers = {"Host": f"{name}:8787", "Authorization": f"Bearer {key}"}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        async with aiohttp.request("POST", f"{proxy.url}/mcp", json=message, headers=headers) as reply:
            return reply.status

    for name in ("cutonce", "cutonce.cutonce", "cutonce.cutonce.svc", "cutonce.cutonce.svc.cluster.local"):
        assert await status(name, secrets["AGENT_KEY"]) == 200
    assert (await status("elsewhere", secrets["AGENT_KEY"]), await status("cutonce", "wrong")) == (403, 401)


async def test_a_pod_follows_its_config_map(manifests, ads, secrets, tmp_path):
    policy, mount = manifests["ConfigMap", "cutonce-policy"]["data"]["cutonce.yaml"], tmp_path / "mount"

    def project(version, text):
        """As the kubelet does it: the file is a link through `..data`, which is swapped."""
        (mount / version).mkdir(parents=True)
        (mount / version / "cutonce.yaml").write_text(text)
        (mount / "..data_tmp").symlink_to(version)
        (mount / "..data_tmp").replace(mount / "..data")

    project("..1", policy)
    (mount / "cutonce.yaml").symlink_to("..data/cutonce.yaml")
    async with serving(mount / "cutonce.yaml", env=secrets | {"BACKEND_URL": ads.url}) as pod:
        for version in (2, 3):  # The second comes after a folder that was watched has gone.
            project(f"..{version}", f"{policy}limits: {{writesPerPlan: {version}}}")
            shutil.rmtree(mount / f"..{version - 1}")
            await eventually(lambda version=version: pod.log.count("reloaded the policy") == version - 1)


@pytest.mark.parametrize(
    "command",
    ["check config prometheus.yml kubernetes.yml", "check rules --lint-fatal alerts.yml", "test rules alerts.test.yml"],
)
async def test_promtool_passes(command):
    done = await run(need("promtool"), *command.split(), cwd=DEPLOY / "prometheus")
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_is_seen_to_fire_and_has_its_advice():
    alerts = {rule["alert"] for rule in read("prometheus/alerts.yml")["groups"][0]["rules"]}
    cases = [case for test in read("prometheus/alerts.test.yml")["tests"] for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if "exp_alerts" in case} == alerts
    assert set(re.findall(r"^\| `(Cutonce\w+)`", OPERATIONS, re.M)) == alerts
