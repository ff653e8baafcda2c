"""A revert gives back exactly what was, and can itself be reverted."""

import os
import random
import time

import pytest

from cutonce.checkpoints import restore
from cutonce.files import git
from cutonce.files.paths import overlap
from tests.support.scratch_project import Scratch, names

GC = "git reflog expire --expire=now --all; git gc -q --prune=now"
FORK = (
    "git checkout -qb side; echo side > a; git commit -qam side; git checkout -q main; echo main > a; git commit -qam m"
)
SUBMODULE = """git init -q ../lib; (cd ../lib; echo x > x; echo '*.log' > .gitignore; git add .; git commit -qm x)
    git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm lib
    echo mine | tee -a lib/x lib/new lib/y.log"""
DATA = "mkdir -p data/target; echo 1 > data/target/labels.csv; echo /data >> .gitignore"
CASES = {
    "ignored, under a build's name": (DATA, "rm -rf data"),
    "ignored, moved": (DATA, "mv data data_old"),
    "ignored, changed by a script": (DATA, "echo 2 | tee .env data/target/labels.csv data/new"),
    "submodule updated": (SUBMODULE, "git submodule -q update --force"),
    "submodule removed": (SUBMODULE, "git submodule -q deinit -f lib"),
    "submodule reset": (SUBMODULE + "; git config submodule.recurse true", "git reset -q --hard"),
    "crlf": (r"echo '* text=auto' > .gitattributes; printf 'x\r\ny\n' > a; git add .", "rm a; git checkout a"),
    "binary": ("head -c 700000 /dev/urandom > a", "echo x >> a; : > b"),
    "modes": ("chmod 600 a; chmod 2750 src", "chmod 755 a src; chmod 444 b"),
    "read-only folder": ("chmod 555 src", "chmod 755 src; rm -r src"),
    "symlinks": ("ln -s nowhere l; ln -s src m", "rm l m; mkdir m; touch m/c; ln -sf b a"),
    "odd names": (r"touch $'x\ny' $'\xff\xfe' ':(top)*' ' -é\'; git add .", "git rm -qrf ."),
    "empty folders": ("mkdir -p e/f", "rm -r e; mkdir -p g/h"),
    "swaps": ("", "rm -r src a; touch src; mkdir a; touch a/x; git add -A"),
    "staged and not": ("echo 1 > a; git add a; echo 2 > a; touch n; git add -N n", f"git reset -q --hard; {GC}"),
    "index flags": ("git update-index --skip-worktree a; git update-index --assume-unchanged b", "rm .git/index"),
    "split index": ("git config core.splitIndex true; echo 1 > a; git add a", "git rm -qf a"),
    "sparse": ("", "git sparse-checkout set --sparse-index other"),
    "from sparse": ("git sparse-checkout set --sparse-index other", "git sparse-checkout disable"),
    "commit": ("", "echo 1 > a; git commit -qam x; git tag -am t t; git checkout -q --detach"),
    "deleted branch": (FORK + "; git tag -am t t side", f"git branch -qD side; git tag -d t; {GC}"),
    "branch in the way": ("git branch x", "git branch -m x x/y"),
    "detached": ("git checkout -q --detach; git commit -qm x --allow-empty", f"git checkout -q main; {GC}"),
    "dropped stash": ("echo 1 > a; git stash -q; echo 2 > n; git stash -qu", f"git stash drop -q 'stash@{{1}}'; {GC}"),
    "cleared stash": ("echo 1 > a; git stash -q; echo 2 > a; git stash -q", f"git stash clear; {GC}"),
    "empty tree": ("echo 1 > a; git stash -qu", f"git stash drop -q; {GC}"),
    "new stash": ("echo 1 > a", "git stash -q"),
    "remote": ("git remote add o .; git fetch -q o; git remote set-head o main", "git remote remove o"),
    "hooks": ("echo : > .git/hooks/x; chmod 755 .git/hooks/x", "rm -r .git/hooks; git config a.b c"),
    "merge begun": (FORK, "git merge side || true"),
    "merge aborted": (FORK + "; git merge side || true", "git merge --abort"),
    "rebase begun": (FORK, "git rebase side || true"),
    "rebase aborted": (FORK + "; git rebase side || true", f"git rebase --abort; {GC}"),
    "repository deleted": (FORK + "; echo 1 > b; git stash -q; echo 2 > b; git add b", "rm -rf .git"),
    "repository replaced": (FORK, "rm -rf .git; git init -qb other"),
    "git init": ("rm -rf .git", "git init -q; git add .; git commit -qm x"),
    "no repository": ("rm -rf .git", "rm -r src; echo 1 > a"),
    "newly ignored": (
        "",
        "echo 1 > n; git rm -qr --cached src a; printf 'src\na\n' >> .gitignore; echo 2 | tee a src/c",
    ),
    "no longer ignored": ("", "rm .gitignore"),
    "tracked in node_modules": ("mkdir node_modules; echo 1 > node_modules/x; git add .", "echo 2 > node_modules/x"),
    "worktree": (
        "mv .git ../m.git; rm -r ./* .env .gitignore; git -C ../m.git worktree add -q $PWD",
        "git rm -q a; git commit -qm x",
    ),
    "sha256": ("rm -rf .git; git init -q --object-format=sha256; git add .", f"git rm -qf a; {GC}"),
    "shallow": (FORK + "; git clone -q --depth 1 file://$PWD ../s; rm -rf .git; mv ../s/.git .", "rm -rf .git"),
}


