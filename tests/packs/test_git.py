"""The git pack in front of the real server. That is slow to start, so each test tells several stories."""

import subprocess

import pytest

from tests.support.programs import need


class Repository:
    def __init__(self, path):
        self.path = path
        self.at = {"repo_path": str(path)}
        path.mkdir()
        self("init", "-b", "main")
        self("config", "user.name", "agent")
        self("config", "user.email", "agent@example.com")

    def __call__(self, *args):
        done = subprocess.run([need("git"), *args], cwd=self.path, capture_output=True, text=True, check=True)
        return done.stdout.strip()

    def put(self, **files):
        for name, text in files.items():
            (self.path / name).write_bytes(text.encode("latin-1"))

    def hook(self, name):
        path = self.path / ".git/hooks" / name
        path.write_text("#!/bin/sh\nexit 1\n")
        path.chmod(0o755)
        return path

    @property
    def state(self):
        """The commits' subjects, and the staged files."""
        return self("log", "--format=%s").split(), self("diff", "--cached", "--name-only").split()


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path / "repo")


@pytest.fixture
async def git(packed, repo):
    return await packed("git", "mcp-server-git", "--repository", repo.path)


async def test_commit_files_commits_what_was_named_and_nothing_else(git, repo):
    repo.put(a="1", b="1", c="1")
    first = await git.apply("commit_files", **repo.at, files=["a", "b"], message="first")
    assert repo("rev-parse", "HEAD") in first["result"]
    assert (repo.state, repo("ls-files")) == ((["first"], []), "a\nb")
    assert "cannot be undone" in await git.refusal("undo", planId=first["planId"])

    repo.put(a="2", b="2")
    second = {**repo.at, "files": ["a"], "message": "second"}
    for staging in [("add", "b"), ("add", "-N", "c")]:
        repo(*staging)
        assert "Other changes are staged" in await git.refusal("commit_files", **second)
        repo("reset")

    repo("add", "b")
    for setting in [("status.short", "true"), ("status.displayCommentPrefix", "true"), ("color.status", "always")]:
        repo("config", *setting)
        assert "Cannot tell what is staged" in await git.refusal("commit_files", **second)
        assert "Cannot tell what is staged" in await git.refusal("git_commit", **repo.at, message="second")
        repo("config", "--unset", setting[0])
    repo("reset")

    assert "On branch main" in (await git.call("commit_files", **second))["impact"]
    repo.put(c="2", d="new")
    assert (await git.call("commit_files", **second, dryRun=False))["status"] == "stale"
    assert repo.state == (["first"], [])

    repo.put(a="caf\xe9")  # A plan that read this diff would stop the server.
    await git.write("commit_files", **second)
    assert (repo.state, repo("show", "--name-only", "--format=")) == ((["second", "first"], []), "a")

    repo("commit", "-am", "third")
    repo("checkout", "-b", "side", "HEAD~")
    repo("merge", "--no-ff", "--no-commit", "-s", "ours", "main")
    assert "merge is in progress" in await git.refusal("commit_files", **second)


async def test_names_are_literal_and_half_a_staging_is_never_left_unsaid(git, repo):
    repo.put(**{"[id].tsx": "1", "i.tsx": "1", "a": "1", "b": "1"})
    assert (await git.apply("commit_files", **repo.at, files=["typo"], message="first"))["status"] == "rolled_back"
    run = await git.write("git_add", **repo.at, files=["a"])
    assert "before the first commit" in await git.refusal("undo", planId=run)
    repo("reset")
    hook = repo.hook("pre-commit")
    assert (await git.apply("commit_files", **repo.at, files=["a"], message="first"))["status"] == "needs_attention"
    hook.unlink()
    repo("reset")

    await git.write("commit_files", **repo.at, files=["[id].tsx"], message="first")
    await git.write("commit_files", **repo.at, files=[str(repo.path / "i.tsx")], message="second")
    assert repo("log", "--name-only", "--format=").split() == ["i.tsx", "[id].tsx"]

    # The second add loses its undo once the first has staged something.
    adds = [{"tool": "git_add", "args": {**repo.at, "files": [name]}} for name in "ab"]
    answer = await git.apply("batch", calls=adds)
    assert (answer["status"], repo.state[1]) == ("rolled_back", [])
    assert "Make that call by itself" in answer["reason"]

    repo("add", "-N", "b")
    assert (await git.call("git_commit", **repo.at, message="third"))["impact"]["commits"] == ["new file:   b"]


