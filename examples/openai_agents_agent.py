"""An agent on the OpenAI Agents SDK with its tools behind Cutonce. It pauses while a plan waits for a person.

    python examples/openai_agents_agent.py cutonce.yaml MODEL "Refund order 7."

It needs `pip install openai-agents`. The first argument is a policy file or the URL of a running proxy.
"""

import asyncio
import json
import sys

from agents import Agent, FunctionTool, Runner

import cutonce


def guarded(proxy, answers, name, parameters, description=""):
    """Only the proxy's answer tells whether a person is needed, so the call is made when the SDK asks that."""

    async def ask(arguments, call_id):
        if call_id not in answers:
            answers[call_id] = await proxy.call(name, arguments)
        return answers[call_id]

    async def needs_approval(_, arguments, call_id):
        return (await ask(arguments, call_id)).status == "needs_approval"

    async def invoke(context, arguments):
        await ask(json.loads(arguments or "{}"), context.tool_call_id)
        return answers.pop(context.tool_call_id).text

    return FunctionTool(name, description, parameters, invoke, strict_json_schema=False, needs_approval=needs_approval)


async def main(policy, model, task):
    async with cutonce.connect(policy) as proxy:
        answers = {}
        tools = [guarded(proxy, answers, **each["function"]) for each in await proxy.tools(format="openai")]
        agent = Agent("guarded", model=model, tools=tools)
        run = await Runner.run(agent, task)
        while run.interruptions:
            state = run.to_state()
            for held in run.interruptions:
                plan = answers[held.call_id].plan_id
                print(f"Waiting for `cutonce approve {plan}`", flush=True)
                answers[held.call_id] = await proxy.wait(plan)
                state.approve(held)  # The model then reads the outcome, be it a result or a rejection.
            run = await Runner.run(agent, state)
        print(run.final_output)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    asyncio.run(main(*sys.argv[1:]))
