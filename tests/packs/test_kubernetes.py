"""The Kubernetes pack, with the real MCP server in front of a real API server."""

import itertools
import json
from unittest import mock

import pytest
import yaml

from cutonce.calls.changes import UNKNOWN
from tests.packs.test_scripts import SCRIPTS, run
from tests.support.kubernetes import cluster_in
from tests.support.processes import cutonce
from tests.support.programs import ROOT, need

MIXED = """
rules:
  - {tools: [s.kubectl_apply, s.kubectl_patch, s.kubectl_create, s.kubectl_delete], risk: reversible, gate: approve}
"""
_NUMBERS = itertools.count()


def config(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def deployment(name, image="web:1", **spec):
    labels = {"app": name}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": image}]}}
    spec = {"selector": {"matchLabels": labels}, "template": pod, **spec}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "labels": labels}, "spec": spec}


def manifest(*documents):
    return "\n---\n".join(map(json.dumps, documents))


class Namespace:
    """A new namespace with the deployment `web` and the ConfigMap `flags`."""

    def __init__(self, cluster):
        self.api, self.name = cluster.api, f"n{next(_NUMBERS)}"
        self.api("POST", "/api/v1/namespaces", {"metadata": {"name": self.name}})
        self.add(deployment("web"), config("flags", a="1"))

    def path(self, kind):
        return f"/{'apis/apps' if kind == 'deployments' else 'api'}/v1/namespaces/{self.name}/{kind}"

    def add(self, *objects):
        for each in objects:
            self.api("POST", self.path(each["kind"].lower() + "s"), each)

    def state(self):
        kinds = ("deployments", "configmaps", "secrets", "services")
        found = [each for kind in kinds for each in self.api("GET", self.path(kind))["items"]]
        own = ("labels", "annotations")
        return {
            each["metadata"]["name"]: {"content": each.get("spec", each.get("data"))}
            | {name: each["metadata"].get(name) for name in own}
            for each in found
        }


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with cluster_in(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def ns(cluster):
    return Namespace(cluster)


@pytest.fixture
def kube(packed, cluster):
    async def kube(policy=""):
        need("kubectl")
        env = {"KUBECONFIG": str(cluster.kubeconfig), "HOME": str(cluster.kubeconfig.parent)}
        return await packed("kubernetes", "mcp-server-kubernetes", env=env, policy=policy, builtins=SCRIPTS)

    return kube


def changes(answer):
    return {each["resource"].rpartition("/")[2]: (each["before"], each["after"]) for each in answer["changes"]}


async def test_scaling_shows_from_and_to_and_a_large_step_needs_a_person(kube, ns):
    k8s, before, web = await kube("gates: {undoable: allow}"), ns.state(), {"name": "web", "namespace": ns.name}
    assert "There is no deployment named nope" in await k8s.refusal("kubectl_scale", name="nope", replicas=2)
    role = {"metadata": {"name": "look"}, "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get"]}]}
    binding = {"roleRef": {"kind": "Role", "name": "look"}, "subjects": [{"kind": "User", "name": "viewer"}]}
    ns.api("POST", f"/apis/rbac.authorization.k8s.io/v1/namespaces/{ns.name}/roles", role)
    ns.api("POST", f"/apis/rbac.authorization.k8s.io/v1/namespaces/{ns.name}/rolebindings", role | binding)
    assert "cannot patch" in await k8s.refusal("kubectl_scale", **web, replicas=2, context="viewer")
    large = await k8s.call("kubectl_scale", **web, replicas=5000)
    assert large["status"] == "needs_approval"
    assert changes(large) == {"web": ({"spec.replicas": 1}, {"spec.replicas": 5000})}
    assert ns.state() == before
    plan = await k8s.write("kubectl_scale", **web, replicas=3)
    assert ns.state()["web"]["content"]["replicas"] == 3
    await k8s.undo(plan)
    assert ns.state() == before

    # With no dry run to find it out, the server's `{"success": false}` is a failure all the same.
    k8s = await kube("deny: [{tools: s.kubectl_generic, when: has(args.flags)}]")
    shown = await k8s.call("kubectl_scale", **web, replicas=2, context="viewer")
    assert (await k8s.result("apply", planId=shown["planId"]))["isError"]
    assert json.loads((await cutonce("show", shown["planId"], "--json")).stdout)["status"] == "failed"


async def test_a_write_reads_its_object_once_to_preview_and_twice_to_apply(kube, ns):
    k8s = await kube()
    backend = k8s.guarded.proxy.runtime.handles["s"].backend
    with mock.patch.object(backend, "call", wraps=backend.call) as sent:
        shown = await k8s.call("kubectl_scale", name="web", namespace=ns.name, replicas=2, context="admin")
        await k8s.result("apply", planId=shown["planId"])
    tools = [each.args[0].removeprefix("kubectl_") for each in sent.call_args_list]
    assert tools == ["get", "generic", "get", "generic", "scale", "get"], "each `generic` is a server-side dry run"