async def test_a_commit_that_fails_leaves_nothing_staged(git, repo):
    repo.put(**{".gitignore": "secret"})
    repo("add", ".")
    repo("commit", "-m", "first")
    repo.put(a="1", secret="1")

    async def commit(*files):
        return (await git.apply("commit_files", **repo.at, files=list(files), message="second"))["status"], repo.state

    # By itself, this `git_add` fails and stages `a` all the same.
    assert await commit("a", "secret") == ("rolled_back", (["first"], []))
    assert await commit(".gitignore") == ("rolled_back", (["first"], []))
    hook = repo.hook("pre-commit")
    assert await commit("a") == ("rolled_back", (["first"], []))
    assert (repo.path / "a").read_text() == "1"

    hook.unlink()
    repo.hook("post-commit")
    assert await commit("a") == ("needs_attention", (["second", "first"], []))


async def test_the_plain_tools(git, repo):
    repo.put(a="1", b="1")
    repo("add", ".")
    repo("commit", "-m", "first")
    assert "first" in await git.text("git_log", **repo.at)

    repo.put(a="mine", b="theirs")
    await git.undo(await git.write("git_add", **repo.at, files=["a"]))
    assert repo.state == (["first"], [])
    run = await git.write("git_add", **repo.at, files=["a"])
    repo("add", "b")
    assert "has changed since" in await git.refusal("undo", planId=run)

    swept = (await git.call("git_commit", **repo.at, message="second"))["impact"]
    assert swept == {"head": "On branch main", "commits": ["modified:   a", "modified:   b"]}
    assert (await git.call("git_reset", **repo.at))["status"] == "needs_approval"
    assert repo.state == (["first"], ["a", "b"])
    repo.put(a="caf\xe9")  # A plan that read this diff would stop the server.
    repo("add", "a")
    await git.write("git_commit", **repo.at, message="second")
    assert repo.state == (["second", "first"], [])

    await git.write("git_create_branch", **repo.at, branch_name="side")
    run = await git.write("git_checkout", **repo.at, branch_name="side")
    assert repo("branch", "--show-current") == "side"
    await git.undo(run)
    assert repo("branch", "--show-current") == "main"
    repo("branch", "moved")
    run = await git.write("git_checkout", **repo.at, branch_name="moved")
    repo("commit", "--allow-empty", "-m", "by a person")
    assert "has moved since" in await git.refusal("undo", planId=run)
    repo("checkout", "main")
    for name in ["HEAD~", "."]:
        assert (await git.call("git_checkout", **repo.at, branch_name=name))["status"] == "needs_approval"
    repo("checkout", "--detach")
    assert (await git.call("git_checkout", **repo.at, branch_name="main"))["status"] == "needs_approval"

    for branch in ("side", "main"):
        repo("checkout", branch)
        repo.put(a=branch)
        repo("commit", "-am", branch)
    for conflicting in ("merge", "rebase"):
        with pytest.raises(subprocess.CalledProcessError):
            repo(conflicting, "side")
        assert (await git.call("git_reset", **repo.at))["status"] == "needs_approval"
        run = await git.write("git_add", **repo.at, files=["a"])
        assert "cannot bring a conflict back" in await git.refusal("undo", planId=run)
        repo(conflicting, "--abort")


