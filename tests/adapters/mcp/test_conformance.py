"""The official conformance suite, run against its own fixture server through `cutonce serve`."""

import json
import re

import pytest
import yaml

from tests.support.processes import listening, run, serving
from tests.support.programs import TOOLS, free_port, need
from tests.support.speakers import LEGACY, MODERN

REQUIREMENTS = TOOLS / "node_modules/@modelcontextprotocol/conformance/requirements"

# The fixture's tools for these work in one era only, and fail in the other before they ask anything.
# test_passing_through_questions.py shows that questions themselves cross between the eras.
LEGACY_ONLY = {
    "tools-call-sampling",
    "tools-call-elicitation",
    "elicitation-sep1034-defaults",
    "elicitation-sep1330-enums",
}
MODERN_ONLY = {
    "input-required-result-basic-elicitation",
    "input-required-result-basic-sampling",
    "input-required-result-basic-list-roots",
    "input-required-result-request-state",
    "input-required-result-multiple-input-requests",
    "input-required-result-multi-round",
    "input-required-result-non-tool-request",
    "input-required-result-result-type",
    "input-required-result-tampered-state",
    "input-required-result-capability-check",
    # Two of its checks need the fixture to see each request's capabilities, which a legacy session cannot show.
    "server-stateless",
}


@pytest.fixture
def score(write_policy):
    async def score(revision, backend):
        """The number of scenarios that the revision requires, and those among them that fail."""
        policy = {"version": 1, "backends": {"fixture": backend}, "rules": [{"tools": "*", "risk": "read"}]}
        async with serving(write_policy(json.dumps(policy))) as proxy:
            done = await run(need("conformance"), "server", "--url", f"{proxy.url}/mcp", "--requirements", revision)
            assert "Traceback" not in proxy.log
        required = set(yaml.safe_load((REQUIREMENTS / f"{revision}.yaml").read_text())["server"])
        failing = required - set(re.findall(r"^✓ (\S+): \d+ passed, 0 failed", done.stdout, re.MULTILINE))
        assert (done.returncode == 0) == (not failing), done.stdout + done.stderr
        return len(required), failing

    return score


@pytest.fixture
async def url():
    port = free_port()
    async with listening([need("mcp-everything-server"), "--port", port, "--log-level", "ERROR"], port) as server:
        yield f"{server.url}/mcp"


async def test_the_proxy_scores_what_the_fixture_scores_alone(score, url):
    assert await score(LEGACY, {"url": url}) == (30, set())
    assert await score(MODERN, {"url": url}) == (37, set())


async def test_with_the_fixture_held_to_the_other_era_only_its_single_era_tools_fail(score, url):
    assert await score(LEGACY, {"url": url, "revision": MODERN}) == (30, LEGACY_ONLY)
    assert await score(MODERN, {"url": url, "revision": LEGACY}) == (37, MODERN_ONLY)
