"""A script's plan is a prediction, and applying it holds the script to it. These run against the real servers."""

import contextlib
import random
import sqlite3

import pytest

from cutonce.calls.changes import UNKNOWN
from tests.packs.test_filesystem import put, tree

SCRIPTS = "builtins: [script, apply, undo]"
READ = "def read(path):\n    return read_text_file(path=path)['content']\n"


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
async def fs(packed, root):
    return await packed("filesystem", "mcp-server-filesystem", root, builtins=SCRIPTS)


async def run(proxy, code):
    answer = await proxy.call("script", code=code)
    if answer.get("status") == "needs_approval":
        await proxy.guarded.approve(answer["planId"])
    return answer, await proxy.call("apply", planId=answer["planId"]) if "planId" in answer else answer


async def test_a_delete_that_an_earlier_update_has_widened_is_not_sent(packed, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as db:
        db.execute("CREATE TABLE orders (state TEXT)")
        db.executemany("INSERT INTO orders VALUES (?)", [("void",)] * 3 + [("old",)] * 300)
        sql = await packed("sqlite", "mcp-server-sqlite", "--db-path", tmp_path / "shop.db", builtins=SCRIPTS)
        queries = ["UPDATE orders SET state = 'void' WHERE state = 'old'", "DELETE FROM orders WHERE state = 'void'"]
        shown, answer = await run(sql, f"for query in {queries}: write_query(query=query)")
        assert (shown["impact"], answer["status"]) == ([{"rows": 300}, {"rows": 3}], "needs_attention")
        assert 'is {"rows":303}, and was shown as {"rows":3}' in answer["reason"]
        assert db.execute("SELECT count(*) FROM orders").fetchone() == (303,)


async def test_two_files_are_appended_to_a_third_and_all_is_undone(fs, root):
    before = put(root, {"a": b"1\n", "b": b"2\n", "all": b"0\n"})
    code = f"""{READ}for each in 'ab':
    write_file(path='all', content=read({str(root / "all")!r}) + read(each))
    write_file(path=each, content='')"""
    shown, answer = await run(fs, code)
    assert (answer["status"], tree(root)) == ("applied", {"a": b"", "b": b"", "all": b"0\n1\n2\n"})
    assert shown["changes"] == answer["changes"]
    assert (shown["changes"][2]["before"], shown["impact"][2][-9:]) == ({"text": "0\n1\n"}, " 0\n 1\n+2\n")
    await fs.undo(answer["planId"])
    assert tree(root) == before


async def test_adding_one_twice_adds_two(fs, root):
    put(root, {"n": b"0"})
    code = READ + "for _ in 'ab': write_file(path='n', content=str(int(read('./n')) + 1))\nread('n')"
    shown, answer = await run(fs, code)
    assert (shown["result"], answer["result"], len(answer["returned"]), tree(root)) == ("2", "2", 2, {"n": b"2"})


async def test_a_read_of_what_only_the_write_can_tell_names_both_lines(fs, root):
    before = put(root, {"a": b"one"})
    edit = "edit_file(path='a', edits=[{'oldText': 'one', 'newText': 'two'}])"
    _, answer = await run(fs, f"{edit}\nread_text_file(path='a')")
    assert (answer["status"], answer["reason"][:7], tree(root)) == ("invalid", "Line 2:", before)
    assert "line 1" in answer["reason"]


async def test_two_edits_of_one_file_chain(fs, root):
    put(root, {"a": b"one\nsix\n"})
    code = "for old in ['one', 'six']: edit_file(path='a', edits=[{'oldText': old, 'newText': old.upper()}])"
    shown, answer = await run(fs, code)
    assert (shown["changes"][1]["before"], answer["status"]) == ({"text": UNKNOWN}, "applied")
    assert tree(root) == {"a": b"ONE\nSIX\n"}


async def test_a_read_with_no_known_overlap_is_made_again_in_its_place(fs, root):
    before = put(root, {"a": b"1", "b": b"2"})
    copy = "write_file(path='b', content=read_multiple_files(paths=['a'])['content'])"
    _, answer = await run(fs, f"write_file(path='a', content='3')\n{copy}")
    assert (answer["status"], answer["reason"][:7], tree(root)) == ("rolled_back", "Line 2:", before)


async def test_an_applied_script_leaves_what_its_calls_would_have_one_by_one(fs, root):
    """The same text runs as plain Python on a dict, which stands for the calls made one by one."""
    rng, statuses = random.Random(7), []
    lines = [
        "write_file(path='{0}', content=read('{0}') + read('{1}'))",
        "write_file(path='{0}', content='')",
        "write_file(path='{0}', content='{1}')",
        "if len(read('{0}')) > 1: write_file(path='{1}', content='long')",
        "if 'a' in read_multiple_files(paths=['{0}'])['content'][2:]: write_file(path='{1}', content='z')",
        "write_file(path='{0}', content='x{1}')\nedit_file(path='{0}', edits=[dict(oldText='x', newText='y')])",
    ]
    for _ in range(16):
        files = {name: f"{name}x"[: rng.randint(1, 2)] for name in "abc"}
        before = put(root, {name: text.encode() for name, text in files.items()})
        code = READ + "\n".join(line.format(*rng.choices("abc", k=2)) for line in rng.choices(lines, k=3))
        _, answer = await run(fs, code)
        statuses.append(answer.get("status"))
        exec(code, one_by_one(files))
        after = {name: text.encode() for name, text in files.items()}
        assert tree(root) == (after if statuses[-1] == "applied" else before), (code, answer)
    assert statuses.count("applied") >= 6, statuses
    assert "rolled_back" in statuses


def one_by_one(files):
    return {
        "read_text_file": lambda path: {"content": files[path]},
        "read_multiple_files": lambda paths: {"content": f"{paths[0]}:\n{files[paths[0]]}\n"},
        "write_file": lambda path, content: files.update({path: content}),
        "edit_file": lambda path, edits: files.update({path: files[path].replace("x", "y", 1)}),
    }
