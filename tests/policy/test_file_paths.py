import pytest

from cutonce.onboarding.clients import usual_places
from cutonce.policy.file_paths import clean, settings_among


@pytest.mark.parametrize("moved", [False, True])
def test_every_place_that_init_knows_is_settings(moved, monkeypatch):
    for name in ("CODEX_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.setenv(name, f"/srv/{name}" if moved else "")
    places = list(map(str, usual_places()))
    assert settings_among(places) == places


def test_any_spelling_counts_and_a_similar_name_does_not():
    settings = [
        ".git",
        "/a/b/../.GIT//hooks/x",
        "/a/.git/modules/m/config",
        "C:\\a\\.git. \\config",
        "~/.gitconfig",
        "/a/.github/hooks/check.json",
        "/Users/a/Library/Application Support/Code/User/profiles/1/mcp.json",
        "/a/.claude/worktrees",
        "/a/.claude/worktrees/w/.claude/settings.json",
        "/a/.claude/worktrees/w/../../settings.json",
    ]
    ordinary = ["/a/.gitignore", "/a/x.git/b", "/a/.git/../b", "/code/user/a.py", "/a/.claude/worktrees/w/b", "", "/"]
    assert settings_among(settings + ordinary) == settings


def test_clean():
    assert [clean(each) for each in ("//a/./b/../c/", "a//b", "")] == ["/a/c", "a/b", "."]
