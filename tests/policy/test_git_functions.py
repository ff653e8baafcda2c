"""What is told from `git status`, against what `git add` then does."""

import pytest

from cutonce.policy.git_functions import adds
from tests.packs.test_git import Repository

NAMES = ["a", "é b", 'q"\\t', "new: x", "[id].tsx", "i.tsx", "src/a.py", "src/deep/b.py", "srcs", "gone", "moved"]


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    repo = Repository(tmp_path_factory.mktemp("git") / "repo")
    (repo.path / "src/deep").mkdir(parents=True)
    repo.put(**{name: name for name in NAMES})
    repo("add", ".")
    repo("commit", "-m", "first")
    repo("mv", "moved", "there")
    repo("rm", "--cached", "srcs")
    repo.put(**{"é b": "staged"})
    repo("add", "é b")
    repo.put(**dict.fromkeys([*NAMES[:-1], "there", "fresh.py"], "edited"))
    (repo.path / "gone").unlink()
    return repo


@pytest.mark.parametrize(
    "pathspecs",
    [["."], ["src"], ["./src/"], ["*.py"], ["src/*"], ["[ai]*"], [":(literal)[id].tsx"], [":/a", "gone"], [":!src"]],
)
def test_it_selects_what_git_does(repo, pathspecs):
    dry_run = repo("add", "--dry-run", "--", *pathspecs).splitlines()
    staged = sorted(line.split(" ", 1)[1][1:-1] for line in dry_run)
    replaced = [name for name in staged if name in ("there", "é b")]
    assert adds(repo("status"), str(repo.path), pathspecs) == {"stages": staged, "replaces": replaced}


@pytest.mark.parametrize(
    "pathspec", [":(icase)THERE", "/another/name/for/it/there", "[[:alpha:]]here", "../repo/there"]
)
def test_what_cannot_be_told_is_selected(repo, pathspec):
    assert "there" in adds(repo("status"), str(repo.path), [pathspec])["replaces"]


def test_a_new_folder_is_listed_for_any_file_in_it():
    status = "On branch main\nUntracked files:\n\tdocs/\n\tlib/"
    assert adds(status, "/r", ["/r/docs/a/b.md"])["stages"] == ["docs/"]