def there_and_back(scratch, start, spans=None):
    end = scratch.state()
    back = scratch.revert(spans)
    assert back["conflicts"] == []
    assert scratch.state() == start
    if start[1]:
        scratch.fsck()
    assert scratch.revert(spans)["reverted"] == []
    assert scratch.revert([back["span"]])["conflicts"] == []
    assert scratch.state() == end


@pytest.mark.parametrize("case", CASES)
def test_a_call_is_taken_back(repo, case):
    setup, command = CASES[case]
    repo.sh(setup)
    start = repo.state()
    repo.call(command)
    assert repo.state() != start
    there_and_back(repo, start)


@pytest.mark.parametrize("named", [".env", ".", "link"])
def test_a_named_file_is_held_whatever_room_is_left(repo, named):
    repo = Scratch(repo.root.parent, ignored_bytes=0)
    repo.sh("ln -s .env link")
    start = repo.state()
    repo.call("echo KEY=2 > .env", named)
    repo.call("echo 1 > a")
    there_and_back(repo, start)


@pytest.mark.parametrize("room", [0, 100])
def test_ignored_files_that_are_moved_and_then_deleted_come_back(repo, room):
    repo = Scratch(repo.root.parent, ignored_bytes=room)
    repo.call("mkdir old; mv .env old")
    repo.call("rm -rf old", "old")
    assert repo.revert()["conflicts"] == []
    assert repo.read(".env" if room else "old/.env") == "KEY=1\n"


def test_what_is_not_held_is_listed_and_never_overwritten(repo):
    repo.sh("truncate -s 5M big; mkdir .venv; touch .venv/pyvenv.cfg package.json")
    repo.call("rm -r .venv; mv big a; git init -q src; echo 1 > src/c; mkdir node_modules; touch node_modules/x")
    result = repo.revert()
    assert names(result["unheld"]) == ["file .venv", "file a", "file big", "file src/.git"]
    assert names(result["reverted"]) == ["file src/c"]
    assert (repo.root / "a").stat().st_size == 5 * 2**20


def test_git_s_state_in_a_submodule_or_a_clone_is_named(repo):
    repo.sh(SUBMODULE + "; git clone -q ../lib old")
    repo.call("touch lib/.gitignore old/x; git -C lib status; git -C old status")
    assert repo.store.changes(repo.spans) == []
    repo.call("git -C lib commit -qam more; git -C old rm -q x; git clone -q ../lib new")
    assert names(repo.revert()["unheld"]) == ["file new", "file old/.git", "git modules/lib"]
    assert repo.read("old/x") == repo.read("new/x") == "x\n"


def test_a_file_with_crlf_does_not_come_back_as_modified(repo):
    repo.sh(r"echo '* text=auto' > .gitattributes; printf 'x\r\n' > a; git add .; git commit -qm crlf")
    repo.call("echo more >> a; git reset -q --hard")
    repo.revert()
    assert ((repo.root / "a").read_bytes(), repo.sh("git status --porcelain")) == (b"x\r\n", "")


@pytest.mark.parametrize("name", ["config", "HEAD", "index"])
def test_a_call_may_break_the_repository(repo, name):
    time.sleep(0.1)  # So that the index is old enough to be remembered.
    repo.call(f"echo '[junk' > .git/{name}; rm a")
    result = repo.revert()
    assert repo.read("a") == "a\n"
    assert "index .git" in names(result["unheld"])
    assert name == "index" or repo.sh("git status --porcelain") == ""


