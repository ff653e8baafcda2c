"""`cutonce verify` in front of a backend that keeps its customers in a file."""

import json
import subprocess
import sys

import pytest

SERVER = """
import json, pathlib, time
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server, file = MCPServer("crm"), pathlib.Path(__file__).with_name("crm.json")

def save(id, customer):
    others = {key: each for key, each in json.loads(file.read_text()).items() if key != id}
    file.write_text(json.dumps(others | ({id: customer | {"updatedAt": time.time()}} if customer else {})))
    return json.dumps({"id": id})

tool = server.tool(structured_output=False)

@tool
def list_customers():
    return file.read_text()

@tool
def get_customer(id: str):
    if customer := json.loads(file.read_text()).get(id):
        return json.dumps(customer)
    raise ToolError("not found")

@tool
def add_customer(name: str):
    return save("new", {"name": name})

@tool
def update_customer(id: str, name: str = "", tier: str = ""):
    old = json.loads(get_customer(id))
    return save(id, old | ({"name": name} if name else {}) | ({"tier": tier, "credit": 0} if tier else {}))

@tool
def delete_customer(id: str):
    return save(id, None)

server.run()
"""
RESOURCE = """
resources:
  customer:
    key: id
    read: crm.get_customer
    absent: result.text.contains('not found')
    ignore: updatedAt
    create: {call: crm.add_customer, key: {id: "${{ result.data.id }}"}}
    update: crm.update_customer
    delete: crm.delete_customer
"""
BY_HAND = """
tools:
  crm.update_customer:
    plan: [{id: old, call: crm.get_customer, with: {id: "${{ args.id }}"}}]
    undo: {call: crm.update_customer, with: {id: "${{ args.id }}", tier: "${{ old.data.tier }}"}}
"""
ADA = {"name": "Ada", "tier": "free", "credit": 50}
RENAME = "{tool: update_customer, args: {id: '7', name: Grace}}"
UPGRADE = "{tool: crm.update_customer, args: {id: '7', tier: gold}}"


@pytest.fixture
def verify(tmp_path):
    (tmp_path / "crm.py").write_text(SERVER)
    (tmp_path / "crm.json").write_text(json.dumps({"7": ADA | {"updatedAt": 0}}))

    def verify(text, *flags, policy=RESOURCE, answer=""):
        backends = json.dumps({"crm": {"command": sys.executable, "args": [str(tmp_path / "crm.py")]}})
        (tmp_path / "cutonce.yaml").write_text(f"version: 1\nbackends: {backends}\n{policy}")
        (tmp_path / "v.yaml").write_text(f"policy: cutonce.yaml\n{text}")
        command = [sys.executable, "-m", "cutonce", "verify", "v.yaml", *flags]
        return subprocess.run(command, cwd=tmp_path, input=answer, capture_output=True, text=True, check=False)

    return verify


def customers(folder):
    stored = json.loads((folder / "crm.json").read_text())
    return {id: {name: each[name] for name in each if name != "updatedAt"} for id, each in stored.items()}


def test_right_undos_pass_and_a_call_with_no_undo_is_not_made(verify, tmp_path):
    calls = f"{RENAME}, {{tool: add_customer, args: {{name: Bo}}}}, {{tool: delete_customer, args: {{id: '7'}}}}"
    done = verify(f"watch: [{{tool: list_customers}}]\ncalls: [{calls}]", "--json", answer="y\n")
    renamed, added, deleted = json.loads(done.stdout)
    assert [(each["failures"], each["notes"]) for each in (renamed, added)] == [([], [])] * 2
    assert deleted["failures"][0].startswith("Not made: it cannot be undone, as no tool puts")
    assert (done.returncode, deleted["planId"], customers(tmp_path)) == (1, None, {"7": ADA})


def test_it_says_that_it_writes_and_asks(verify, tmp_path):
    before = (tmp_path / "crm.json").read_text()
    done = verify(f"calls: [{RENAME}]", answer="n\n")
    assert "This really writes to `crm`" in done.stderr
    assert (done.returncode, (tmp_path / "crm.json").read_text()) == (1, before)


@pytest.mark.parametrize("policy", [RESOURCE, BY_HAND], ids=["resource", "by hand"])
def test_it_names_the_field_that_did_not_come_back(verify, tmp_path, policy):
    done = verify(f"calls: [{UPGRADE}]", "--yes", policy=policy)
    assert done.returncode == 1
    assert [
        line for line in done.stdout.splitlines() if "`credit` of" in line and line.endswith("was 50, and stays 0.")
    ]
    assert customers(tmp_path)["7"]["credit"] == 0


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("cals: []", "v.yaml:2:1: Unknown key `cals`"),
        (f"calls:\n- {RENAME}\n- tool: updat_customer", "v.yaml:4:3: There is no tool `updat_customer`"),
        (f"calls: [{RENAME}]\nwatch:\n- tool: get_customer", "v.yaml:4:3: "),
    ],
)
def test_a_bad_file_is_refused_at_its_line_before_any_write(verify, tmp_path, text, error):
    done = verify(text, "--yes")
    assert (done.returncode, error in done.stderr) == (2, True), done.stderr
    assert json.loads((tmp_path / "crm.json").read_text())["7"]["updatedAt"] == 0
