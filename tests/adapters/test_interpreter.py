"""Scripts on the real interpreter."""

import asyncio
import subprocess
import sys

import psutil
import pytest

from cutonce_adapters.interpreter import Call, Interpreter, Pending, ScriptError, ToolFailed

TOOLS = {"echo", "write", "fail", "wait", "list_units", "git.status", "list", "call"}
LIMITS = {"seconds": 5, "memory": 64 << 20, "calls": 1000, "now": 1_800_000_000, "seed": 7}


class Rig:
    def __init__(self, interpreter):
        self.interpreter = interpreter
        self.calls = []
        self.waiting = asyncio.Event()
        self.go_on = asyncio.Event()

    async def answer(self, call):
        self.calls.append(call)
        if call.name == "fail":
            raise ToolFailed("no such unit")
        if call.name == "wait":
            self.waiting.set()
            await self.go_on.wait()
        return None if call.name == "write" else call.kwargs

    async def run(self, code, answer=None, **limits):
        return await self.interpreter.run(code, TOOLS, answer or self.answer, writes={"write"}, **LIMITS | limits)

    async def error(self, code, **limits):
        with pytest.raises(ScriptError) as caught:
            await self.run(code, **limits)
        return caught.value

    async def spinning(self):
        """A script that is in an endless loop, or about to be."""
        self.go_on.set()
        task = asyncio.create_task(self.run("wait()\nwhile True: pass", seconds=100))
        await self.waiting.wait()
        self.waiting.clear()
        return task


@pytest.fixture
async def rig():
    interpreter = Interpreter(workers=4)
    yield Rig(interpreter)
    await interpreter.close()
    await until(lambda: not workers())


def workers():
    found = []
    for child in psutil.Process().children():
        try:
            if child.name() == "monty" and child.status() != psutil.STATUS_ZOMBIE:
                found.append(child)
        except psutil.NoSuchProcess:
            pass
    return found


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("", None),
        ("echo(a=1)['a'] + 1", 2),
        ("(1, {10, 9}, {'b', 'a'}, {1: None, None: 2.5})", [1, [9, 10], ["a", "b"], {"1": None, "null": 2.5}]),
        ("2**70", 2**70),
        ("print('a')\nprint(1, 2)", "a\n1 2"),
        ("print('a')\n0", 0),
        ("```python\n1 + 1\n```", 2),
        ("alias = echo\nalias(a=1)", {"a": 1}),
        ("call('git.status', name='x')", {"name": "x"}),
        ("call('list', **{'from': 1})", {"from": 1}),
        ("list('ab')", ["a", "b"]),
        ("await echo(a=1)", {"a": 1}),
        (
            "import asyncio\nasync def f(n): return await echo(a=n)\nawait asyncio.gather(f(1), f(2))",
            [{"a": 1}, {"a": 2}],
        ),
        ("import asyncio\nasync def main(): return await echo(a=1)\nasyncio.run(main())", {"a": 1}),
        ("import time, asyncio\ntime.sleep(1e6)\nawait asyncio.sleep(1e6)\ntime.time()", 1_800_000_000),
        ("try: fail()\nexcept Exception as error: said = str(error)\nsaid", "no such unit"),
        ("try: await fail()\nexcept Exception as error: said = str(error)\nsaid", "no such unit"),
        ("echo(old='range(0, 3)')", {"old": "range(0, 3)"}),
    ],
)
async def test_value(rig, code, value):
    assert await rig.run(code) == value


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
async def test_each_call_has_its_line(rig, start, end):
    lines = ["# ééééééééééééééééééé", "def f():", "    write(n=(1,))", "", "echo(", "  a='é')", "f()", "eval('echo()')"]
    await rig.run(start + end.join(lines))
    assert rig.calls == [Call("echo", {"a": "é"}, 5), Call("write", {"n": [1]}, 3, 1), Call("echo", {}, 8, 2)]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("x = (", "SyntaxError"),
        ("def f(): yield 1", "Build a list"),
        ("import requests", "no module `requests`"),
        ("open('notes.txt')", "no files"),
        ("import os; os.getenv('HOME')", "no files, network or environment"),
        ("list_unit()", "Did you mean `list_units`?"),
        ("git_status()", 'Did you mean `call("git.status", ...)`?'),
        ("call('hidden')", "`hidden` is not defined"),
        ("call(1)", "name first"),
        ("write(a=true)", "Write `True`"),
        ("write(1)", "`name=value`"),
        ("call('write', {'a': 1})", "put `**`"),
        ("fail()", "no such unit"),
        ("list(map(lambda n: echo(n=n), [1]))", "in a loop"),
        ("echo(a=1).a", 'value["name"]'),
        ("def f(): f()\nf()", "Use a loop"),
        ("'a' * 10**10", "scriptMemory"),
        ("write(a=float('nan'))", "`nan`, which is not JSON"),
        ("write(a=b'x')", "`bytes`, which is not JSON"),
        ("write(a={(1, 2): 3})", "key that is not text"),
        ("write(a={1: 1, '1': 2})", "both as text"),
        ("write(a=10**5000)", "too large"),
        ("write(a={'k': 1}.keys())", "list(...)"),
        ("write(a=range(3))", "list(...)"),
        ("write(a=map(str, [1]))", "list(...)"),
        ("write(a=echo)", "not JSON"),
        ("a = []; a.append(a); write(a=a)", "not JSON"),
        ("import json; write(a=json.loads('[' * 80 + ']' * 80))", "Flatten"),
        ("write(a='x' * 9_000_000)", "too large"),
        ("float('inf')", "The result holds `inf`"),
    ],
)
async def test_error_says_how_to_mend_its_line(rig, code, said):
    error = await rig.error("first = 1\n" + code)
    assert said in error.message
    assert error.line == 2
    assert "write" not in [call.name for call in rig.calls]


