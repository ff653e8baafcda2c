"""The policy that `init --openapi` drafts from a real Gitea's description, with no line added."""

import base64
import hashlib
import itertools
import shutil
from pathlib import Path

import pytest

from cutonce.calls.caller import Caller
from cutonce.catalog.review import review
from cutonce.policy.functions import differences
from tests.support.processes import cutonce

NUMBERS = itertools.count(1)
GPG_KEY = Path(__file__).with_name("public_key.asc").read_text()
DRAFTS = {}
SCRIPT = """
new = {"owner": "ops", "repo": NAME}
createCurrentUserRepo(name=NAME, auto_init=True)
for label in ["bug", "idea"]:
    issueCreateLabel(**new, name=label, color="#00aabb")
issueCreateMilestone(**new, title="v1")
issueCreateIssue(**new, title="First")
issueEditIssue(**new, index=1, title="Welcome", state="closed")
issueEditIssue(owner="ops", repo=OLD, index=1, title="Moved", body="See " + NAME)
"""


@pytest.fixture
async def g(guard, gitea, monkeypatch):
    if gitea.url not in DRAFTS:
        done = await cutonce("init", "--openapi", f"{gitea.url}/swagger.v1.json")
        assert done.returncode == 0, done.stderr
        DRAFTS[gitea.url] = Path("cutonce.yaml").read_text()
    monkeypatch.setenv("GITEA_AUTHORIZATION", f"token {gitea.token}")
    return await guard(DRAFTS[gitea.url])


@pytest.fixture
def repo(gitea):
    name = gitea.api("POST", "/user/repos", {"name": f"old{next(NUMBERS)}", "auto_init": True})["name"]
    gitea.api("POST", f"/repos/ops/{name}/issues", {"title": "Slow"})
    return {"owner": "ops", "repo": name}


async def run(g, tool, /, **args):
    """Returns the plan's id, and the answer."""
    plan = await g.call(tool, **args)
    assert plan.get("status") in ("planned", "needs_approval"), (tool, plan)
    if plan["status"] == "needs_approval":
        await g.approve(plan["planId"])
    await g.result("apply", planId=plan["planId"])
    return await g.ledger.plans.get(plan["planId"])


async def test_a_script_applies_whole_and_a_failure_at_any_step_or_an_undo_leaves_nothing(g, gitea, repo):
    def state():
        issue = gitea.api("GET", f"/repos/ops/{repo['repo']}/issues/1")
        return gitea.api("GET", "/repos/ops/fresh"), issue["title"], issue["body"]

    runtime = g.proxy.runtime
    assert review(g.proxy.file, runtime.catalog, runtime.handles) == ([], [])
    assert set(g.tools) == {"apply", "script", "undo", "find"}

    code, start = SCRIPT.replace("NAME", "'fresh'").replace("OLD", repr(repo["repo"])), state()
    lines, fails = code.splitlines(), "issueCreateLabel(**new, name='bad', color='no colour')"
    scripts = [[*lines[:at], fails, *lines[at:]] for at in (2, 3, 5, 6, 7, 8, 9)]
    scripts.append([*lines[:5], f"    {fails}", *lines[5:]])
    for script in scripts:
        failed = await run(g, "script", code="\n".join(script))
        assert (failed.state, state()) == ("failed" if script[2] == fails else "rolled_back", start), failed.reason

    done = await run(g, "script", code=code)
    assert (done.state, state()[1:]) == ("applied", ("Moved", "See fresh"))
    kinds = {"labels": "name", "milestones": "title", "issues?state=closed": "title"}
    made = [each[key] for kind, key in kinds.items() for each in gitea.api("GET", f"/repos/ops/fresh/{kind}")]
    assert made == ["bug", "idea", "v1", "Welcome"]
    assert ((await run(g, "undo", planId=done.id)).state, state()) == ("applied", start)