async def test_a_plan_lists_what_it_stages_and_asks_only_if_something_is_lost(git, repo):
    (repo.path / "src").mkdir()
    repo.put(**{"a": "1", "é b": "1", "src/c": "1"})
    repo("add", ".")
    repo("commit", "-m", "first")
    assert (await git.call("git_reset", **repo.at))["status"] == "planned"

    repo.put(**{"a": "2", "é b": "2", "src/c": "2", "new": "2"})
    assert (await git.call("commit_files", **repo.at, files=[""], message="all"))["status"] == "invalid"
    plan = await git.call("commit_files", **repo.at, files=["src"], message="folder")
    assert plan["plan"][1] == {"stage": ["src"], "selects": ["src/c"]}
    assert (await git.call("git_add", **repo.at, files=["."]))["impact"] == {"stages": ["a", "new", "src/c", "é b"]}
    repo.put(secret="1")
    assert (await git.call("git_add", **repo.at, files=["."], dryRun=False))["status"] == "stale"

    repo("add", "é b")
    assert (await git.call("git_reset", **repo.at, dryRun=False))["status"] in ("stale", "needs_approval")
    repo.put(**{"é b": "3"})
    for files in (["é b"], ["."], ["* b"], [f"{repo.path}/src/.."], [":(icase)é B"]):
        held = await git.call("git_add", **repo.at, files=files)
        assert (held["status"], held["impact"]["losesStagedVersionOf"]) == ("needs_approval", ["é b"])
    await git.write("git_add", **repo.at, files=["a"])
    assert (repo("show", ":a"), repo("show", ":é b")) == ("2", "2")


async def test_a_file_that_is_edited_after_the_preview_is_not_committed(git, repo):
    (repo.path / "new").mkdir()
    repo.put(**{"a": "1", "other": "1", "new/é": "1"})
    commit = {"message": "first"}
    for tool, args, edited in [
        ("commit_files", {"files": ["a"], **commit}, "a"),
        ("git_add", {"files": ["new"]}, "new/é"),
    ]:
        assert (await git.call(tool, **repo.at, **args))["status"] == "planned"
        repo.put(**{edited: "edited"})
        assert (await git.call(tool, **repo.at, **args, dryRun=False))["status"] == "stale"
    assert repo("ls-files") == ""

    repo("add", "new")
    await git.call("git_commit", **repo.at, **commit)
    repo.put(**{"new/é": "staged again"})
    repo("add", "new")
    assert (await git.call("git_commit", **repo.at, **commit, dryRun=False))["status"] == "stale"
    repo.put(other="not part of the commit")
    await git.result("git_commit", **repo.at, **commit, dryRun=False)
    assert (repo.state, repo("show", "HEAD:new/é")) == ((["first"], []), "staged again")


async def test_an_add_that_fails_and_still_stages_is_rolled_back(git, repo):
    repo.put(**{".gitignore": "secret"})
    repo("add", ".")
    repo("commit", "-m", "first")
    repo.put(a="1", secret="1")
    await git.call("git_add", **repo.at, files=["a", "secret"])
    await git.result("git_add", **repo.at, files=["a", "secret"], dryRun=False)
    (run,) = await git.guarded.ledger.plans.history(1)
    assert (run.state, repo.state) == ("rolled_back", (["first"], []))


async def test_a_checkout_over_an_ignored_file_needs_a_person(git, repo):
    repo.put(**{".gitignore": ".env"})
    repo("add", ".")
    repo("commit", "-m", "first")
    repo("checkout", "-b", "side")
    repo.put(**{".env": "theirs"})
    repo("add", "-f", ".env")
    repo("commit", "-m", "second")

    run = await git.write("git_checkout", **repo.at, branch_name="main")
    repo.put(**{".env": "mine"})
    assert "would overwrite files" in await git.refusal("undo", planId=run)
    held = await git.call("git_checkout", **repo.at, branch_name="side")
    assert (held["status"], held["impact"]["overwrites"]) == ("needs_approval", [".env"])
    assert (repo.path / ".env").read_text() == "mine"
    (repo.path / ".env").unlink()
    await git.undo(run)
    assert repo("branch", "--show-current") == "side"

    repo("checkout", "main")
    repo.put(**{".env": "mine"})
    run = await git.write("git_checkout", **repo.at, branch_name="side")
    assert (await git.call("undo", planId=run))["impact"]["leaves"] == ["It overwrote .env, of which git has no copy."]
