"""The memory pack in front of the real server."""

import asyncio
import json

import pytest

from tests.support.programs import TOOLS

OLD_SERVER = str(TOOLS / "memory-2026.1.26/node_modules/.bin/mcp-server-memory")
"""Its `open_nodes` shows a relation only if both ends are named."""


def entity(name, *observations):
    return {"name": name, "entityType": "service", "observations": list(observations)}


def relation(source, target):
    return {"from": source, "to": target, "relationType": "calls"}


class Graph:
    def __init__(self, path):
        self.path = path
        lines = [{"type": "entity", **each} for each in (entity("api", "fast", "new"), entity("db", "old"))]
        lines += [{"type": "relation", **relation(*ends)} for ends in [("api", "db"), ("api", "cache"), ("x", "y")]]
        path.write_text("\n".join(map(json.dumps, lines)))

    @property
    def facts(self):
        """What the server's file holds, in no order."""
        facts = set()
        for line in map(json.loads, self.path.read_text().splitlines()):
            if line["type"] == "entity":
                facts |= {line["name"], *(f"{line['name']}: {each}" for each in line["observations"])}
            else:
                facts.add(f"{line['from']} -> {line['to']}")
        return facts


@pytest.fixture
def graph(tmp_path):
    return Graph(tmp_path / "memory.jsonl")


@pytest.fixture(params=["mcp-server-memory", OLD_SERVER], ids=["new", "old"])
def start(request, packed, graph):
    return lambda **options: packed("memory", request.param, env={"MEMORY_FILE_PATH": str(graph.path)}, **options)


async def test_every_write_is_undone_and_what_existed_stays(start, graph):
    memory, before = await start(), graph.facts
    create = {"entities": [entity("api", "other"), entity("cache", "hot")]}
    assert (await memory.call("create_entities", **create))["impact"] == {"skippedAsExisting": ["api"]}
    batch = [
        {"tool": "create_entities", "args": {"entities": [entity("queue")]}},
        {"tool": "create_relations", "args": {"relations": [relation("api", "queue")]}},
        {"tool": "add_observations", "args": {"observations": [{"entityName": "queue", "contents": ["long"]}]}},
    ]
    for tool, args, changed in [
        ("create_entities", create, {"cache", "cache: hot"}),  # `api -> cache` is older than `cache`.
        ("create_relations", {"relations": [relation("api", "db"), relation("db", "api")]}, {"db -> api"}),
        ("add_observations", {"observations": [{"entityName": "db", "contents": ["old", "big"]}]}, {"db: big"}),
        ("delete_entities", {"entityNames": ["db"]}, {"db", "db: old", "api -> db"}),
        ("delete_relations", {"relations": [relation("api", "cache")] * 2}, {"api -> cache"}),
        ("delete_entities", {"entityNames": ["x", "typo"]}, {"x -> y"}),  # Neither end of `x -> y` is an entity.
        ("delete_relations", {"relations": [relation("x", "y"), relation("no", "such")]}, {"x -> y"}),
        ("delete_observations", {"deletions": [{"entityName": "api", "observations": ["new", "no"]}]}, {"api: new"}),
        ("batch", {"calls": batch}, {"queue", "api -> queue", "queue: long"}),
    ]:
        assert ((await memory.call(tool, **args))["status"], graph.facts) == ("planned", before)
        run = await memory.write(tool, **args)
        assert graph.facts ^ before == changed
        await memory.undo(run)
        assert (graph.facts, len(graph.path.read_text().splitlines())) == (before, 5), tool

    run = await memory.write("create_entities", entities=[entity("db")])
    await memory.call("undo", planId=run)
    await memory.call("undo", planId=run, dryRun=False)
    assert graph.facts == before


async def test_what_an_undo_would_get_wrong_is_refused(start, graph):
    memory = await start()
    created = await memory.write("create_entities", entities=[entity("queue")])
    deleted = await memory.write("delete_entities", entityNames=["db"])
    # Another program's changes, of which the ledger knows nothing.
    later = graph.path.read_text().replace('"observations":[]', '"observations":["learnt later"]')
    graph.path.write_text(later + "\n" + json.dumps({"type": "entity", **entity("db", "another")}))
    before = graph.facts
    assert "has changed since" in await memory.refusal("undo", planId=created)
    assert "created since" in await memory.refusal("undo", planId=deleted)
    assert graph.facts == before


async def test_parallel_creates_are_all_stored(start, graph):
    memory, before = await start(policy="gates: {reversible: allow}"), graph.facts
    names = {f"n{i}" for i in range(20)}
    await asyncio.gather(*(memory.result("create_entities", entities=[entity(name)]) for name in names))
    assert graph.facts == before | names


async def test_a_deletion_finds_what_it_would_lose_in_a_large_graph(start, graph):
    with graph.path.open("a") as file:
        file.writelines("\n" + json.dumps({"type": "relation", **relation(f"n{i}", "db")}) for i in range(5000))
    memory, lost = await start(), [relation("x", "y")]
    assert (await memory.call("delete_entities", entityNames=["x"]))["impact"]["relations"] == lost
    assert (await memory.call("delete_relations", relations=[*lost, relation("a", "b")]))["impact"]["relations"] == lost


async def test_many_observations_are_deleted_and_restored(start, graph):
    memory, texts = await start(), list("abcdefghij")
    await memory.write("create_entities", entities=[entity(f"n{i}", *texts) for i in range(100)])
    before = graph.facts
    deletions = [{"entityName": f"n{i}", "observations": texts} for i in range(100)]
    run = await memory.write("delete_observations", deletions=deletions)
    assert len(before - graph.facts) == 1000
    await memory.undo(run)
    assert graph.facts == before


async def test_two_entities_of_one_name_are_refused_and_old_ones_are_restored_exactly(start, graph):
    with graph.path.open("a") as file:
        twins = [{"type": "entity", **entity("db", "twin")}, {"type": "relation", **relation("api", "db")}]
        file.writelines("\n" + json.dumps(each) for each in twins)

    def lines():
        return sorted(json.dumps(json.loads(line)) for line in graph.path.read_text().splitlines())

    memory, before = await start(), lines()
    for tool, args in [
        ("delete_observations", {"deletions": [{"entityName": "db", "observations": ["old", "twin"]}]}),
        ("delete_relations", {"relations": [relation("api", "db")]}),
        ("delete_entities", {"entityNames": ["db"]}),
    ]:
        run = await memory.write(tool, **args)
        assert lines() != before
        await memory.undo(run)
        assert lines() == before, tool
    assert "same name" in await memory.refusal("create_entities", entities=[entity("q", "a"), entity("q", "b")])
