"""Every policy that ships has tests, and they pass."""

import pytest

from cutonce.authoring.test_file import load_suite
from cutonce.authoring.test_runner import run_suite
from tests.support.programs import ROOT

SUITES = sorted((ROOT / "policies").rglob("*.test.yaml"))


@pytest.mark.parametrize("path", SUITES, ids=lambda path: path.name)
async def test_a_shipped_suite_passes(path):
    outcomes = await run_suite(load_suite(path))
    assert [str(failure) for outcome in outcomes for failure in outcome.failures] == []


def test_the_examples_are_among_them():
    assert {"ads.test.yaml", "cluster.test.yaml"} <= {path.name for path in SUITES}
