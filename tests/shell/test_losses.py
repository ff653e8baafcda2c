import subprocess

import pytest

from cutonce.shell import losses
from cutonce.shell.losses import would_lose


@pytest.fixture
def git(project):
    def run(*arguments):
        who = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        subprocess.run(["git", *who, *arguments], cwd=project.root, check=True, capture_output=True)

    return run


@pytest.fixture
def diverged(git, tmp_path):
    """The remote's `topic` has two commits that the local one lacks."""
    git("init", "--bare", tmp_path / "remote.git")
    git("remote", "add", "origin", tmp_path / "remote.git")
    git("checkout", "-b", "topic")
    for subject in ("base", "one", "two"):
        git("commit", "--allow-empty", "-m", subject)
    git("push", "-u", "origin", "topic", "topic~2:refs/heads/main")
    git("reset", "--soft", "HEAD~2")
    git("commit", "--allow-empty", "-m", "mine")


def test_files_are_counted_once_and_links_are_not_followed(rated, tmp_path):
    (tmp_path / "other/deep").mkdir()
    (tmp_path / "other/deep/a").write_bytes(b"x" * 100)
    (tmp_path / "other/link").symlink_to("/usr")
    assert would_lose(rated("rm -r a.txt ../other ../other/*.txt ../missing")) == {
        "files": {"paths": [str(tmp_path / "other")], "count": 3, "bytes": 106, "complete": True}
    }


def test_only_what_find_would_match_is_counted(rated, tmp_path):
    (tmp_path / "other/kept.md").touch()
    assert would_lose(rated("find ../other -name '*.txt' -delete"))["files"]["count"] == 1


def test_counting_stops_at_its_limit(rated, monkeypatch):
    monkeypatch.setattr(losses, "_MAX_ENTRIES", 5)
    files = would_lose(rated("rm -rf .."))["files"]
    assert files["count"] <= 5 and not files["complete"]


@pytest.mark.parametrize(
    "push",
    [
        "-f",
        "--force origin topic",
        "origin +HEAD",
        "-f origin HEAD:refs/heads/topic",
        "origin :topic",
        "-d origin topic",
    ],
)
def test_the_commits_that_a_push_drops(rated, diverged, push):
    [lost] = would_lose(rated(f"git push {push}"))["commits"]
    assert (lost["branch"], lost["count"]) == ("origin/topic", 2)
    assert [each.split()[1] for each in lost["newest"]] == ["two", "one"]


@pytest.mark.parametrize(
    "command",
    ["git push -f origin topic:main", "git push -f origin -- --output=x", "ssh a git push -f", "dropdb a", "ls"],
)
def test_nothing_is_claimed_that_is_not_known(rated, diverged, command):
    assert would_lose(rated(command)) == {}


def test_no_program_of_the_project_runs(rated, diverged, git, tmp_path):
    for key in ("core.fsmonitor", "core.pager", "gpg.program", "diff.external", "remote.origin.uploadpack"):
        git("config", key, f"touch {tmp_path}/ran #")
    git("config", "log.showSignature", "true")
    assert would_lose(rated("git push -f"))["commits"]
    assert not (tmp_path / "ran").exists()
