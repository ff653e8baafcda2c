"""What a person does between and after the calls is never taken for the agent's, and never lost."""

import pytest

from cutonce.errors import NotPossible
from tests.support.scratch_project import names


def test_a_persons_other_work_stays(repo):
    repo.call("echo agent > a; git add a; mkdir new; touch new/x")
    repo.sh("echo person > b; git add b; git branch mine; touch new/mine a; git status; git pack-refs --all")
    repo.call("rm src/c")
    assert "person" not in repo.store.diff(repo.spans)
    result = repo.revert()
    assert names(result["reverted"]) == ["file a", "file new/x", "file src/c", "index a"]
    assert repo.sh("git status --porcelain -uall; git branch --list mine") == "M  b\n?? new/mine\n  mine\n"


@pytest.mark.parametrize("later", ["true", "echo again >> a"])
def test_a_conflict_stops_everything_unless_skipped(repo, later):
    repo.call("echo agent | tee a b")
    repo.sh("echo person >> a")
    repo.call(later)
    state = repo.state()
    assert repo.conflicts() == ["file a"]
    assert "+person" not in repo.store.diff(repo.spans)
    assert (repo.revert()["span"], repo.state()) == (None, state)
    repo.revert(skip_changed=True)
    assert ("person" in repo.read("a"), repo.read("b")) == (True, "b\n")


def test_an_edit_during_a_revert_is_not_the_reverts(repo):
    repo.call("echo agent > a")
    before = repo.store.prepare(repo.project, repo.spans)
    repo.sh("echo person > b")
    assert names(repo.store.changes([repo.revert(before=before)["span"]])) == ["file a"]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_calls_that_overlap_are_not_each_others_conflict(repo, order):
    start = repo.state()
    befores = [repo.take(".env")]
    repo.sh("echo 1 >> a; touch temporary; echo 1 > .env")
    befores.append(repo.take())
    afters = {}
    for each in order:
        repo.sh("echo 2 >> a; rm -f temporary")
        afters[each] = repo.take(*[".env"][each:], before=befores[each])
    assert repo.revert([[befores[each], afters[each]] for each in (0, 1)])["conflicts"] == []
    assert repo.state() == start


def test_nothing_is_written_through_a_symlink(repo):
    repo.call("rm src/c")
    repo.sh("mkdir ../outside; rmdir src; ln -s ../outside src")
    assert names(repo.revert(skip_changed=True)["conflicts"]) == ["file src/c"]
    assert repo.sh("ls ../outside") == ""


@pytest.mark.parametrize(
    ("setup", "agent", "person"),
    [
        ("", "git checkout -qb x; git rm -q a; git commit -qm x", "git commit -qm mine --allow-empty"),
        ("", "git branch x", "git checkout -q x"),
        ("", "git checkout -qb x", "git branch -qD main"),
        ("", "git branch x", "git worktree add -q ../other x"),
        ("git branch x", "git branch -qD x", "git branch x/y"),
        ("", "git rm -q a", "mkdir a; touch a/x; git add a"),
        ("echo 1 > a", "git stash -q", "echo 2 > b; git stash -q"),
        ("rm -rf .git", "git init -q", "git add .; git commit -qm mine"),
    ],
)
def test_skipping_leaves_git_as_the_person_has_it(repo, setup, agent, person):
    repo.sh(setup)
    repo.call(agent)
    repo.sh(person)
    git = repo.state()[1]
    assert repo.revert(skip_changed=True)["conflicts"]
    assert repo.state()[1] == git
    repo.fsck()


def test_a_commit_in_another_worktree_is_not_the_calls(repo):
    repo.sh("git worktree add -q ../other")
    repo.call("git -C ../other commit -qm theirs --allow-empty")
    assert repo.store.changes(repo.spans) == []


