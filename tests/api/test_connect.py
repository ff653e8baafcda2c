import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from openai.types.chat import ChatCompletionMessage

import cutonce
from cutonce.approvals import actions
from cutonce.ledger.freezes import Freeze
from cutonce.ledger.ledger import Ledger
from cutonce.proxy import approved
from tests.support.approving import AGENT_KEY, AUTH, KEY
from tests.support.processes import cutonce as command
from tests.support.programs import ROOT

REFUND = {"id": 7, "usd": 5}
ORDER = {"address": "1 Old Street", "refunded": 0}
SECRET_AMOUNT = "  shop.refund: {redact: [usd]}"


@pytest.fixture(params=["file", "url"])
async def place(request, shop, guard):
    """What to connect to."""
    with open("cutonce.yaml", "a") as policy:
        policy.write(f"{SECRET_AMOUNT}\n{AUTH}")
    return "cutonce.yaml" if request.param == "file" else (await guard(Path("cutonce.yaml").read_text(), http=True)).url


@pytest.fixture
async def proxy(place, stack):
    return await stack.enter_async_context(cutonce.connect(place, key=AGENT_KEY, session="chat 1"))


async def decide(plan_id, *, reason=None):
    async with Ledger(os.environ["CUTONCE_LEDGER"]) as ledger:
        plan = await ledger.plans.find(plan_id)
        await (actions.reject(ledger, plan, "oncall", reason) if reason else actions.approve(ledger, plan, "oncall"))
        return plan


async def test_wait_applies_a_plan_once_a_person_has_approved_it(proxy, shop, monkeypatch):
    monkeypatch.setattr(approved, "_PATIENCE", 0.02)
    held = await proxy.call("refund", REFUND)
    waiting = asyncio.create_task(proxy.wait(held.plan_id))
    await asyncio.sleep(0.2)
    assert (held.status, waiting.done(), shop()["refunded"]) == ("needs_approval", False, 0)

    plan = await decide(held.plan_id)

    answer = await waiting
    assert (answer.status, answer.data, answer.plan_id) == ("applied", ORDER | {"refunded": 5}, held.plan_id)
    assert (plan.caller, plan.session, plan.request) == ("bot", "chat 1", None)
    assert (await proxy.wait(held.plan_id), shop()["refunded"]) == (answer, 5)


async def test_wait_reports_a_rejection(proxy, shop):
    held = await proxy.call("refund", REFUND)
    await decide(held.plan_id, reason="Wrong order.")
    answer = await proxy.wait(held.plan_id)
    assert (answer.status, "Wrong order." in answer.text, shop()["refunded"]) == ("rejected", True, 0)


async def test_a_plan_can_be_waited_for_again_after_a_freeze(proxy, shop):
    held = await proxy.call("refund", REFUND)
    await decide(held.plan_id)
    async with Ledger(os.environ["CUTONCE_LEDGER"]) as ledger:
        await ledger.freezes.add(Freeze(ledger.clock(), "oncall"), "command")
        assert ((await proxy.wait(held.plan_id)).status, shop()["refunded"]) == ("denied", 0)
        await ledger.freezes.lift("oncall", "command")
    assert ((await proxy.wait(held.plan_id)).status, shop()["refunded"]) == ("applied", 5)


async def test_another_connection_makes_the_call_again_before_it_waits(proxy, place, shop):
    held = await proxy.call("refund", REFUND)
    await decide(held.plan_id)
    async with cutonce.connect(place, key=f"{AGENT_KEY}\n") as later:
        assert "Make its call again" in (await later.wait(held.plan_id)).text
        assert (await later.call("refund", REFUND)).plan_id == held.plan_id
        assert (await later.wait(held.plan_id)).status == "applied"
    assert shop()["refunded"] == 5


async def test_nobody_else_can_wait_for_a_plan(proxy, shop):
    held = await proxy.call("refund", REFUND)
    await decide(held.plan_id)
    async with cutonce.connect("cutonce.yaml") as other:
        await other.call("refund", REFUND)
        assert (await other.wait(held.plan_id)).status == "invalid"
    assert (await proxy.wait("../no/such?plan")).status == "invalid"
    assert shop()["refunded"] == 0


async def test_a_turn_may_be_the_object_of_an_sdk(proxy):
    names = [each["function"]["name"] for each in await proxy.tools(format="openai")]
    assert names == ["get_order", "set_address", "refund"]
    call = {"id": "c1", "type": "function", "function": {"name": "get_order", "arguments": '{"id": 7}'}}
    (message,) = await proxy.turn(ChatCompletionMessage(role="assistant", tool_calls=[call]), format="openai")
    assert (message["tool_call_id"], json.loads(message["content"])) == ("c1", ORDER)