async def test_a_script_shows_each_change_and_a_rewind_takes_the_session_back(g, gitea, repo):
    def state():
        base = f"/repos/ops/{repo['repo']}"
        issues = [(each["title"], each["state"]) for each in gitea.api("GET", f"{base}/issues?state=all")]
        return (
            gitea.api("GET", base)["description"],
            issues,
            [each["name"] for each in gitea.api("GET", f"{base}/labels")],
        )

    start, caller = state(), Caller("agent", session="s1")
    code = f"""
repoEdit(**{repo}, description="Tidy")
issueEditIssue(**{repo}, index=1, title="Fast")
label = issueCreateLabel(**{repo}, name="bug", color="00aabb")
issueEditLabel(**{repo}, id=label["id"], name="fault")
"""
    plan = await g.call("script", caller, code=code)
    at, late = f"ops/{repo['repo']}", "(known after apply)"
    assert [tuple(each.values()) for each in plan["changes"]] == [
        (f"repo/{at}", "update", {"description": ""}, {"description": "Tidy"}),
        (f"repo_issue/{at}/1", "update", {"title": "Slow"}, {"title": "Fast"}),
        (f"repo_label/{at}/{late}", "create", None, {"name": "bug", "color": "00aabb"}),
        (f"repo_label/{at}/{late}", "update", {"name": late}, {"name": "fault"}),
    ]
    await g.result("apply", caller, planId=plan["planId"])
    plan = await g.call("issueEditIssue", caller, **repo, index=1, title="Done", state="closed")
    await g.result("apply", caller, planId=plan["planId"])
    assert state() == ("Tidy", [("Done", "closed")], ["fault"])
    await g.log()
    done = await cutonce("rewind", "-c", g.path, "--yes")
    assert (done.returncode, state()) == (0, start), done.stderr


async def test_the_verify_file_passes(g, gitea):
    gitea.api("POST", "/user/repos", {"name": "verified", "auto_init": True})
    gitea.api("POST", "/repos/ops/verified/issues", {"title": "Slow"})
    gitea.api("POST", "/repos/ops/verified/branch_protections", {"rule_name": "main"})
    Path("cutonce.yaml").write_text(DRAFTS[gitea.url])
    done = await cutonce("verify", shutil.copy(Path(__file__).with_name("gitea.verify.yaml"), "."), "--yes")
    assert done.returncode == 0, done.stdout + done.stderr


async def test_an_undo_keeps_what_others_did_and_a_doubtful_call_needs_a_person(g, gitea, repo):
    base = f"/repos/ops/{repo['repo']}"
    plan = await g.call("issueEditIssue", **repo, index=1, title="Fast")
    assert [(each["before"], each["after"]) for each in plan["changes"]] == [({"title": "Slow"}, {"title": "Fast"})]
    gitea.api("PATCH", f"{base}/issues/1", {"body": "Theirs"})
    await g.result("apply", planId=plan["planId"])
    gitea.api("PATCH", f"{base}/issues/1", {"title": "Theirs"})
    assert "has changed since, in title" in (await g.call("undo", planId=plan["planId"]))["reason"]
    gitea.api("PATCH", f"{base}/issues/1", {"title": "Fast"})
    await run(g, "undo", planId=plan["planId"])
    assert [gitea.api("GET", f"{base}/issues/1")[key] for key in ("title", "body")] == ["Slow", "Theirs"]

    made = await run(g, "issueCreateIssue", **repo, title="New")
    gitea.api("POST", f"{base}/issues/2/comments", {"body": "Me too"})
    assert "has changed since, in comments" in (await g.call("undo", planId=made.id))["reason"]

    for doubtful in ({"assignees": ["ops"]}, {"due_date": "2030-01-01T00:00:00Z"}):
        assert (await g.call("issueEditIssue", **repo, index=1, **doubtful))["status"] == "needs_approval"

    # Gitea accepts this field alone, and ignores it.
    edit = await run(g, "repoEdit", **repo, description="New", allow_rebase=False)
    assert "never showed the write" in (await run(g, "undo", planId=edit.id)).reason

    # Gitea clears a hook's header if an edit leaves it out, and forgets the permission of a unit that is removed.
    gitea.api("POST", "/orgs", {"username": "guild"})
    team = gitea.api("POST", "/orgs/guild/teams", {"name": "old", "units": ["repo.code"], "permission": "read"})
    edit = await run(g, "orgEditTeam", id=team["id"], name="old", units=["repo.issues"])
    assert "did not come back" in (await run(g, "undo", planId=edit.id)).reason
    hook = gitea.api("POST", f"{base}/hooks", hook_at(gitea) | {"authorization_header": "Bearer x"})
    edit = await run(g, "repoEditHook", **repo, id=hook["id"], branch_filter="dev")
    assert "did not come back" in (await run(g, "undo", planId=edit.id)).reason


