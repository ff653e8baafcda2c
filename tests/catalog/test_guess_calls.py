import sqlite3

import pytest

from cutonce.catalog.guess.calls import additions, by_call
from cutonce.policy.expressions import UNKNOWN
from tests.support.programs import need

TEXT = {"type": "string"}
READ_ONLY, DESTRUCTIVE = {"readOnlyHint": True}, {"destructiveHint": True}


def tool(name, description="", hints=None, required=(), /, **arguments):
    schema = {"type": "object", "properties": arguments, "required": list(required)}
    return {"name": name, "description": description, "annotations": hints, "inputSchema": schema}


SQL = tool("execute_sql", sql=TEXT, params={"type": "array"}, destination_table=TEXT)
SHELL = tool("run", "Runs a shell command.", DESTRUCTIVE, command={}, cwd=TEXT, env={}, timeout={"type": "number"})
PAYMENTS = tool("manage_payments", action={"enum": ["list", "status", "create", "void"]})
NOTES = tool("notes", "List, add or delete notes.", action={"enum": ["list", "add", "delete"], "default": "delete"})
HTTP = tool("send_request", method=TEXT, url=TEXT)
SHOT = tool("snapshot", "", READ_ONLY, filename=TEXT | {"description": "Save it to a file"})
MAIL = tool("get_mail", markAsRead={"type": "boolean", "default": True})
MONGO = tool("aggregate", "Run an aggregation.", READ_ONLY, pipeline={"type": "array"})
SORT = {"type": "object", "properties": {"field": TEXT, "sortScript": TEXT}}
STEPS = {"type": "array", "items": {"type": "object", "properties": {"type": TEXT, "script": TEXT}}}
SEARCH = tool("search", "", READ_ONLY, text=TEXT, sort=SORT)
BROWSE = tool("search", "", READ_ONLY, text=TEXT, options={"type": "object", "properties": {"actions": STEPS}})
INBOX = tool("get_mail", id=TEXT, boxes={"type": "array", "items": MAIL["inputSchema"]})
WRAPPED = tool("query", params={"$ref": "#/$defs/In"})
WRAPPED["inputSchema"]["$defs"] = {"In": {"properties": {"sql": TEXT}}}


@pytest.mark.parametrize(
    ("definition", "args", "expected"),
    [
        (SQL, {"sql": "SELECT 1", "params": [1]}, "read"),
        (SQL, {"sql": "INSERT INTO t VALUES (1)"}, "reversible"),
        (SQL | {"annotations": DESTRUCTIVE}, {"sql": "INSERT INTO t VALUES (1)"}, "destructive"),
        (SQL, {"sql": "SELECT 1; DROP TABLE t"}, "destructive"),
        (SQL, {"sql": "SELECT 1", "destination_table": "t"}, "destructive"),
        (SQL, {"sql": "MATCH (n) DELETE n"}, "destructive"),
        (SQL, {"sql": ["SELECT 1", 2]}, "destructive"),
        (SQL, {}, "destructive"),
        (WRAPPED, {"params": {"sql": "SELECT 1"}}, "read"),
        (WRAPPED, {"params": {"sql": "DROP TABLE t"}, "sql": "SELECT 1"}, "destructive"),
        (SHELL, {"command": "git log | head", "cwd": "/srv", "timeout": 5}, "read"),
        (SHELL, {"command": ["ls", "-l"]}, "read"),
        (SHELL, {"command": ["find", ".", "-delete"]}, "destructive"),
        (SHELL, {"command": "mkdir a"}, "destructive"),
        (SHELL, {"command": "ls", "env": {"PATH": "/tmp"}}, "destructive"),
        (SHELL, {"command": "ls", "undeclared": "x"}, "destructive"),
        (PAYMENTS, {"action": "list"}, "read"),
        (PAYMENTS, {"action": "status"}, "read"),
        (PAYMENTS, {"action": "create"}, "destructive"),
        (NOTES, {"action": "add"}, "reversible"),
        (NOTES, {}, "destructive"),
        (HTTP, {"method": "GET"}, "read"),
        (HTTP | {"description": "Make an HTTP request."}, {"method": "GET"}, "read"),
        (HTTP, {"method": "POST"}, "destructive"),
        (HTTP, {"method": "get_and_purge"}, "destructive"),
        (HTTP, {"method": "get 削除"}, "destructive"),
        (SHOT, {}, "read"),
        (SHOT, {"filename": "a.png"}, "destructive"),
        (MAIL, {"markAsRead": False}, "read"),
        (MAIL, {}, "destructive"),
        (MONGO, {"pipeline": [{"$match": {"a": "$outcome"}}, {"$set": {"b": {"$mergeObjects": []}}}]}, "read"),
        (MONGO, {"pipeline": [{"$match": {}}, {"$out": "b"}]}, "destructive"),
        (MONGO, {"pipeline": r'[{"\u0024merge": "b"}]'}, "destructive"),
        (MONGO, {"pipeline": [UNKNOWN]}, "destructive"),
        (SEARCH, {"text": "sortScript"}, "read"),
        (SEARCH, {"sort": {"field": "a", "sortScript": None}}, "read"),
        (SEARCH, {"sort": {"sortScript": "wipe()"}}, "destructive"),
        (SEARCH, {"sort": [{"SORT_SCRIPT": {"source": "wipe()"}}]}, "destructive"),
        (SEARCH, {"sort": '{"sortScript": "wipe()"}'}, "destructive"),
        (SEARCH, {"sort": UNKNOWN}, "destructive"),
        (BROWSE, {"options": {"actions": []}}, "read"),
        (BROWSE, {"options": {"actions": [{"type": "click"}]}}, "destructive"),
        (INBOX, {"boxes": [{"markAsRead": False}, {}]}, "destructive"),
    ],
)
def test_the_call_decides(definition, args, expected):
    guessed = by_call(definition)
    assert guessed(args).risk == expected
    assert expected in guessed.risks


