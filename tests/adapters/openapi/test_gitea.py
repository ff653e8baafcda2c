"""The shipped policy against a real Gitea, from the description that it publishes."""

import asyncio
import base64
import itertools
import re

import pytest

from cutonce.approvals.undo import ManualUndo
from cutonce.calls.caller import Caller
from cutonce.catalog.review import review
from cutonce.errors import NotPossible
from tests.support.harness import EXAMPLES
from tests.support.processes import eventually

NUMBERS = itertools.count(1)


@pytest.fixture
async def g(guard, gitea, monkeypatch):
    monkeypatch.setenv("GITEA_URL", gitea.url)
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    return await guard((EXAMPLES / "gitea.yaml").read_text(), "builtins: [undo]")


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


async def test_all_120_stale_issues_are_closed(g, gitea, repo):
    for number in range(120):
        gitea.api("POST", at(repo, "/issues"), {"title": f"Old {number}"})
    assert (await g.call("close_stale_issues", **repo))["status"] == "unchanged"

    g.clock.ahead = 91 * 24 * 3600
    assert sorted((await g.apply("close_stale_issues", **repo))["result"]["closed"]) == list(range(1, 121))
    assert gitea.api("GET", at(repo, "/issues?state=open")) == []


async def test_a_merge_waits_for_the_checks_and_then_for_a_person(g, gitea, repo):
    def check(state):
        gitea.api("POST", at(repo, f"/statuses/{commit}"), {"context": "build", "state": state})

    change = {"content": base64.b64encode(b"hello").decode(), "new_branch": "fix"}
    commit = gitea.api("POST", at(repo, "/contents/fix.md"), change)["commit"]["sha"]
    index = (await g.apply("open_pull_request", **repo, title="Fix", head="fix", base="main"))["number"]
    check("failure")
    refused = await g.call("merge_pull_request", **repo, index=index)
    assert refused == {"status": "denied", "reason": 'These checks did not pass: ["build"]'}

    check("pending")
    merge = asyncio.create_task(g.call("merge_pull_request", **repo, index=index))
    assert not (await asyncio.wait([merge], timeout=1))[0]
    check("success")
    asked = await merge
    assert (asked["status"], asked["impact"]["checks"]) == ("needs_approval", {"commit": commit, "passed": ["build"]})
    await eventually(lambda: gitea.api("GET", at(repo, f"/pulls/{index}"))["mergeable"])
    assert gitea.api("GET", at(repo, "/contents/fix.md")) is None

    await g.approve(asked["confirmToken"])
    await g.call("merge_pull_request", **repo, index=index, confirmToken=asked["confirmToken"])
    assert gitea.api("GET", at(repo, "/contents/fix.md"))["content"] == change["content"]


async def test_an_onboarding_that_fails_or_is_undone_leaves_nothing(g, gitea):
    repo = {"owner": gitea.owner, "repo": "onboarded"}
    failed = await g.apply("onboard_repository", name="onboarded", reviewers=["nobody"])
    assert (failed["status"], "leaves" in failed, gitea.api("GET", at(repo))) == ("rolled_back", False, None)

    run = (await g.apply("onboard_repository", name="onboarded", reviewers=[gitea.owner]))["planId"]
    assert state(gitea, repo) == ["First release", "bug", "feature", "main", "question"]
    assert gitea.api("GET", at(repo, "/branches/main"))["protected"]

    gitea.api("POST", at(repo, "/branches"), {"new_branch_name": "work"})
    assert "the repository stays" in (await g.call("undo", planId=run))["reason"]
    gitea.api("DELETE", at(repo, "/branches/work"))
    assert ((await g.apply("undo", planId=run))["status"], gitea.api("GET", at(repo))) == ("applied", None)


async def test_one_user_cannot_reach_anothers_private_repository(guard, gitea, monkeypatch):
    for name in ("ann", "bob"):
        account = {"username": name, "email": f"{name}@example.com", "password": "a-long-password"}
        gitea.api("POST", "/admin/users", account | {"must_change_password": False})
    secret = {"name": "diary", "private": True, "auto_init": True, "description": "for ann alone"}
    gitea.api("POST", "/admin/users/ann/repos", secret)
    monkeypatch.setenv("GITEA_URL", gitea.url)
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    as_caller = (EXAMPLES / "gitea.yaml").read_text().replace("headers:", "headers:\n      Sudo: ${{ caller.id }}")
    peek = """intents:
  peek:
    description: Reads a repository's description.
    plan: [{id: found, call: gitea.repoGet, with: {owner: ann, repo: diary}}]
    returns: ${{ found.data.description }}
"""
    g = await guard(re.sub(r"(?m)^builtins:.*", "", as_caller).replace("intents:\n", peek), "builtins: [script, undo]")
    ann, bob, diary = Caller("ann"), Caller("bob"), {"owner": "ann", "repo": "diary"}

    reads = {"repoGet": diary, "repoSearch": {}, "peek": {}, "script": {"code": "repoGet(owner='ann', repo='diary')"}}
    for tool, args in reads.items():
        assert ["for ann alone" in str(await g.result(tool, each, **args)) for each in (ann, bob)] == [True, False]
    for posing in ({"sudo": "ann"}, {"Sudo": "ann"}, {"repo": "diary?sudo=ann"}):
        assert "for ann alone" not in str(await g.result("repoGet", bob, **diary | posing))

    async def release(caller):
        await g.call("start_release", caller, **diary, version="1")
        return await g.proxy.call("start_release", {**diary, "version": "1", "dryRun": False}, caller)

    assert ((await release(bob)).status, state(gitea, diary)) == ("failed", ["main"])
    anns = await g.ledger.plans.get((await release(ann)).plan_id)
    assert (await g.call("undo", bob, planId=anns.id))["status"] == "invalid"
    undo = ManualUndo(g.proxy.runtime, anns)
    await undo.apply("person", (await undo.preview()).fingerprint)
    assert state(gitea, diary) == ["main"]

    # An undo has the rights that the run's caller has now, and not those of the proxy's token.
    gitea.api("PUT", at(diary, "/collaborators/bob"), {"permission": "write"})
    bobs = await g.ledger.plans.get((await release(bob)).plan_id)
    gitea.api("DELETE", at(diary, "/collaborators/bob"))
    assert "HTTP 404" in (await g.call("undo", bob, planId=bobs.id))["reason"]
    with pytest.raises(NotPossible, match="HTTP 404"):
        await ManualUndo(g.proxy.runtime, bobs).preview()
    assert state(gitea, diary) == ["backport/1", "main", "release/1", "v1"]