def hook_at(gitea):
    return {"type": "gitea", "config": {"url": gitea.url, "content_type": "json"}, "events": ["push", "create"]}


def ssh_key(seed):
    blob = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + hashlib.sha256(seed.encode()).digest()
    return {"title": seed, "key": f"ssh-ed25519 {base64.b64encode(blob).decode()}"}


def creations(gitea, repo, org):
    """For each tool, its arguments and the list that it adds to."""
    base, label, hook = f"/repos/ops/{repo['repo']}", {"name": "new", "color": "#00aabb"}, hook_at(gitea)
    application = {"name": "new", "redirect_uris": [gitea.url]}
    return {
        "adminCreateHook": (hook, "/admin/hooks?type=all"),
        "adminCreateOrg": ({"username": "ops", "body_username": "new"}, "/orgs"),
        "adminCreateRepo": ({"username": "ops", "name": "new"}, "/user/repos?limit=50"),
        "createCurrentUserRepo": ({"name": "new", "auto_init": True}, "/user/repos?limit=50"),
        "createOrgRepo": (org | {"name": "new"}, "/orgs/acme/repos"),
        "createOrgRepoDeprecated": (org | {"name": "new"}, "/orgs/acme/repos"),
        "issueCreateComment": (repo | {"index": 1, "body": "New"}, f"{base}/issues/1/comments"),
        "issueCreateIssue": (repo | {"title": "New"}, f"{base}/issues"),
        "issueCreateLabel": (repo | label, f"{base}/labels"),
        "issueCreateMilestone": (repo | {"title": "New"}, f"{base}/milestones"),
        "orgCreate": ({"username": "new"}, "/orgs"),
        "orgCreateHook": (org | hook, "/orgs/acme/hooks"),
        "orgCreateLabel": (org | label, "/orgs/acme/labels"),
        "orgCreateTeam": (org | {"name": "fresh", "units": ["repo.code"], "permission": "read"}, "/orgs/acme/teams"),
        "repoCreateBranch": (repo | {"new_branch_name": "new/one"}, f"{base}/branches"),
        "repoCreateHook": (repo | hook, f"{base}/hooks"),
        "repoCreateKey": (repo | ssh_key("deploy"), f"{base}/keys"),
        "repoCreateRelease": (repo | {"tag_name": "new", "target_commitish": "main"}, f"{base}/releases"),
        "repoCreateTagProtection": (
            repo | {"name_pattern": "new*", "whitelist_usernames": ["ops"]},
            f"{base}/tag_protections",
        ),
        "userCreateHook": (hook, "/user/hooks"),
        "userCreateOAuth2Application": (application, "/user/applications/oauth2"),
        "userCurrentPostGPGKey": ({"armored_public_key": GPG_KEY}, "/user/gpg_keys"),
        "userCurrentPostKey": (ssh_key("own"), "/user/keys"),
    }


