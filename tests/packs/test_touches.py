"""What each write of the bundled packs says that it changes."""

from tests.packs.test_git import Repository
from tests.packs.test_memory import entity, relation


async def touches(proxy, tool, /, **args):
    run = await proxy.write(tool, **args)
    return (await proxy.guarded.proxy.runtime.ledger.plans.get(run)).subject


async def test_files_are_named_as_the_server_finds_them(packed, tmp_path):
    root = tmp_path / "root"
    (root / "docs").mkdir(parents=True)
    (root / "door").symlink_to(root / "docs")
    fs = await packed("filesystem", "mcp-server-filesystem", root)
    a, b = f"{root}/docs/a", f"{root}/docs/b"
    assert await touches(fs, "write_file", path="door/./a", content="1") == [a]
    assert await touches(fs, "edit_file", path="door/a", edits=[{"oldText": "1", "newText": "2"}]) == [a]
    assert await touches(fs, "replace_text", path="docs", pattern="*", oldText="2", newText="3") == [a]
    assert await touches(fs, "move_file", source="door/a", destination="door/b") == [a, b]
    assert await touches(fs, "create_directory", path="door/a/") == [a]
    assert await touches(fs, "create_directory", path="door") == [f"folder:{root}/docs"]


async def test_only_a_checkout_of_another_commit_names_the_work_tree(packed, tmp_path):
    repo = Repository(tmp_path / "repo")
    repo.put(a="1", b="1")
    git = await packed("git", "mcp-server-git", "--repository", repo.path)
    at, index, branch = {"repo_path": f"{repo.path}/./"}, f"index:{repo.path}", f"branch:{repo.path}"
    assert await touches(git, "commit_files", **at, files=["a"], message="first") == [index, f"{branch}:main"]
    assert await touches(git, "git_add", **at, files=["b"]) == [index]
    assert await touches(git, "git_reset", **at) == [index]
    assert await touches(git, "git_create_branch", **at, branch_name="side") == [f"{branch}:side"]
    assert await touches(git, "git_checkout", **at, branch_name="side") == [index]
    repo("commit", "--allow-empty", "-m", "second")
    for name in ("main", "side"):
        assert await touches(git, "git_checkout", **at, branch_name=name) == [str(repo.path), index]


async def test_entities_are_named(packed, tmp_path):
    memory = await packed("memory", "mcp-server-memory", env={"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")})
    for tool, args, names in [
        ("create_entities", {"entities": [entity("a"), entity("b")]}, "ab"),
        ("create_relations", {"relations": [relation("a", "b")]}, "ab"),
        ("add_observations", {"observations": [{"entityName": "a", "contents": ["x"]}]}, "a"),
        ("delete_observations", {"deletions": [{"entityName": "a", "observations": ["x"]}]}, "a"),
        ("delete_relations", {"relations": [relation("a", "b")]}, "ab"),
        ("delete_entities", {"entityNames": ["b"]}, "b"),
    ]:
        assert await touches(memory, tool, **args) == [f"entity:{name}" for name in names]


async def test_tables_are_named(packed, tmp_path):
    sql = await packed("sqlite", "mcp-server-sqlite", "--db-path", tmp_path / "shop.db")
    for tool, query, name, subject in [
        ("create_table", "CREATE TABLE orders (id PRIMARY KEY)", "sqlite:tables", []),
        ("write_query", 'INSERT INTO "Orders" VALUES (1)', "sqlite:tables/orders/1", ["orders/1"]),
        ("write_query", "DROP TABLE orders", "sqlite:tables", []),
    ]:
        [step] = await sql.guarded.ledger.steps(run := await sql.write(tool, query=query))
        assert (step.subject["touches"], (await sql.guarded.ledger.plans.get(run)).subject) == ([name], subject)
    assert await touches(sql, "append_insight", insight="Few orders.") == ["sqlite:memo"]