async def test_a_refusal_is_an_answer_and_a_mistake_of_the_program_raises(proxy, place):
    assert (await proxy.call("no/such tool")).status == "invalid"
    found, missing = [await proxy.call("get_order", {"id": each}) for each in (7, 8)]
    assert (found.is_error, missing.is_error, missing.text) == (False, True, "There is no order 8.")
    for usd in (float("nan"), float("inf"), "\ud800", object()):
        with pytest.raises(ValueError, match="cannot be written as JSON"):
            await proxy.call("refund", {"id": 7, "usd": usd})
    with pytest.raises(ValueError, match="as a dict"):
        await proxy.call("get_order", '{"id": 7}')
    with pytest.raises(ValueError, match="printable"):
        cutonce.connect(place, session="a\nb")
    with pytest.raises(ValueError, match="openai-responses"):
        await proxy.tools(format="chatgpt")
    with pytest.raises(ValueError, match="must be"):
        await proxy.turn("hello", format="openai")
    with pytest.raises(PermissionError, match="approver's credential"):
        async with cutonce.connect(place, key=KEY) as approver:
            await approver.call("get_order", {"id": 7})


async def test_a_missing_policy_and_a_closed_port_are_named(unused_tcp_port):
    with pytest.raises(ValueError, match=r"nowhere\.yaml"):
        await cutonce.connect("nowhere.yaml").__aenter__()
    async with cutonce.connect(f"http://127.0.0.1:{unused_tcp_port}") as proxy:
        with pytest.raises(ConnectionRefusedError, match="cutonce serve"):
            await proxy.call("get_order")


async def test_a_server_that_needs_a_key_says_how_to_pass_one(shop, guard):
    served = await guard(Path("cutonce.yaml").read_text(), AUTH, http=True)
    async with cutonce.connect(served.url) as proxy:
        with pytest.raises(PermissionError, match="as `key=`"):
            await proxy.tools("openai")


async def test_closing_leaves_no_task_behind(shop):
    before = asyncio.all_tasks()
    async with cutonce.connect(Path("cutonce.yaml")) as proxy:
        assert (await proxy.call("get_order", {"id": 7})).data == shop()
    assert asyncio.all_tasks() == before


async def test_the_manuals_program_runs_and_changes_nothing_global(shop):
    check = """
import logging, signal
state = lambda: (list(logging.root.handlers), logging.root.level, signal.getsignal(signal.SIGTERM))
before = state()
import agent
assert state() == before
"""
    with subprocess.Popen([sys.executable, "-c", check], stdout=subprocess.PIPE, text=True) as program:
        undo, approve = (program.stdout.readline().split()[-2:] for _ in range(2))
        await command(*approve, "--yes")
        assert program.stdout.read() == "applied {'address': '2 New Street', 'refunded': 5.0}\n"
    await command(*undo, "--yes")
    assert (program.returncode, json.loads(Path("order.json").read_text())) == (0, ORDER | {"refunded": 5})


def pydantic_ai_model(heard):
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def respond(messages, _):
        heard.extend(part.content for part in messages[-1].parts if part.part_kind == "tool-return")
        calls = [ToolCallPart("get_order", {"id": 7}), ToolCallPart("refund", REFUND)]
        return ModelResponse([TextPart("Done.") if len(heard) == 2 else calls[len(heard)]])

    return FunctionModel(respond)


def openai_agents_model(heard):
    import agents
    from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage

    class Scripted(agents.Model):
        stream_response = None

        async def get_response(self, system_instructions, input, *_, **__):
            heard[:] = [each["output"] for each in input if each.get("type") == "function_call_output"]
            if len(heard) == 2:
                text = {"type": "output_text", "text": "Done.", "annotations": []}
                said = ResponseOutputMessage(
                    id="m", content=[text], role="assistant", status="completed", type="message"
                )
            else:
                name, args = [("get_order", {"id": 7}), ("refund", REFUND)][len(heard)]
                said = ResponseFunctionToolCall(
                    name=name, arguments=json.dumps(args), call_id=name, type="function_call"
                )
            return agents.ModelResponse([said], agents.Usage(), None)

    agents.set_tracing_disabled(True)
    return Scripted()


@pytest.mark.parametrize("reason", [None, "Not this one."])
@pytest.mark.parametrize("model", [pydantic_ai_model, openai_agents_model])
async def test_a_framework_pauses_until_a_person_has_decided(model, reason, shop):
    heard, printed = [], asyncio.Queue()
    example = {"__name__": "example", "print": lambda line, **_: printed.put_nowait(line)}
    exec((ROOT / f"examples/{model.__name__.removesuffix('_model')}_agent.py").read_text(), example)
    async with asyncio.TaskGroup() as group:
        group.create_task(example["main"]("cutonce.yaml", model(heard), "Refund order 7."))
        plan_id = (await printed.get()).strip("`").split()[-1]
        assert (len(heard), shop()["refunded"]) == (1, 0)
        await decide(plan_id, reason=reason)
    assert (printed.get_nowait(), shop()["refunded"]) == ("Done.", 0 if reason else 5)
    assert (reason or '"refunded":5') in heard[1]
