import pytest

from cutonce.checkpoints.project import Limits, Project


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
    repo.sh("""mkdir node_modules dist build data many; printf 'dist\nmany\n' >> .gitignore; ln -s .. out
        truncate -s 2000 {node_modules,dist,build,data}/big; touch many/{1..40}; git init -q lib; touch lib/x""")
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
