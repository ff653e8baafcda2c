import os

import pytest

from cutonce.checkpoints.project import Limits, Project
from cutonce.files.paths import folded


def test_the_root_is_the_nearest_repository_or_the_folder(plain):
    assert Project.at(plain.root / "src").root == plain.root / "src"
    plain.sh("git init -q")
    assert Project.at(plain.root / "src").root == plain.root


@pytest.mark.parametrize(
    ("path", "why"),
    [
        *[(each, None) for each in "a src .env new/file node_modules node_modules/big dist lib/x .git/config".split()],
        ("..", "outside"),
        ("src/../../x", "outside"),
        ("out/x", "outside"),
        ("out", "outside"),
        ("data", "over the cap"),
        ("data/big", "over the cap"),
        ("target", "over the cap"),
        ("data/node_modules", "over the cap"),
        ("build", "over the cap"),
        ("lib", "nested repository"),
        ("lib/.git/HEAD", "repository's own"),
        (".git", "repository's own"),
        (".git/objects", "repository's own"),
        (".", "`.git`"),
        ("many", "more than 30 files"),
    ],
)
def test_uncovered(repo, path, why):
    repo.sh("""mkdir node_modules dist build target data{,/node_modules} many; ln -s .. out
        printf 'target\ndist\nmany\n' >> .gitignore
        truncate -s 2000 {node_modules,dist,build,target,data,data/node_modules}/big
        touch many/{1..40}; git init -q lib; touch lib/x package.json""")
    answer = Project.at(repo.root, Limits(file_bytes=1000, files=30)).uncovered(repo.root / path)
    assert why in answer if why else answer is None


def test_a_symlink_itself_and_what_git_does_not_ignore(repo):
    repo.sh("ln -s .. out; git init -q lib; truncate -s 9M .env")
    assert repo.project.uncovered(repo.root / "out", follow=False) is None
    assert repo.project.uncovered(repo.root, named=False) is None
    repo.sh("truncate -s 9M a")
    assert "`a`" in repo.project.uncovered(repo.root, named=False)


def test_of_a_home_folder_only_what_is_named_is_held(plain, monkeypatch):
    monkeypatch.setenv("HOME", str(plain.root))
    plain.sh("head -c 1000000 /dev/urandom > photo")
    assert "home folder" in plain.project.uncovered(plain.root)
    assert plain.project.uncovered(plain.root / "a") is None
    plain.call("rm a", "a", ".")
    plain.revert()
    assert plain.read("a") == "a\n"
    assert plain.disk() < 100_000
    assert plain.store.unseen(plain.take()) == ["."]


@pytest.fixture
def folding(monkeypatch):
    """A disk like a Mac's, as far as asking for a path goes."""
    exists = os.path.lexists

    def find(path):
        folder, name = os.path.split(path)
        if exists(path):
            return path
        listed = os.listdir(above) if (above := find(folder)) and os.path.isdir(above) else ()
        return next((f"{above}/{each}" for each in listed if folded(each) == folded(name)), None)

    monkeypatch.setattr(os.path, "lexists", lambda path: bool(find(os.fspath(path))))


@pytest.mark.parametrize("path", ["Data", "DATA/Big", ".GIT", ".Git/objects", "cafe\u0301", "CAF\u00c9"])
def test_names_are_compared_as_the_disk_does(repo, request, path):
    repo.sh("mkdir data caf\u00e9; truncate -s 9M {data,caf\u00e9}/big")
    request.getfixturevalue("folding")
    assert repo.project.uncovered(repo.root / path)


def test_a_file_does_not_come_back_over_another_spelling(repo, folding):
    repo.call("rm a; mv b B")
    repo.sh("echo person > A")
    assert repo.conflicts() == ["file a"]
