"""The shipped policy against a real Gitea, from the description that it publishes."""

import base64
import itertools

import pytest

from cutonce.catalog.review import review
from tests.support.gitea import gitea_server
from tests.support.harness import EXAMPLES

NUMBERS = itertools.count(1)


@pytest.fixture(scope="module")
def gitea():
    with gitea_server() as server:
        yield server


@pytest.fixture
async def g(guard, gitea, monkeypatch):
    monkeypatch.setenv("GITEA_URL", gitea.url)
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    return await guard((EXAMPLES / "gitea.yaml").read_text())


@pytest.fixture
def repo(gitea):
    made = gitea.api("POST", "/user/repos", {"name": f"shop{next(NUMBERS)}", "auto_init": True})
    return {"owner": gitea.owner, "repo": made["name"]}


def at(repo, rest=""):
    return f"/repos/{repo['owner']}/{repo['repo']}{rest}"


def state(gitea, repo):
    kinds = {"milestones": "title", "labels": "name", "branches": "name"}
    return sorted(each[key] for kind, key in kinds.items() for each in gitea.api("GET", at(repo, f"/{kind}")))


async def test_the_policy_fits_and_only_uploads_are_withheld(g):
    runtime = g.proxy.runtime
    errors, warnings = review(g.proxy.file, runtime.catalog, runtime.handles)
    assert len(runtime.catalog.tools) > 400
    assert (errors, [each.message for each in warnings if "is a file" not in each.message]) == ([], [])
    assert (await g.call("repoEdit"))["status"] == "denied"


async def test_an_intent_applies_whole_or_is_rolled_back(g, gitea, repo):
    gitea.api("POST", at(repo, "/branches"), {"new_branch_name": "release/1.1"})
    answer = await g.apply("start_release", **repo, version="1.1")
    assert (answer["status"], "HTTP 409" in answer["reason"]) == ("rolled_back", True)
    assert state(gitea, repo) == ["main", "release/1.1"]

    assert (await g.apply("start_release", **repo, version="1.2"))["status"] == "applied"
    assert state(gitea, repo) == ["backport/1.2", "main", "release/1.1", "release/1.2", "v1.2"]


async def test_a_delete_waits_for_its_approval(g, gitea, repo):
    await g.apply("issueCreateIssue", **repo, title="Café", body="Text")
    asked = await g.call("delete_repository", **repo)
    assert (asked["status"], asked["impact"]["openIssues"]) == ("needs_approval", 1)
    assert gitea.api("GET", at(repo, "/issues/1"))["title"] == "Café"

    await g.approve(asked["confirmToken"])
    result = await g.result("delete_repository", **repo, confirmToken=asked["confirmToken"])
    assert result["content"] == [{"type": "text", "text": "HTTP 204 No Content"}]
    assert gitea.api("GET", at(repo)) is None


async def test_a_path_argument_may_hold_a_slash_and_cannot_climb(g, gitea, repo):
    content = base64.b64encode(b"hello").decode()
    gitea.api("POST", at(repo, "/contents/docs/a%20b.md"), {"content": content})
    assert (await g.call("repoGetContents", **repo, filepath="docs/a b.md"))["content"] == content
    assert (await g.call("repoDeleteBranch", **repo, branch=".."))["status"] == "invalid"
    assert state(gitea, repo) == ["main"]