def test_a_locked_index_is_left_alone(repo):
    repo.call("git rm -q a")
    repo.sh("touch .git/index.lock")
    with pytest.raises(NotPossible, match="Git is at work"):
        repo.revert()
    assert not (repo.root / "a").exists()


@pytest.mark.parametrize(
    ("command", "finder"),
    [
        ("head -c 6 big > settings && rm big", "cat settings"),
        ("mkdir kept && tar czf kept/all.tgz big && rm big", "tar xOf kept/all.tgz"),
        ("mv big moved && head -c 6 moved > a && gzip moved", "zcat moved.gz"),
        ("git stash -qa", "git show stash^3:big"),
    ],
)
def test_the_last_copy_of_what_is_not_held_stays(repo, command, finder):
    repo.sh("echo KEY=1 > big; truncate -s 5M big; echo big >> .git/info/exclude")
    repo.call("echo new > new; git add new; git commit -qm new")
    repo.call(f"{command}; rm b")
    done = repo.revert()
    repo.sh(f"{finder} | grep -qa KEY=1 && test -e b && ! test -e new")
    assert any("all that is left of" in each["problem"] for each in done["unheld"])


@pytest.mark.parametrize("backup", ["dist_old", "old/dist"])
def test_the_backup_of_a_build_s_folder_stays(repo, backup):
    repo.sh("mkdir dist old; touch package.json; echo notes > dist/notes; echo /dist >> .git/info/exclude")
    repo.call(f"mv dist {backup}; mkdir new; touch new/a")
    repo.revert()
    repo.sh(f"grep -q notes {backup}/notes && ! test -e new")


def test_an_earlier_backup_of_what_is_not_held_stays(repo):
    repo.sh("truncate -s 5M big")
    repo.call("tar czf backup.tgz big; touch other")
    repo.call("rm big")
    done = repo.revert()
    assert (names(done["reverted"]), names(done["unheld"])) == (["file other"], ["file backup.tgz", "file big"])


def test_a_call_that_deletes_the_session_s_own_ignored_file_goes_back_whole(repo):
    repo.sh("echo '*.log' >> .git/info/exclude")
    before = repo.state()
    repo.call("echo 1 > run.log")
    repo.call("mv run.log report")
    repo.revert()
    assert repo.state() == before


def test_a_conflict_in_an_ignored_file_blocks_nothing_else(repo):
    repo.sh("echo '*.log' >> .gitignore; echo 1 | tee x.log y.log")
    repo.call("rm x.log; echo 2 >> y.log; touch made")
    repo.sh("echo server >> y.log")
    assert repo.conflicts() == []
    done = repo.revert()
    assert (names(done["reverted"]), names(done["conflicts"])) == (["file made", "file x.log"], ["file y.log"])
    assert repo.read("y.log") == "1\n2\nserver\n"
    repo.revert(force=True)
    assert repo.read("y.log") == "1\n"


@pytest.mark.parametrize("agent", ["echo 2 > dev.db", "echo 2 | tee dev.db dev.db-wal"])
def test_a_database_is_not_put_beside_a_later_journal(repo, agent):
    repo.sh("echo 'dev.db*' >> .gitignore; echo 1 > dev.db")
    repo.call(agent)
    repo.sh("echo 3 > dev.db-wal")
    assert "file dev.db" in names(repo.revert()["conflicts"])
    assert repo.read("dev.db") == "2\n"


def test_work_in_a_worktree_inside_the_project_is_not_the_calls(repo):
    repo.sh("git worktree add -q inner")
    repo.call("echo theirs > inner/a")
    assert repo.store.changes(repo.spans) == []


def test_the_branch_of_a_worktree_that_a_call_made_is_no_conflict(repo):
    repo.call("git worktree add -q ../other -b side; rm a")
    repo.sh("git -C ../other commit -qm more --allow-empty")
    assert [each["name"] for each in repo.revert()["unheld"]] == ["refs/heads/side"]
    repo.sh("test -e a && git -C ../other log --format=%s | grep -q more")