async def test_a_bad_manifest_is_refused_or_rolled_back_and_an_edited_file_is_stale(kube, ns, tmp_path):
    k8s, before, file, here = await kube(), ns.state(), tmp_path / "app.yaml", {"namespace": ns.name}
    nonsense = manifest(config("new") | {"kind": "Nonsense"})
    assert "no matches for kind" in await k8s.refusal("kubectl_apply", manifest=nonsense, **here)
    update = manifest(config("new"), deployment("web", replicas=-1))
    assert "spec.replicas: Invalid value" in await k8s.refusal("kubectl_apply", manifest=update, **here)
    file.write_text(creation := manifest(config("flags", a="2"), deployment("api"), deployment("bad", replicas=-1)))
    assert "spec.replicas: Invalid value" in await k8s.refusal("kubectl_apply", filename=str(file), **here)
    token = (await k8s.call("kubectl_apply", manifest=creation, **here))["confirmToken"]
    await k8s.guarded.approve(token)
    answer = await k8s.call("kubectl_apply", manifest=creation, **here, confirmToken=token)
    assert (answer["status"], ns.state()) == ("rolled_back", before), answer

    file.write_text(manifest(config("flags", a="2")))
    shown = await k8s.call("kubectl_apply", filename=str(file), **here)
    assert changes(shown) == {"flags": ({"data.a": "1"}, {"data.a": "2"})}
    await k8s.guarded.approve(shown["confirmToken"])
    file.write_text(manifest(config("flags", a="3")))
    assert ((await k8s.call("apply", planId=shown["planId"]))["status"], ns.state()) == ("stale", before)


async def test_a_preview_neither_writes_nor_shows_a_file_that_is_no_manifest(kube, ns, tmp_path):
    k8s, file, here = await kube(), tmp_path / "private.json", {"namespace": ns.name}
    file.write_text('{"data": {"a": "for my eyes"}}')
    answers = [
        await k8s.call("kubectl_apply", filename=str(file), **here),
        await k8s.call("kubectl_create", resourceType="configmap", name="copy", fromFile=[str(file)], **here),
        await k8s.call("kubectl_create", resourceType="job", name="once", image="sh", command=["true"], **here),
        patch := await k8s.call("kubectl_patch", resourceType="cm", name="flags", patchFile=str(file), **here),
    ]
    assert [each["status"] for each in answers] == ["failed", *["needs_approval"] * 3]
    assert "my eyes" not in json.dumps(answers)
    assert ns.api("GET", "/apis/batch/v1/jobs")["items"] == []
    await k8s.guarded.approve(patch["confirmToken"])
    file.write_text('{"data": {"a": "edited"}}')
    assert (await k8s.call("apply", planId=patch["planId"]))["status"] == "stale"


async def test_a_delete_lists_what_matches_and_says_what_goes_with_it(kube, ns):
    ns.add(*(config(name, a=name) | {"metadata": {"name": name, "labels": {"old": "yes"}}} for name in "xy"))
    k8s, before, here = await kube(), ns.state(), {"namespace": ns.name}
    old = {"resourceType": "cm", "labelSelector": "old=yes", **here}
    shown = await k8s.call("kubectl_delete", **old)
    assert changes(shown) == {name: ({"data.a": name, "metadata.labels.old": "yes"}, None) for name in "xy"}
    await k8s.guarded.approve(shown["confirmToken"])
    await k8s.result("apply", planId=shown["planId"])
    assert ns.state().keys() == {"web", "flags"}
    await k8s.undo(shown["planId"])
    assert ns.state() == before
    whole = await k8s.call("kubectl_delete", resourceType="ns", name=ns.name)
    assert whole["impact"] == f"namespace/{ns.name} has no undo: it takes every object in it along, with their data."
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    ns.add({"kind": "PersistentVolumeClaim", "metadata": {"name": "disk"}, "spec": claim})
    assert (
        "the data of its volume"
        in (await k8s.call("kubectl_delete", resourceType="pvc", name="disk", **here))["impact"]
    )
    web = deployment("web") | {"metadata": {"name": "web", **here}}
    assert "its pods and its rollout history" in (await k8s.call("kubectl_delete", manifest=manifest(web)))["impact"]


async def test_a_secrets_values_are_masked_and_only_its_creation_is_undone(kube, ns):
    k8s, here = await kube(), {"namespace": ns.name}
    text = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\nstringData:\n  dsn: {}\n  pin: '123'\n"
    calls = [
        ("kubectl_apply", {"manifest": text.format("first-one")}),
        ("kubectl_apply", {"manifest": text.format("second-one")}),
        ("kubectl_patch", {"resourceType": "secret", "name": "db", "patchData": {"stringData": {"dsn": "third-one"}}}),
        (
            "kubectl_create",
            {"resourceType": "secret", "secretType": "generic", "name": "api", "fromLiteral": ["k=last-one"]},
        ),
    ]
    shown = []
    for tool, args in calls:
        shown.append(await k8s.call(tool, **args, **here))
        await k8s.guarded.approve(shown[-1]["confirmToken"])
        await k8s.result("apply", planId=shown[-1]["planId"])
    assert changes(shown[0])["db"] == (None, {"data.dsn": "[redacted]", "data.pin": "[redacted]"})
    assert changes(shown[2])["db"][1] == {"data.dsn": "[redacted, new]", "metadata.resourceVersion": UNKNOWN}
    assert ns.state()["db"]["content"]["dsn"] == "dGhpcmQtb25l"
    printed = [(await cutonce("show", each["planId"], "--json")).stdout for each in shown]
    told = json.dumps(shown) + repr(await k8s.guarded.log()) + "".join(printed)
    assert [each for each in ("-one", "'123'", "Zmlyc3Qtb25l", "dGhpcmQtb25l", "bGFzdC1vbmU") if each in told] == []
    assert (await k8s.call("undo", planId=shown[2]["planId"]))["status"] in ("failed", "invalid")
    await k8s.undo(shown[3]["planId"])
    assert ns.state().keys() == {"web", "flags", "db"}


