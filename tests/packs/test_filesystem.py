"""The filesystem pack in front of the real server."""

import asyncio
import json
import os

import pytest

from tests.support.processes import cutonce

LATIN_1 = "café = 1\n".encode("latin-1")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def start(packed, root):
    return lambda **options: packed("filesystem", "mcp-server-filesystem", root, **options)


def put(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return files


def tree(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def edit(old, new):
    return [{"oldText": old, "newText": new}]


async def test_a_write_shows_its_diff_and_is_undone_to_the_byte(start, root):
    fs = await start()
    before = put(root, {"a.txt": b"one\ntwo\n"})
    assert await fs.text("read_text_file", path="a.txt") == "one\ntwo\n"
    # The server itself ignores `dryRun` on this tool, and writes.
    plan = await fs.call("write_file", path="a.txt", content="one\n2\n", dryRun=True)
    assert (plan["status"], plan["impact"]) == ("planned", "--- before\n+++ after\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n")
    assert tree(root) == before

    put(root, {"a.txt": b"one\nthree\n"})
    again = await fs.call("write_file", path="a.txt", content="one\n2\n", dryRun=False)
    assert (again["status"], f"`file{root}/a.txt` differs in `text`." in again["reason"]) == ("stale", True)

    (root / "a.txt").chmod(0o750)
    for content in ["\ufeffé😀\r\nb\r\n".encode(), b"", b"a\0b", b'{"json": 1.10}', b"${{ 1 + 1 }}", b"ENOENT: no"]:
        before = put(root, {"a.txt": content})
        run = await fs.write("write_file", path="a.txt", content="new")
        assert tree(root) == {"a.txt": b"new"}
        await fs.undo(run)
        assert tree(root) == before
    assert (root / "a.txt").stat().st_mode & 0o777 == 0o750


async def test_a_write_gives_its_changes_and_its_record_has_what_was_read_back(start, root):
    fs = await start()
    put(root, {"a.txt": b"one\r\ntwo\r\n"})
    old = {"resource": f"file{root}/a.txt", "action": "update", "before": {"text": "one\r\ntwo\r\n"}}
    plan = await fs.call("edit_file", path="a.txt", edits=edit("two", "2"), dryRun=True)
    assert plan["changes"] == [old | {"after": {"text": "(known after apply)"}}]
    assert plan["changeCounts"] == {"file": {"update": 1}}

    run = await fs.write("edit_file", path="a.txt", edits=edit("two", "2"))
    shown = json.loads((await cutonce("show", run, "--json")).stdout)
    assert shown["changes"] == [old | {"after": {"text": (root / "a.txt").read_bytes().decode()}}]
    assert "Changes" in (await cutonce("show", run)).stdout

    for tool, args, counts in [
        ("write_file", {"path": "new.txt", "content": ""}, {"file": {"create": 1}}),
        ("write_file", {"path": "a.txt", "content": "one\n2\n"}, None),
        ("create_directory", {"path": "sub"}, {"file": {"create": 1}}),
        ("move_file", {"source": "a.txt", "destination": "b.txt"}, {"file": {"update": 1}}),
    ]:
        assert (await fs.call(tool, **args, dryRun=True)).get("changeCounts") == counts


async def test_undo_moves_a_new_file_aside_and_never_loses_later_work(start, root):
    fs = await start()
    run = await fs.write("write_file", path="new.txt", content="draft")
    await fs.undo(run)
    assert tree(root) == {f"new.txt.undone-{run}": b"draft"}

    for tool, args in [
        ("write_file", {"path": "fresh.txt", "content": "x"}),
        ("write_file", {"path": "a.txt", "content": "x"}),
        ("edit_file", {"path": "a.txt", "edits": edit("old", "x")}),
    ]:
        put(root, {"a.txt": b"old"})
        run = await fs.write(tool, **args)
        put(root, {args["path"]: b"a person's work"})
        later = tree(root)
        assert "has changed since" in await fs.refusal("undo", planId=run)
        assert tree(root) == later
        (root / args["path"]).unlink()
        assert "has changed since" in await fs.refusal("undo", planId=run)


async def test_a_batch_that_changes_one_file_through_several_tools_is_undone(start, root):
    fs = await start()
    before = put(root, {"a": b"old"})
    a = str(root / "a")
    change = {"tool": "edit_file", "args": {"path": a, "edits": edit("old", "new")}}
    move = {"tool": "move_file", "args": {"source": a, "destination": "b"}}
    refill = {"tool": "write_file", "args": {"path": a, "content": "other"}}
    run = await fs.write("batch", calls=[change, move])
    assert tree(root) == {"b": b"new"}
    await fs.undo(run)
    assert tree(root) == before

    run = await fs.write("batch", calls=[move, refill])
    assert tree(root) == {"a": b"other", "b": b"old"}
    await fs.undo(run)
    assert tree(root) == before | {f"a.undone-{run}": b"other"}


async def test_a_file_that_cannot_be_kept_exactly_needs_approval(start, root):
    fs = await start(vars={"maxSnapshotBytes": 100})
    before = put(root, {"latin": LATIN_1, "utf16": "1".encode("utf-16"), "large": b"1" * 101})
    for path, why in [("latin", "not UTF-8"), ("utf16", "not UTF-8"), ("large", "too large")]:
        for tool, args in [("write_file", {"content": "x"}), ("edit_file", {"edits": edit("1", "2")})]:
            held = await fs.call(tool, path=path, **args, dryRun=False)
            assert (held["status"], why in held["impact"]) == ("needs_approval", True)
    assert tree(root) == before

    run = await fs.write("write_file", path="latin", content="x")
    assert "are gone: it is not UTF-8" in await fs.refusal("undo", planId=run)
    assert (root / "latin").read_bytes() == b"x"

    os.mkfifo(root / "pipe")  # Reading it would never end.
    assert "not a regular file" in await fs.refusal("write_file", path="pipe", content="x")
    assert "Access denied" in await fs.refusal("write_file", path="../outside", content="x")


async def test_an_edit_shows_all_that_it_does_and_is_undone(start, root):
    fs = await start()
    before = put(root, {"a.txt": b"x = 1\r\ny = 1\r\n"})
    plan = await fs.call("edit_file", path="a.txt", edits=edit("1", "2"))
    assert "-x = 1\n+x = 2\n y = 1\n" in plan["impact"]
    assert "turns every CRLF in the file into LF" in plan["impact"]
    assert tree(root) == before

    run = await fs.write("edit_file", path="a.txt", edits=edit("1", "2"))
    assert tree(root) == {"a.txt": b"x = 2\ny = 1\n"}
    await fs.undo(run)
    assert tree(root) == before
    assert "Could not find" in await fs.refusal("edit_file", path="a.txt", edits=edit("absent", ""))


async def test_parallel_edits_all_survive(start, root):
    fs = await start(policy="gates: {reversible: allow}")
    put(root, {"a.txt": b"a0 a1 a2 a3 a4 a5 a6 a7 a8 a9"})
    await asyncio.gather(*(fs.result("edit_file", path="a.txt", edits=edit(f"a{i}", f"b{i}")) for i in range(10)))
    assert tree(root) == {"a.txt": b"b0 b1 b2 b3 b4 b5 b6 b7 b8 b9"}


async def test_protected_paths(start, root):
    fs = await start(vars={"protected": [f"{root}/top/keep"]})
    before = put(root, {"top/keep/x": b"1", "top/keeper": b"2", "pub/y": b"3"})
    for tool, args in [
        ("write_file", {"path": f"{root}/pub/../top/keep/x", "content": ""}),
        ("write_file", {"path": "top/keep/x", "content": ""}),
        ("edit_file", {"path": f"{root}//top/./keep/x", "edits": edit("1", "")}),
        ("create_directory", {"path": f"{root}/top/keep/new"}),
        ("move_file", {"source": f"{root}/pub/y", "destination": f"{root}/top/keep/y"}),
        ("move_files", {"moves": [{"source": f"{root}/top", "destination": f"{root}/moved"}]}),
        ("replace_text", {"path": str(root), "pattern": "**", "oldText": "1", "newText": ""}),
    ]:
        assert (await fs.call(tool, **args))["status"] == "denied", (tool, args)
    assert tree(root) == before
    await fs.write("write_file", path=f"{root}/top/keeper", content="")


async def test_no_symlink_gets_around_a_protected_path(start, root):
    before = put(root, {"top/keep/x": b"1", "real/folder/x": b"1", "real/file": b"1", "pub/y": b"3"})
    for link, target in {"pub/link": "top/keep", "pub/up": "top", "door": "real"}.items():
        (root / link).symlink_to(root / target)
    kept = ["top/keep", "door/folder", "door/file", "door/absent", "../outside"]
    fs = await start(vars={"protected": [f"{root}/{each}" for each in kept]})
    written = ["pub/link/x", "pub/link/new", "real/folder/x", "real/file", "real/absent"]
    for tool, args in [
        *(("write_file", {"path": f"{root}/{path}", "content": ""}) for path in written),
        ("edit_file", {"path": f"{root}/pub/link/x", "edits": edit("1", "")}),
        ("create_directory", {"path": f"{root}/pub/link/new"}),
        ("move_file", {"source": f"{root}/pub/y", "destination": f"{root}/pub/link/y"}),
        ("move_file", {"source": f"{root}/pub/link/x", "destination": f"{root}/x"}),
        ("move_file", {"source": f"{root}/pub/up", "destination": f"{root}/moved"}),
    ]:
        assert (await fs.call(tool, **args))["status"] == "denied", (tool, args)
    assert tree(root) == before
    await fs.undo(await fs.write("write_file", path=f"{root}/door/other", content=""))


async def test_an_undo_names_the_new_folders_that_stay(start, root):
    fs = await start()
    (root / "old").mkdir()
    run = await fs.write("create_directory", path="old/a/b/c")
    (left,) = (await fs.call("undo", planId=run))["impact"]["leaves"]
    assert left.endswith(f"The new folders above it: {root}/old/a, {root}/old/a/b.")


async def test_a_move_is_undone_even_through_a_symlink(start, root):
    fs = await start()
    put(root, {"it's a file": b"1", "folder/b": b"2"})
    (root / "link").symlink_to(root / "it's a file")
    (root / "door").symlink_to(root / "folder")
    before = tree(root)
    for source, real in [("it's a file",) * 2, ("folder",) * 2, ("link", "it's a file"), ("door", "folder")]:
        plan = await fs.call("move_file", source=source, destination="moved")
        assert plan["impact"] == f"Moves {root / real} to moved."
        run = await fs.write("move_file", source=source, destination="moved")
        assert not (root / real).exists()
        await fs.undo(run)
        assert tree(root) == before

    assert "already exists" in await fs.refusal("move_file", source="link", destination="folder/b")
    run = await fs.write("move_file", source="folder/b", destination="b")
    put(root, {"folder/b": b"newer"})
    assert "Something else is at" in await fs.refusal("undo", planId=run)
    for name in ("b", "folder/b"):
        (root / name).unlink()
    assert "b is gone" in await fs.refusal("undo", planId=run)


async def test_undoing_a_folder_moves_it_aside_only_if_it_is_new_and_unused(start, root):
    fs = await start()
    (root / "old").mkdir()
    runs = {name: await fs.write("create_directory", path=name) for name in ("old", "used", "new")}
    (root / "used/mine").write_text("kept")
    await fs.undo(await fs.write("write_file", path="new/a", content="1"))
    (root / f"new/b.undone-{'0f' * 8}").touch()  # As a run leaves it while `apply` is listed.
    for run in runs.values():
        await fs.result("undo", planId=run)
        await fs.result("undo", planId=run, dryRun=False)
    assert sorted(each.name for each in root.iterdir()) == [f"new.undone-{runs['new']}", "old", "used"]
    assert (root / "used/mine").read_text() == "kept"


async def test_several_files_move_all_or_nothing(start, root):
    fs = await start()
    before = put(root, {"a": b"1", "b": LATIN_1, "dir/c": b"3"})
    moves = [{"source": "a", "destination": "new/deep/a"}, {"source": "b", "destination": "b2"}]
    plan = await fs.call("move_files", moves=moves)
    assert plan["plan"] == [{"create": "new/deep"}, {"from": "a", "to": "new/deep/a"}, {"from": "b", "to": "b2"}]
    assert tree(root) == before

    # Only the server can tell that a folder does not fit inside itself.
    answer = await fs.apply("move_files", moves=[*moves, {"source": "dir", "destination": "dir/dir"}])
    assert (answer["status"], tree(root), (root / "new/deep").exists()) == ("rolled_back", before, False)
    assert answer["leaves"][0].startswith("The folder new/deep, renamed")
    assert "ENOENT" in await fs.refusal("move_files", moves=[*moves, {"source": "absent", "destination": "z"}])
    assert "same destination" in await fs.refusal("move_files", moves=[*moves, {"source": "dir", "destination": "b2"}])
    nested = [{"source": "dir", "destination": "top"}, {"source": "a", "destination": "top/a"}]
    assert "in two calls" in await fs.refusal("move_files", moves=nested)

    run = await fs.write("move_files", moves=moves)
    assert tree(root) == {"new/deep/a": b"1", "b2": LATIN_1, "dir/c": b"3"}
    await fs.undo(run)
    assert tree(root) == before


async def test_text_is_replaced_across_files_all_or_nothing(start, root):
    fs = await start(vars={"maxFiles": 8, "maxSearchBytes": 10_000})
    untouched = {"other.md": b"dog", "image.md": LATIN_1, ".git/x.md": b"cat", "skip.txt": b"cat"}
    before = put(root, {"a.md": b"cat cat\r\n", "sub.md/b.md": "é cat".encode()} | untouched)
    args = {"path": str(root), "pattern": "**/*.md", "oldText": "cat", "newText": "$& \\1"}
    plan = await fs.call("replace_text", **args)
    assert plan["plan"] == [
        {"path": f"{root}/a.md", "replacements": 2},
        {"path": f"{root}/sub.md/b.md", "replacements": 1},
    ]
    assert "-cat cat\r\n+$& \\1 $& \\1\r\n" in plan["impact"][0]["diff"]
    assert tree(root) == before

    run = await fs.write("replace_text", **args)
    after = {"a.md": b"$& \\1 $& \\1\r\n", "sub.md/b.md": "é $& \\1".encode()} | untouched
    assert tree(root) == after
    put(root, {"a.md": b"edited"})
    assert "a.md has changed since" in await fs.refusal("undo", planId=run)
    assert tree(root) == after | {"a.md": b"edited"}
    put(root, after)
    await fs.undo(run)
    assert tree(root) == before

    # The server writes through a temporary file, whose name would be too long here.
    before |= put(root, {"z" * 250 + ".md": b"cat"})
    assert ((await fs.apply("replace_text", **args))["status"], tree(root)) == ("rolled_back", before)

    assert "image.md is not UTF-8" in await fs.refusal("replace_text", **args | {"oldText": "= 1"})
    for nothing in [{"oldText": "= 1", "excludePatterns": ["image.md"]}, {"pattern": "*.py"}, {"newText": "cat"}]:
        assert (await fs.call("replace_text", **args | nothing))["status"] == "unchanged"
    put(root, {"other.md": b"-" * 10_001})
    assert f"Too large to search: {root}/other.md." in await fs.refusal("replace_text", **args)
    put(root, {f"{i}.md": b"" for i in range(3)})
    assert "the limit is 8" in await fs.refusal("replace_text", **args)


async def test_replacing_lines_keeps_each_files_line_endings(start, root):
    fs = await start()
    put(root, {"unix": b"a\nb\n", "windows": b"\xef\xbb\xbfa\r\nb\r\n", "mixed": b"a\nb\r\n"})
    await fs.write("replace_text", path=str(root), pattern="*", oldText="a\nb", newText="1\n2")
    assert tree(root) == {"unix": b"1\n2\n", "windows": b"\xef\xbb\xbf1\r\n2\r\n", "mixed": b"1\n2\r\n"}


async def test_a_file_that_changes_at_the_same_size_after_approval_is_not_overwritten(start, root):
    fs = await start(vars={"maxSnapshotBytes": 10, "maxCompareBytes": 100})
    for name, old, new in [
        ("data.bin", b"1\xff", b"1\xfe"),  # As text, the two read the same.
        ("photo.png", b"1\xff", b"1\xfe"),
        ("long.txt", b"1\n" + b"\n" * 20 + b"a", b"1\n" + b"\n" * 20 + b"b"),
        ("huge.txt", b"1\n" + b"\n" * 200 + b"a", b"1\n" + b"\n" * 200 + b"b"),
    ]:
        for tool, args in [("write_file", {"content": "x"}), ("edit_file", {"edits": edit("1", "2")})]:
            put(root, {name: old})
            if len(old) > 100:  # Too large to read, so its time tells, to the second.
                os.utime(root / name, (0, 0))
            token = (await fs.call(tool, path=name, **args))["confirmToken"]
            await fs.guarded.approve(token)
            put(root, {name: new})
            answer = await fs.result(tool, path=name, **args, confirmToken=token)
            assert (root / name).read_bytes() == new, (name, tool)
            assert answer["structuredContent"]["status"] == "stale"


async def test_a_write_too_large_to_read_back_is_undone(start, root):
    fs = await start(policy="limits: {messageBytes: 200000}", vars={"maxCompareBytes": 50_000})
    before = put(root, {"a": b"old\n" + b"\n" * 9 + b"." * 40_000})
    for tool, args in [
        ("write_file", {"content": "x" * 110_000}),
        ("write_file", {"content": "\x01" * 20_000}),  # JSON takes six bytes for each.
        ("write_file", {"content": "\0" * 20_000}),
        ("edit_file", {"edits": edit("old\n", "x" * 70_000 + "\n")}),
    ]:
        await fs.undo(await fs.write(tool, path="a", **args))
        assert tree(root) == before

    run = await fs.write("write_file", path="a", content="x" * 110_000)
    later = put(root, {"a": b"y" * 110_000})
    os.utime(root / "a", (2e9, 2e9))
    assert "has changed since" in await fs.refusal("undo", planId=run)
    assert tree(root) == later


async def test_a_new_file_is_undone_whatever_its_name(start, root):
    fs = await start()
    names = ["n" * 230, "n" * 255, "n" * 254 + "m", "😀" * 63, "it's\nodd", "slash/"]
    calls = [{"tool": "write_file", "args": {"path": name, "content": name}} for name in names]
    run = await fs.write("batch", calls=calls)
    await fs.undo(run)
    assert sorted(tree(root).values()) == sorted(name.encode() for name in names)
    assert all(name.endswith(f".undone-{run}") for name in tree(root))

    deep = root.joinpath(*["d" * 50] * ((4080 - len(str(root))) // 51))
    deep.mkdir(parents=True)
    held = await fs.call("write_file", path=f"{deep}/n", content="")
    assert (held["status"], "too long" in held["impact"]) == ("needs_approval", True)


async def test_the_settings_of_git_and_of_clients_need_a_person(start, root):
    fs = await start(policy="gates: {reversible: allow}")
    put(root, {"app/.git/config": b"1", "app/.git/hooks/x": b"1", "app/src/a.json": b"1", "dotfiles/mcp": b"1"})
    put(root, {"web/.claude/settings.json": b"1", "drafts/User/settings.json": b"1", "note": b"1"})
    (root / "door").symlink_to(root / "app/.git/hooks")
    (root / "alias").symlink_to(root / "app/.git/config")
    (root / ".mcp.json").symlink_to(root / "dotfiles/mcp")
    before = tree(root)
    for tool, args in [
        ("write_file", {"path": f"{root}/app/src/..//.git/./hooks/pre-commit", "content": ""}),
        ("write_file", {"path": "door/pre-commit", "content": ""}),
        ("write_file", {"path": ".mcp.json", "content": ""}),
        ("write_file", {"path": "web/.CLAUDE/settings.local.json", "content": ""}),
        ("edit_file", {"path": "alias", "edits": edit("1", "2")}),
        ("create_directory", {"path": "door/pre-push"}),
        ("move_file", {"source": "note", "destination": "door/pre-commit"}),
        ("move_file", {"source": "alias", "destination": "free"}),
        ("move_file", {"source": "app/src", "destination": "app/.vscode"}),
        ("move_file", {"source": "app", "destination": "old"}),
        ("move_file", {"source": "drafts", "destination": "Code"}),
        ("move_files", {"moves": [{"source": "web", "destination": "old"}]}),
        ("replace_text", {"path": f"{root}/web", "pattern": "**/*.json", "oldText": "1", "newText": "2"}),
    ]:
        answer = await fs.result(tool, **args)
        assert tree(root) == before, (tool, args)
        held = answer["structuredContent"]
        assert (held["status"], "settings of Git or of a client" in str(held["impact"])) == ("needs_approval", True)

    await fs.undo(await fs.write("edit_file", path="alias", edits=edit("1", "2")))
    assert tree(root) == before
    await fs.result("write_file", path="app/.gitignore", content="2")
    await fs.result("move_file", source="app/src", destination="app/lib")
    assert {"app/.gitignore", "app/lib/a.json"} <= tree(root).keys()