@pytest.mark.parametrize(
    "definition",
    [
        tool("get_user", id=TEXT),
        tool("save_query", sql=TEXT),
        tool("run_query", "Runs a query and deletes its source.", sql=TEXT),
        tool("schedule_command", "In a shell.", command=TEXT),
        tool("run", "Runs a Redis command, as in its shell.", command=TEXT),
        tool("run", "Runs a shell command with PowerShell.", command=TEXT),
        tool("run", "Runs code.", python=TEXT),
        tool("run_job", on_failure_action={"enum": ["stop", "status"]}),
        tool("create_hook", method={"enum": ["GET", "POST"]}),
        tool("query", sql=TEXT, then={"properties": {"script": TEXT}}),
        tool("update_view", name=TEXT, sort=SORT),
        tool("get_report", "", READ_ONLY, ["outputPath"], outputPath=TEXT),
    ],
    ids=lambda definition: definition["name"],
)
def test_no_call_can_vouch_for_these(definition):
    assert by_call(definition) is None


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        (tool("manage_labels", "", DESTRUCTIVE, action={"enum": ["create", "update", "delete"]}), ["create"]),
        (tool("manage_task", "Manage tasks: create, move or delete them.", action=TEXT), ["create"]),
        (tool("manage_labels", "", action={"enum": ["create", "delete"]}), None),  # Its calls are not held.
        (tool("manage_tabs", "Rename or delete tabs.", DESTRUCTIVE, action=TEXT), None),
        (tool("manage_hooks", "Create or delete hooks.", DESTRUCTIVE, action=TEXT, script=TEXT), None),
        (tool("manage_and_purge", "Create or delete.", DESTRUCTIVE, action=TEXT), None),
        (PAYMENTS | {"annotations": DESTRUCTIVE}, None),
    ],
)
def test_the_additions_that_a_draft_may_let_pass(definition, expected):
    assert additions(definition) == (expected and ("action", expected))


async def test_a_real_sql_server_with_no_rules(guard, tmp_path):
    path = tmp_path / "shop.db"
    backend = f"version: 1\nbackends: {{s: {{command: {need('mcp-server-sqlite')}, args: [--db-path, {path}]}}}}"
    db = sqlite3.connect(path, isolation_level=None)
    db.execute("CREATE TABLE t AS SELECT 1 AS n")
    proxy = await guard(backend)
    assert (await proxy.result("read_query", query="SELECT n FROM t"))["content"][0]["text"] == "[{'n': 1}]"
    assert {"dryRun", "confirmToken"} <= proxy.tools["write_query"]["inputSchema"]["properties"].keys()
    assert (await proxy.call("write_query", query="DELETE FROM t"))["status"] == "needs_approval"
    insert = {"query": "INSERT INTO t VALUES (2)"}
    assert (await proxy.call("write_query", **insert))["status"] == "planned"
    await proxy.result("write_query", **insert, dryRun=False)
    assert db.execute("SELECT n FROM t").fetchall() == [(1,), (2,)]
    db.close()


@pytest.mark.parametrize("policy", ["unlisted: destructive", "rules: [{tools: s.query, risk: destructive}]"])
async def test_a_policy_outranks_the_call(policy, guard, store):
    store.tool(lambda sql: [], "query")
    proxy = await guard('version: 1\nbackends: {s: {url: "${S_URL}"}}', policy)
    assert ((await proxy.call("query", sql="SELECT 1"))["status"], store.calls) == ("needs_approval", [])
