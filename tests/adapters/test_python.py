import asyncio
import importlib
import sys
from pathlib import Path

import pytest

from tests.support.processes import eventually

MODULE = '''
from __future__ import annotations
import datetime, functools, socket, sys, threading
import pydantic
import cutonce

__all__ = ["LOG", "add_visit", "get_slowly", "open_socket", "set_value", "sum_up"]
__all__ += ["get_each", "add_each", "add_one"]
LOG, GO = [], threading.Event()

class Guest(pydantic.BaseModel):
    name: str

def add_visit(guest: Guest, day: datetime.date, nights: int = 1, *, model_config=None) -> Guest:
    """Books a visit."""
    LOG.append((guest, day, nights))
    return guest

def get_slowly():
    LOG.append("started")
    GO.wait(20)

def get_each():
    yield get_slowly()

async def add_each():
    yield LOG.append("added")

add_one = functools.partial(add_visit, nights=1)

def set_value(how: str):
    LOG.append(how)
    if how == "refuses":
        raise cutonce.ToolError("No.")
    {"raises": lambda: 1 / 0, "exits": sys.exit, "stops": iter([]).__next__, "hangs": lambda: GO.wait(20)}[how]()

def open_socket(which: socket.socket): ...
def sum_up(*numbers: int): ...
'''
POLICY = """
version: 1
backends: {own: {python: own_tools, timeout: "${TIMEOUT:-30s}"}}
rules: [{tools: own.get_*, risk: read}, {tools: own.*, risk: reversible, gate: allow}]
"""


@pytest.fixture
def own(monkeypatch):
    Path("own_tools.py").write_text(MODULE)
    importlib.invalidate_caches()
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield lambda: sys.modules["own_tools"]
    if module := sys.modules.pop("own_tools", None):
        module.GO.set()


async def test_a_function_gets_the_types_that_it_declares(own, guard, caplog):
    proxy = await guard(POLICY)
    assert list(proxy.tools) == ["add_visit", "get_slowly", "set_value", "get_each"]
    assert all(name in caplog.text for name in ("open_socket", "sum_up", "add_each", "add_one"))
    assert proxy.tools["add_visit"]["inputSchema"]["required"] == ["guest", "day"]

    assert await proxy.call("add_visit", guest={"name": "Zoë"}, day="2026-02-28") == {"name": "Zoë"}
    refused = await proxy.call("add_visit", guest={"name": "Zoë"}, day="2026-02-30")

    assert (refused["status"], "day" in refused["reason"]) == ("invalid", True)
    assert [(guest.name, day.day, nights) for guest, day, nights in own().LOG] == [("Zoë", 28, 1)]


@pytest.mark.parametrize(("tool", "content"), [("get_slowly", []), ("get_each", [{"type": "text", "text": "[null]"}])])
async def test_a_plain_function_holds_up_no_other_call(own, guard, tool, content):
    proxy = await guard(POLICY)
    slow = asyncio.create_task(proxy.result(tool))
    await eventually(lambda: own().LOG)
    await proxy.call("add_visit", guest={"name": "A"}, day="2026-01-01")
    assert not slow.done()
    own().GO.set()
    assert await slow == {"content": content}


@pytest.mark.parametrize(
    ("how", "state"),
    [("refuses", "failed"), *((how, "needs_attention") for how in ("raises", "exits", "stops", "hangs"))],
)
async def test_only_a_tool_error_says_that_a_write_changed_nothing(how, state, own, guard, monkeypatch, caplog):
    monkeypatch.setenv("TIMEOUT", "1s" if how == "hangs" else "30s")
    proxy = await guard(POLICY)
    assert (await proxy.result("set_value", how=how))["isError"]
    assert ([plan.state for plan in await proxy.ledger.plans.history(5)], own().LOG) == ([state], [how])
    assert ("in set_value" in caplog.text) == (how in ("raises", "exits", "stops"))


@pytest.mark.parametrize(("text", "said"), [("import nowhere", "No module named 'nowhere'"), ("", "`__all__`")])
async def test_a_module_that_cannot_serve_says_why(text, said, own, guard, caplog):
    Path("own_tools.py").write_text(f"{text}\nimport threading\nGO = threading.Event()")
    assert said in (await guard(POLICY)).proxy.runtime.handles["own"].backend.problem
    assert said in caplog.text
