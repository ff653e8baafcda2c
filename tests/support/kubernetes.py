"""A real Kubernetes API server on loopback. It has no nodes and no controllers, so only a test changes its objects."""

import contextlib
import json
import ssl
import subprocess
import time
import urllib.error
import urllib.request

from tests.support.programs import free_port, need

_TOKENS = "admin,admin,1,system:masters\nviewer,viewer,2\n"
"""Each user's token is its name. The viewer may do only what a test grants it."""


class Cluster:
    def __init__(self, folder, port):
        self.url = f"https://127.0.0.1:{port}"
        self._authority = folder / "apiserver.crt"
        self.kubeconfig = folder / "kubeconfig"
        cluster = {"server": self.url, "certificate-authority": str(self._authority)}
        users = ("admin", "viewer")
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": user}} for user in users],
            "contexts": [{"name": user, "context": {"cluster": "test", "user": user}} for user in users],
        }
        self.kubeconfig.write_text(json.dumps(config | {"current-context": "admin"}))

    def api(self, method, path, body=None):
        """Goes around the proxy. Gives the answer's JSON, or None for a 404."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": "Bearer admin", "Content-Type": kind}
        request = urllib.request.Request(self.url + path, body and json.dumps(body).encode(), headers, method=method)
        trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self._authority))
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({}), trust).open(request, timeout=30) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            with error:
                assert error.code == 404, error.read()
            return None

    def is_up(self):
        with contextlib.suppress(OSError, AssertionError):
            return self.api("GET", "/api/v1/namespaces/default")


@contextlib.contextmanager
def cluster_in(folder):
    port, store, peers = free_port(), f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
    (folder / "tokens").write_text(_TOKENS)
    etcd = [need("etcd"), "--unsafe-no-fsync", f"--listen-peer-urls={peers}"]
    etcd += [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    server = [need("kube-apiserver"), f"--etcd-servers={store}", "--cert-dir=.", f"--secure-port={port}"]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
    server += ["--token-auth-file=tokens", "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24"]
    # The key that it makes for TLS also signs service accounts' tokens, which no test uses.
    server += ["--service-account-key-file=apiserver.key", "--service-account-signing-key-file=apiserver.key"]
    server += ["--service-account-issuer=test", "--disable-admission-plugins=ServiceAccount"]
    cluster, log = Cluster(folder, port), folder / "output"
    with log.open("w") as output:
        processes = [
            subprocess.Popen(each, cwd=folder, env={}, stdout=output, stderr=output) for each in (etcd, server)
        ]
    try:
        while not cluster.is_up():
            assert all(each.poll() is None for each in processes), log.read_text()[-2000:]
            time.sleep(0.2)
        yield cluster
    finally:
        for each in processes:
            each.kill()
            each.wait()