def edits(gitea, repo, org):
    """For each tool, the address of a thing, and new values for it."""

    def made(path, body, *kind):
        return gitea.api("POST", path, body, *kind)["id"]

    def attached(path):
        part = b'--b\r\nContent-Disposition: form-data; name="attachment"; filename="a.txt"\r\n\r\na\r\n--b--\r\n'
        return {"attachment_id": made(f"{path}/assets", part, "multipart/form-data; boundary=b")}

    base, hook, label = f"/repos/ops/{repo['repo']}", hook_at(gitea), {"name": "old", "color": "#00aabb"}
    comment = made(f"{base}/issues/1/comments", {"body": "Old"})
    release = made(f"{base}/releases", {"tag_name": "v1", "name": "Old", "body": "Old"})
    team = made("/orgs/acme/teams", {"name": "old", "units": ["repo.code"], "permission": "read"})
    tags = made(f"{base}/tag_protections", {"name_pattern": "old*", "whitelist_usernames": ["ops"]})
    gitea.api("POST", f"{base}/contents/a.md", {"content": "YQ==", "new_branch": "fix"})
    pull = gitea.api("POST", f"{base}/pulls", {"title": "Old", "head": "fix", "base": "main"})["number"]
    gitea.api("POST", f"{base}/branch_protections", {"rule_name": "main"})
    gitea.api("PUT", f"{base}/topics/old")
    gitea.api("PATCH", f"{base}/hooks/git/update", {"content": "#!/bin/sh\n# Old\n"})
    rehooked, relabelled = {"active": True, "branch_filter": "dev"}, {"name": "two", "description": "New"}
    text, renamed = {"title": "New", "body": "New", "state": "closed"}, {"name": "b.txt"}
    return {
        "adminEditHook": ({"id": made("/admin/hooks", hook)}, rehooked),
        "issueEditComment": (repo | {"id": comment}, {"body": "New"}),
        "issueEditIssue": (repo | {"index": 1}, text | {"ref": "main"}),
        "issueEditIssueAttachment": (repo | {"index": 1} | attached(f"{base}/issues/1"), renamed),
        "issueEditIssueCommentAttachment": (
            repo | {"id": comment} | attached(f"{base}/issues/comments/{comment}"),
            renamed,
        ),
        "issueEditLabel": (repo | {"id": made(f"{base}/labels", label)}, relabelled | {"is_archived": True}),
        "issueEditMilestone": (
            repo | {"id": made(f"{base}/milestones", {"title": "Old"})},
            {"title": "Two", "description": "New", "state": "closed"},
        ),
        "orgEdit": (org, {"description": "New"}),
        "orgEditHook": (org | {"id": made("/orgs/acme/hooks", hook)}, rehooked),
        "orgEditLabel": (org | {"id": made("/orgs/acme/labels", label)}, relabelled | {"color": "#ff0000"}),
        "orgEditTeam": ({"id": team}, {"name": "two", "description": "New", "can_create_org_repo": True}),
        "repoEdit": (repo, {"description": "New", "website": "https://example.com", "has_wiki": False}),
        "repoEditBranchProtection": (repo | {"name": "main"}, {"required_approvals": 2, "enable_push": True}),
        "repoEditGitHook": (repo | {"id": "update"}, {"content": "#!/bin/sh\n"}),
        "repoEditHook": (repo | {"id": made(f"{base}/hooks", hook)}, rehooked | {"events": ["delete"]}),
        "repoEditPullRequest": (repo | {"index": pull}, text),
        "repoEditRelease": (repo | {"id": release}, {"name": "New", "body": "New", "prerelease": True}),
        "repoEditReleaseAttachment": (repo | {"id": release} | attached(f"{base}/releases/{release}"), renamed),
        "repoEditTagProtection": (repo | {"id": tags}, {"name_pattern": "two*"}),
        "repoUpdateTopics": (repo, {"topics": ["one", "two"]}),
        "userEditHook": ({"id": made("/user/hooks", hook)}, rehooked),
    }


async def test_every_drafted_undo_restores_what_the_get_shows(g, gitea, repo):
    org = {"org": gitea.api("POST", "/orgs", {"username": "acme", "location": "Oslo"})["name"]}
    to_create, to_edit = creations(gitea, repo, org), edits(gitea, repo, org)
    resources = g.proxy.file.policy.resources.values()
    drafted = {
        tool.call.removeprefix("gitea.") for each in resources for verb, _, tool in each.writes() if verb != "delete"
    }
    assert drafted == to_create.keys() | to_edit.keys()

    def shown(path):
        found = gitea.api("GET", path)
        return {"all": [each.get("id") or each["name"] for each in found]} if isinstance(found, list) else found

    calls = dict(to_create)
    for name, (address, values) in to_edit.items():
        path = g.proxy.runtime.catalog.tools[f"gitea.{name}"].definition["_meta"]["cutonce/http"]["path"]
        calls[name] = address | values, path.format(**address)
    wrong = {}
    for name, (args, path) in calls.items():
        before = shown(path)
        write = await run(g, name, **args)
        assert (name, write.state, write.reason, shown(path) == before) == (name, "applied", None, False)
        undo = await run(g, "undo", planId=write.id)
        # Gitea works out `mergeable` in the background.
        left = [each for each in differences(before, shown(path)) if not each.endswith(("updated_at", "mergeable"))]
        if left or undo.state != "applied":
            wrong[name] = left, undo.reason
    assert wrong == {}