def test_history_on_another_disk_is_copied(repo, monkeypatch):
    def link(*_):
        raise OSError(18, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", link)
    test_a_call_is_taken_back(repo, "deleted branch")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("last", ["git stash -q; git branch x", "rm -rf .git"])
def test_a_revert_that_is_cut_off_at_any_step_is_finished_by_the_next(repo, monkeypatch, last):
    repo.sh("rm .git/hooks/*; echo 1 > b; git stash -q")
    start = repo.state()
    repo.call(f"rm -r src a; mkdir a; touch src a/x; git checkout -qb new; git add -A; git commit -qm x; rm b; {last}")
    end = repo.state()
    before = repo.store.prepare(repo.project, repo.spans)
    steps = [0]

    def dying(function):
        def step(*arguments, **options):
            steps[0] -= 1
            if steps[0] == 0:
                raise Killed
            return function(*arguments, **options)

        return step

    for allowed in range(1, 200):
        steps[0] = allowed
        with monkeypatch.context() as patch:
            for owner, name in ((restore.os, "rename"), (restore.os, "replace"), (git, "run")):
                patch.setattr(owner, name, dying(getattr(owner, name)))
            try:
                result = repo.revert(before=before)
                break
            except Killed:
                continue
    assert allowed > 5
    assert (result["conflicts"], repo.state()) == ([], start)
    assert not list(repo.root.rglob(".cutonce*"))
    repo.revert([result["span"]])
    assert repo.state() == end


COMMANDS = [
    *["mkdir -p $(dirname {p}); echo {n} >> {p}"] * 4,
    *r"rm -rf {p};mkdir -p {p};mv {p} {q};ln -sfn {q} {p};chmod {m} {p};printf '{n}\r\n\0' > {p}".split(";"),
    *(f"git {each}" for each in ["add -A", "add {p}", "add -N {p}", "rm -r --cached {p}", "commit -am {n}"] * 2),
    *(
        f"git {each}"
        for each in "stash -u;stash;stash drop;stash pop;reset --hard;reset --hard HEAD~;clean -fd".split(";")
    ),
    *(f"git {each} {{b}}" for each in "checkout -b;checkout;branch -D;merge;rebase;cherry-pick;tag -f".split(";")),
    *["git commit --amend -m {n}", "git checkout --detach", "git config x.y {n}", GC, "echo /b >> .gitignore"],
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHECKPOINT_SEEDS", "8"))))
def test_any_sequence_of_commands_is_taken_back(repo, seed):
    rng = random.Random(seed)
    paths = ["a", "b", "src", "src/c", "a/x", "d/e/f", r"$'n\n\xff'"]

    def command():
        p, q = rng.sample(paths, 2)
        fields = {"n": rng.randrange(999), "m": rng.choice([700, 755, 750]), "b": rng.choice(["main", "x", "x/y", "z"])}
        return rng.choice(COMMANDS).format(p=p, q=q, **fields)

    repo.sh("echo '* text=auto' > .gitattributes; " + FORK.replace("side", "x"))
    repo.sh("set +e\n" + "\n".join(command() for _ in range(10)), check=False)
    start = repo.state()
    for _ in range(10):
        repo.call(f"set +e\n{command()}\n{command()}", check=False)
    there_and_back(repo, start)


SCRIPTS = [
    *"echo {n} >> {p};seq {n} > {p};rm -rf {p};mv {p} {q};mkdir -p {q} && mv {p} {q};cp -r {p} {q}".split(";") * 2,
    *(f"git submodule {each}" for each in ("update --force", "deinit -f lib", "foreach git clean -fdx")),
    *(f"git {each}" for each in ("reset --hard --recurse-submodules", "clean -fdx", "stash -a", "add -A")),
    *["git -C lib commit -am {n}", "echo {p} >> .gitignore", ": > .gitignore", "tar czf {n}.tgz {p} --remove-files"],
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHECKPOINT_SEEDS", "8"))))
def test_with_ignored_files_submodules_and_caps_each_byte_is_back_or_named(repo, seed):
    rng = random.Random(seed)
    caps = {"file_bytes": 3000, "total_bytes": rng.choice([900, 9000]), "ignored_bytes": rng.choice([900, 9000])}
    repo = Scratch(repo.root.parent, **caps)
    repo.sh(f"{SUBMODULE}; {DATA}; seq 200 | tee data/m lib/m.log m; seq 150 > data/n; seq 2000 > data/big")
    paths = "a m .env data data/m data/big data/target old lib lib/x lib/y.log lib/m.log".split()
    start = repo.state()[0]
    for _ in range(6):
        p, q = rng.sample(paths, 2)
        repo.call(rng.choice(SCRIPTS).format(p=p, q=q, n=rng.randrange(999)), *[p][rng.randrange(2) :], check=False)
    last = repo.state()[0]
    done = repo.revert(skip_changed=True)
    end = repo.state()[0]
    named = [each["name"] for kind in ("unheld", "left", "conflicts") for each in done[kind] if each["kind"] == "file"]
    changed = [path for path in start | end if start.get(path) != end.get(path)]
    assert [path for path in changed if not overlap([path], named)] == []
    # The rewind itself deletes no last copy.
    before, surviving, after = ({value for _, value in each.values()} for each in (start, last, end))
    assert before & surviving <= after