async def test_an_undo_keeps_what_others_changed_and_refuses_to_overwrite_it(kube, ns):
    k8s, web = await kube(), {"resourceType": "deploy", "name": "web", "namespace": ns.name}
    plan = await k8s.write("kubectl_patch", **web, patchData={"metadata": {"labels": {"tier": "gold"}}})
    ns.api(
        "PATCH", ns.path("deployments") + "/web", {"metadata": {"labels": {"tier": "free"}}, "spec": {"replicas": 7}}
    )
    assert "has changed since" in await k8s.refusal("undo", planId=plan)
    ns.api("PATCH", ns.path("deployments") + "/web", {"metadata": {"labels": {"tier": "gold"}}})
    await k8s.undo(plan)
    assert (ns.state()["web"]["labels"], ns.state()["web"]["content"]["replicas"]) == ({"app": "web"}, 7)


def mixed(ns):
    image = {"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "web:2"}]}}}}
    calls = [
        "kubectl_scale(name='web', replicas=3",
        f"kubectl_patch(resourceType='deployment', name='web', patchData={image}",
        "kubectl_create(resourceType='service', name='front', tcpPort=['80:80']",
        "kubectl_delete(resourceType='configmap', name='old'",
        f"kubectl_apply(manifest={manifest(config('flags', a='2'), config('new', b='1'))!r}",
    ]
    ns.add(config("old", a="0"))
    return [f"{call}, namespace={ns.name!r}, context='admin')" for call in calls]


async def test_a_script_of_mixed_writes_shows_each_change_and_is_rewound(kube, ns):
    k8s, code, before = await kube(MIXED), "\n".join(mixed(ns)), ns.state()
    shown, answer = await run(k8s, code)
    assert answer["status"] == "applied", answer
    image = "spec.template.spec.containers[main].image"
    assert [(each["before"], each["after"]) for each in shown["changes"] if "service" not in each["resource"]] == [
        ({"spec.replicas": 1}, {"spec.replicas": 3}),
        ({image: "web:1"}, {image: "web:2"}),
        ({"data.a": "0"}, None),
        ({"data.a": "1"}, {"data.a": "2"}),
        (None, {"data.b": "1"}),
    ]
    assert ns.state().keys() == {"web", "front", "flags", "new"}
    done = await cutonce("rewind", "--yes", "-c", k8s.guarded.path)
    assert (done.returncode, ns.state()) == (0, before), done.stdout + done.stderr


async def test_a_failure_at_the_last_step_takes_back_each_kind_of_write(kube, ns):
    half_valid = manifest(config("half"), deployment("bad", replicas=-1))
    bad = f"kubectl_create(manifest={half_valid!r}, namespace={ns.name!r})"
    k8s, code, before = await kube(MIXED), "\n".join([*mixed(ns), bad]), ns.state()
    _, answer = await run(k8s, code)
    assert (answer["status"], ns.state()) == ("rolled_back", before), answer


async def test_init_chooses_the_pack(cluster, tmp_path):
    env = {"KUBECONFIG": str(cluster.kubeconfig), "HOME": str(tmp_path)}
    servers = {"k8s": {"command": need("mcp-server-kubernetes"), "env": env}}
    (client := tmp_path / "client.json").write_text(json.dumps({"mcpServers": servers}))
    await cutonce("init", client, cwd=tmp_path)
    written = yaml.safe_load((tmp_path / "cutonce.yaml").read_text())
    assert (written["backends"]["k8s"]["pack"], written["rules"] or []) == ("kubernetes", [])


async def test_the_verify_file_passes(cluster, monkeypatch):
    need("kubectl"), need("mcp-server-kubernetes")
    cluster.api("POST", "/apis/apps/v1/namespaces/default/deployments", deployment("web"))
    cluster.api("POST", "/api/v1/namespaces/default/configmaps", config("flags", a="1"))
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    monkeypatch.setenv("HOME", str(cluster.kubeconfig.parent))
    done = await cutonce("verify", ROOT / "policies/verify/kubernetes.verify.yaml", "--yes", "--json")
    assert [each["failures"] for each in json.loads(done.stdout)] == [[]] * 5, done.stdout
