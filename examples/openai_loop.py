"""An agent on OpenAI's Chat Completions, with its tools behind Cutonce.

    python examples/openai_loop.py MODEL "Align the floors on home to 2."

It needs `pip install openai requests`, OPENAI_API_KEY and a running `cutonce serve`.
Set CUTONCE_URL for another address, and CUTONCE_KEY if the policy has `auth`.
"""

import os
import sys

import openai
import requests


def cutonce(method, path, body=None):
    url = os.environ.get("CUTONCE_URL", "http://127.0.0.1:8787") + path
    headers = {"X-API-Key": os.environ.get("CUTONCE_KEY", "")}
    reply = requests.request(method, url, params={"format": "openai"}, json=body, headers=headers)
    if not reply.ok:
        sys.exit(reply.text)
    return reply.json()


def main(model, task):
    client = openai.OpenAI()
    tools = cutonce("GET", "/v1/tools")
    messages = [{"role": "user", "content": task}]
    while True:
        turn = client.chat.completions.create(model=model, tools=tools, messages=messages).choices[0].message
        messages.append(turn.to_dict())
        if answers := cutonce("POST", "/v1/tool-calls", turn.to_dict()):
            messages += answers
            continue
        # The model may be asking for an approval. Give it with `cutonce approve`, then say so here.
        print(turn.content, "\n> ", end="", flush=True)
        if not (said := sys.stdin.readline().strip()):
            return
        messages.append({"role": "user", "content": said})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