@pytest.mark.parametrize(
    "use",
    [
        "if made: write()",
        "x = 'é' if made['ok'] else 2",
        "while not made.get('ok'): pass",
        "made['id'] is None",
        "made['id'] or 1",
        "made == 1",
        "[made] == [1]",
        "len(made)",
        "bool(made)",
        "isinstance(made, dict)",
        "all(each['ok'] for each in [made])",
        "[1 for each in [made] if each]",
        "'a' + made",
        "f'{made}'",
        "str([made])",
        "a, b = made",
        "made.get('id', 0)",
        "made['id'][:4]",
        "made[made['key']]",
        "for each in made: pass",
        "if write(): pass",
        "if await write(): pass",
        "try: made['id'] + 1\nexcept BaseException: write()",
    ],
)
async def test_any_other_use_of_a_writes_result_ends_the_script(rig, use):
    error = await rig.error(f"made = write()\r\n{use}")
    assert (error.line, "known only after apply" in error.message, len(rig.calls)) == (2, True, 1 + ("write():" in use))


async def test_a_writes_result_can_be_indexed_passed_on_and_returned(rig):
    value = await rig.run(
        "echo()\nmade = [write() for _ in 'ab']\nwrite(of=made[1]['a'][0])\n{'id': made[0].get('id')}"
    )
    assert (value, rig.calls[-1].kwargs) == ({"id": Pending((1, "id"))}, {"of": Pending((2, "a", 0))})


@pytest.mark.parametrize(
    ("code", "limits", "said"),
    [
        ("while True: pass", {"seconds": 0.05}, "scriptTime"),
        ("a = ['x' * 1000 + str(n) for n in range(10**6)]", {"memory": 4 << 20}, "scriptMemory"),
        ("while True: echo()", {"calls": 3}, "scriptCalls"),
        ("while True: print('x' * 10**5)", {"seconds": 100}, "prints too much"),
        ("while True: echo(a='x' * 10**6)", {}, "8 MiB in all"),
        ("a = ['x' * 999]\n    for _ in range(60): a = [a, a]\n    echo(a=a)", {}, "too large"),
        ("unknown()", {}, "not defined"),
    ],
)
async def test_script_cannot_catch_a_limit(rig, code, limits, said):
    assert said in (await rig.error(f"try:\n    {code}\nexcept BaseException:\n    write()", **limits)).message
    assert "write" not in [call.name for call in rig.calls]
    assert await rig.run("1") == 1


