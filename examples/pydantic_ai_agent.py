"""A Pydantic AI agent with its tools behind Cutonce. It pauses while a plan waits for a person.

    python examples/pydantic_ai_agent.py cutonce.yaml openai:MODEL "Refund order 7."

It needs `pip install pydantic-ai`. The first argument is a policy file or the URL of a running proxy.
"""

import asyncio
import sys

from pydantic_ai import Agent, CallDeferred, DeferredToolRequests, DeferredToolResults, Tool

import cutonce


def guarded(proxy, name, parameters, description=""):
    async def call(**arguments):
        answer = await proxy.call(name, arguments)
        if answer.status == "needs_approval":
            raise CallDeferred({"plan": answer.plan_id})
        return answer.text

    return Tool.from_schema(call, name, description, parameters, sequential=True)


async def main(policy, model, task):
    async with cutonce.connect(policy) as proxy:
        tools = [guarded(proxy, **each["function"]) for each in await proxy.tools(format="openai")]
        agent = Agent(model, tools=tools, output_type=[str, DeferredToolRequests])
        run = await agent.run(task)
        while isinstance(run.output, DeferredToolRequests):
            results = DeferredToolResults()
            for call_id, held in run.output.metadata.items():
                print(f"Waiting for `cutonce approve {held['plan']}`", flush=True)
                results.calls[call_id] = (await proxy.wait(held["plan"])).text
            run = await agent.run(message_history=run.all_messages(), deferred_tool_results=results)
        print(run.output)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    asyncio.run(main(*sys.argv[1:]))
