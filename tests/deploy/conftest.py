import json
import os
import subprocess

import pytest

from tests.support.programs import ROOT, need


@pytest.fixture
def secrets():
    return {
        name: f"{name.lower()}-0123456789"
        for name in ("POSTGRES_PASSWORD", "AGENT_KEY", "APPROVER_KEY", "GRAFANA_PASSWORD")
    }


@pytest.fixture
def compose():
    """Runs `docker compose config`, which needs no engine, with only these variables."""

    def compose(variables):
        argv = [need("docker-compose"), "-f", ROOT / "deploy/compose/compose.yaml", "--env-file", os.devnull]
        env = {"PATH": os.environ["PATH"], "HOME": os.getcwd(), **variables}
        return subprocess.run([*argv, "config", "--format", "json"], env=env, capture_output=True, text=True)

    return compose


@pytest.fixture
def services(compose, secrets):
    done = compose(secrets)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]
