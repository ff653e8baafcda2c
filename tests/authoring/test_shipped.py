"""Every policy that ships has tests, and they pass. So do those that an earlier release shipped."""

import pytest

from cutonce.authoring.test_file import load_suite
from cutonce.authoring.test_runner import run_suite
from tests.support.programs import ROOT

SUITES = sorted((ROOT / "policies").rglob("*.test.yaml"))
# The examples of commit 588bb4c, unchanged. If one fails, fix the code: people have such policies.
RELEASED = [ROOT / f"tests/authoring/released/{name}.test.yaml" for name in ("ads", "cluster", "gitea")]


@pytest.mark.parametrize("path", SUITES + RELEASED, ids=lambda path: f"{path.parent.name}/{path.name}")
async def test_a_shipped_suite_passes(path):
    outcomes = await run_suite(load_suite(path))
    assert [str(failure) for outcome in outcomes for failure in outcome.failures] == []


def test_the_examples_are_among_them():
    assert {"ads.test.yaml", "cluster.test.yaml"} <= {path.name for path in SUITES}