async def test_calls_are_counted_exactly(rig):
    await rig.run("for n in range(1200): await echo()", calls=1200)
    assert (await rig.error("echo()\necho()\necho()", calls=2)).line == 3
    assert len(rig.calls) == 1202


async def test_waiting_for_a_tool_is_not_computing(rig):
    assert await rig.run("echo()", lambda call: asyncio.sleep(0.3, "late"), seconds=0.1) == "late"


@pytest.mark.parametrize("error", [PermissionError("denied"), TimeoutError(), ValueError()])
async def test_other_errors_of_the_caller_pass_through(rig, error):
    async def refuse(call):
        rig.calls.append(call.name)
        raise error

    with pytest.raises(type(error)) as caught:
        await rig.run("try: echo()\nexcept BaseException: write()\nfinally: write()", refuse)
    assert caught.value is error
    assert rig.calls == ["echo"]


@pytest.mark.parametrize("then", ["echo()", "write()", "1 / 0", "unknown()", "while True: pass", "1"])
async def test_a_refused_write_comes_before_all_that_follows_it(rig, then):
    async def refuse(call):
        rig.calls.append(call.line)
        raise PermissionError

    with pytest.raises(PermissionError):
        await rig.run(f"write()\n{then}", refuse, seconds=0.05)
    assert rig.calls == [1]


async def test_text_from_a_tool_may_look_like_an_object(rig):
    assert await rig.run("echo()['a']", lambda call: asyncio.sleep(0, {"a": ["[...]"]})) == ["[...]"]


async def test_long_text_is_cut_or_refused(rig):
    assert await rig.run("print('x' * 10**6)") == "x" * 20_000 + "\n[cut: print less]"
    assert len((await rig.error("raise ValueError('x' * 10**6)")).message) <= 1000
    assert "Split it" in (await rig.error("1\n" * 10**6)).message
    assert "surrogate" in (await rig.error("'\ud800'")).message


async def test_same_clock_and_seed_give_the_same_calls(rig):
    code = "import random, datetime\necho(n=random.random(), at=str(datetime.datetime.now()), s=list({'a', 'b', 'c'}))"
    first = await rig.run(code)
    assert first["at"] == "2027-01-15 08:00:00"
    assert await rig.run(code) == first
    assert await rig.run(code, seed=8) != first


async def test_scripts_share_nothing_and_take_turns(rig):
    await rig.run("secret = 1")
    assert "not defined" in (await rig.error("secret")).message
    assert await asyncio.gather(*(rig.run(f"echo(n={n})['n']") for n in range(20))) == list(range(20))


async def test_endless_script_stalls_nobody_and_cancelling_kills_it(rig):
    task = await rig.spinning()
    assert await rig.run("1") == 1
    assert not task.done()
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    await until(lambda: not workers())


async def test_killed_worker_ends_its_script_alone(rig):
    task = await rig.spinning()
    (worker,) = workers()
    rig.go_on.clear()
    other = asyncio.create_task(rig.run("wait(a=1)"))
    await rig.waiting.wait()
    worker.kill()
    with pytest.raises(ScriptError, match="crashed"):
        await task
    rig.go_on.set()
    assert await other == {"a": 1}


async def test_closing_ends_running_scripts(rig):
    task = await rig.spinning()
    await rig.interpreter.close()
    with pytest.raises(ScriptError, match="stopping"):
        await task
    assert "stopping" in (await rig.error("1")).message


async def test_worker_does_not_outlive_a_killed_proxy():
    program = f"""
import asyncio, sys
from cutonce_adapters.interpreter import Interpreter
interpreter = Interpreter()
assert "pydantic_monty" not in sys.modules
async def answer(call):
    print(flush=True)
    await asyncio.sleep(100)
asyncio.run(interpreter.run("f()", ["f"], answer, **{LIMITS}))
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as proxy:
        assert proxy.stdout.readline()
        (worker,) = psutil.Process(proxy.pid).children()
        proxy.kill()

    def gone():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await until(gone)
