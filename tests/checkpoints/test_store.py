import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from cutonce.checkpoints import survey
from cutonce.checkpoints.store import Store
from cutonce.errors import NotPossible
from tests.support.scratch_project import Scratch, files, names

NOISE = "head -c 1000000 /dev/urandom"


def test_equal_states_have_equal_ids(repo):
    first = repo.take()
    repo.sh("touch a; git status; git gc -q")
    assert repo.take() == Store(repo.folder).take(repo.project) == first


def test_an_edit_that_leaves_the_same_stamp_is_seen(plain, monkeypatch):
    tick = time.time_ns() + 10**11
    monkeypatch.setattr(survey, "stamp_of", lambda found: (tick, found.st_size, found.st_mode, tick, found.st_ino))
    first = plain.take()
    plain.sh("echo x > a")
    assert plain.take() != first


def test_an_edit_that_sets_the_time_back_is_seen(plain):
    time.sleep(0.1)
    first = plain.take()
    plain.sh("cp -p a ../a; echo x > a; touch -r ../a a")
    assert plain.take() != first


def test_nothing_of_the_projects_is_run_or_touched(repo, monkeypatch):
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    repo.sh("""printf '#!/bin/sh\ntouch %s/ran; cat\n' "$HOME" > ../spy; chmod +x ../spy
        echo '* filter=x' > .gitattributes
        git rm -q b; git branch x; touch a; git update-index a; touch -r a .git/index""")
    before = repo.take()
    repo.sh("git branch -qD x; git reset -q HEAD b; touch -r a .git/index")
    spy = """for key in core.fsmonitor filter.x.clean filter.x.smudge; do git config $key ~/spy; done
        for hook in reference-transaction post-index-change; do cp ~/spy .git/hooks/$hook; done"""
    span = [before, repo.take(before=before)]
    repo.sh(spy)

    def git_folder():
        return files(repo.root / ".git"), {each: each.stat().st_mtime_ns for each in (repo.root / ".git").rglob("*")}

    was = git_folder()
    Store(repo.folder).take(repo.project)
    assert git_folder() == was
    assert len(repo.revert([span])["reverted"]) == 2
    assert not (repo.root.parent / "ran").exists()


@pytest.mark.parametrize("cap", [{"files": 3}, {"total_bytes": 10**5}, {"file_bytes": 10**5}, {"ignored_bytes": 10**5}])
def test_a_cap_leaves_out_the_largest_files_and_names_those_that_change(tmp_path, cap):
    scratch = Scratch(tmp_path, **cap)
    scratch.sh(f"for n in 1 2 3; do {NOISE} > $n; done; echo a > a; echo b > b")
    scratch.sh(f"echo '{'*' if 'ignored_bytes' in cap else ''}' > .gitignore")
    scratch.call("echo x > a; rm 1; echo x | dd of=2 conv=notrunc")
    assert scratch.disk() < 100_000
    done = scratch.revert()
    assert (scratch.read("a"), names(done["unheld"])) == ("a\n", ["file 1", "file 2"])


@pytest.mark.parametrize("command", ["rm a", "echo 12345 > c"])
def test_a_file_that_only_gains_or_loses_its_room_has_not_changed(tmp_path, command):
    scratch = Scratch(tmp_path, total_bytes=20)
    scratch.sh("echo 123456 > a; seq 6 > b; seq 7 > d")
    scratch.call(command)
    assert names(scratch.store.changes(scratch.spans)) == [f"file {command[-1]}"]


def test_a_folder_with_too_many_files_is_named_as_unseen(tmp_path):
    scratch = Scratch(tmp_path, ignored_files=5)
    scratch.sh("mkdir -p data/{few,many}; touch data/few/a data/many/{1..9}; echo data > .gitignore")
    before, _ = scratch.call("rm data/few/a data/many/1")
    assert scratch.store.unseen(before) == ["data/many"]
    done = scratch.revert()
    assert (names(done["reverted"]), names(done["unheld"])) == (["file data/few/a"], ["file data/many"])


def test_a_full_disk_is_a_clear_error(plain):
    with pytest.raises(NotPossible, match="disk is full"):
        Scratch(plain.root.parent, free_bytes=2**60).take()
    plain.call("rm a")
    plain.revert()
    assert plain.read("a") == "a\n"


def test_disk_grows_with_the_change_and_pruning_frees_it(repo):
    repo.sh(f"{NOISE} > big; git add big")
    old = repo.take()
    size = repo.disk()
    repo.call("echo x >> big")
    assert repo.disk() - size < 300_000
    repo.sh("git rm -qf big; git gc -q --prune=now")
    repo.take()
    cutoff = time.time()
    span = repo.call("rm a")
    assert repo.disk() > 2_000_000
    assert Store(repo.folder).prune(timedelta(seconds=time.time() - cutoff)) == 2
    assert repo.disk() < 100_000
    repo.revert([span])
    assert repo.read("a") == "a\n"
    with pytest.raises(NotPossible, match="is gone"):
        repo.revert([[old, old]])


def test_what_another_process_pruned_is_stored_again(repo):
    time.sleep(0.1)
    repo.take()
    Store(repo.folder).prune(timedelta(0))
    assert repo.disk() == 0
    start = repo.state()
    repo.call("rm -rf src .git")
    repo.revert()
    assert repo.state() == start


def test_threads_and_processes_share_a_store(repo):
    code = """import sys; from cutonce.checkpoints.store import Store; from cutonce.checkpoints.project import Project
print(Store(sys.argv[1]).take(Project.at(sys.argv[2])), end="")"""

    def take(number):
        if number % 4:
            return repo.take()
        return subprocess.check_output([sys.executable, "-c", code, repo.folder, repo.root], text=True)

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(take, range(12)))) == 1


def test_a_store_inside_the_project_does_not_hold_itself(plain):
    store = Store(plain.root / "store")
    assert store.take(plain.project) == store.take(plain.project)


def test_a_pipe_is_not_opened(plain):
    os.mkfifo(plain.root / "pipe")
    plain.call("rm pipe")
    assert "pipe" in plain.store.changes(plain.spans)[0]["problem"]


@pytest.mark.parametrize("checkpoint", ["", "../x", f"{'0' * 16}-{'0' * 32}"])
def test_a_wrong_id_is_refused(plain, checkpoint):
    with pytest.raises(NotPossible, match="heckpoint"):
        plain.revert([[checkpoint, checkpoint]])


def test_the_diff(repo):
    repo.call(r"printf 'x\033\r\n' > a; chmod 755 b; printf '\0' > $'\xff\n'; git rm -q src/c; git checkout -qb x")
    commit = repo.sh("git rev-parse HEAD")[:10]
    assert repo.store.diff(repo.spans).splitlines() == [
        *["--- a/a", "+++ b/a", "@@ -1 +1 @@", "-a", r"+x\x1b\r"],
        "# The mode of b went from 644 to 755.",
        *["--- a/src/c", "+++ /dev/null", "@@ -1 +0,0 @@", "-c"],
        *["--- /dev/null", r"+++ b/\xff\n", "# Binary or long: 0 bytes became 1."],
        "# The index changed for src/c.",
        "# HEAD moved from refs/heads/main to refs/heads/x.",
        f"# refs/heads/x was created at {commit}.",
    ]
    assert json.dumps(repo.store.changes(repo.spans), ensure_ascii=False).encode()


def test_a_long_diff_is_cut(repo):
    repo.call("seq 50000 > a; git branch x")
    diff = repo.store.diff(repo.spans, limit=1000)
    assert len(diff) <= 1000
    assert "Cut short" in diff
    assert "refs/heads/x" in diff
