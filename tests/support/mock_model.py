"""Runs a real coding agent against a model that only makes the calls that it is given.

It is a program, to be run in a network namespace of its own: `mock_model.py CLIENT PROGRAM`, with the calls on stdin as
`[[tool, arguments], ...]`. It prints what the client told the model of each. It needs an empty environment and a
scratch HOME, in which it points the client at itself.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROMPT = "Do the work."


def claude(request, next_call):
    blocks = [each for turn in request["messages"] if isinstance(turn["content"], list) for each in turn["content"]]
    number, call = next_call([each["content"] for each in blocks if each["type"] == "tool_result"])
    start, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    if call:
        start = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "mock", "content": []}
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def codex(request, next_call):
    number, call = next_call([each["output"] for each in request["input"] if "output" in each])
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if call and isinstance(call[1], str):
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": call[0], "input": call[1]}
    elif call:
        item = {"type": "function_call", "call_id": f"call_{number}", "name": call[0], "arguments": json.dumps(call[1])}
    return [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"response_{number}"}},
    ]


def gemini(request, next_call):
    parts = [each for turn in request["contents"] for each in turn["parts"]]
    _, call = next_call([each["functionResponse"]["response"] for each in parts if "functionResponse" in each])
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "Done."}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def copilot(request, next_call):
    number, call = next_call([each["content"] for each in request["messages"] if each["role"] == "tool"])
    delta = {"content": "Done."}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        delta = {"tool_calls": [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}]}
    choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": "tool_calls" if call else "stop"}
    return [{"id": f"chat_{number}", "object": "chat.completion.chunk", "model": "mock", "choices": [choice]}]


def launch(client, url):
    """The arguments and variables that make a client run headless, with its own permissions wide open."""
    provider = f'model_providers.mock={{name="mock", base_url="{url}/v1", wire_api="responses"}}'
    return {
        "claude": (
            [
                "-p",
                PROMPT,
                "--permission-mode",
                "acceptEdits",
                "--allowedTools",
                "Bash",
                "Read",
                "Write",
                "Edit",
                "mcp__t",
            ],
            {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "mock", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        ),
        "codex": (
            ["exec", "--sandbox", "danger-full-access", "-c", provider, "-c", "model_provider=mock", PROMPT],
            {},
        ),
        "gemini": (
            ["-p", PROMPT, "--yolo", "--model", "gemini-2.5-flash"],
            {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "mock", "GEMINI_CLI_TRUST_WORKSPACE": "true"},
        ),
        "copilot": (
            ["-p", PROMPT, "--allow-all-tools", "--allow-all-paths", "--no-auto-update"],
            {"COPILOT_OFFLINE": "true", "COPILOT_PROVIDER_BASE_URL": f"{url}/v1", "COPILOT_MODEL": "mock"},
        ),
    }[client]


def bring_loopback_up():
    set_flags, up = 0x8914, 0x1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def trust_hooks(program):
    """Does what a person does in Codex's `/hooks`, with the hashes that Codex itself gives."""
    requests = [
        {"id": 0, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}},
        {"method": "initialized"},
        {"id": 1, "method": "hooks/list", "params": {"cwds": [os.getcwd()]}},
    ]
    with subprocess.Popen([program, "app-server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        print(*map(json.dumps, requests), sep="\n", file=server.stdin, flush=True)
        answer = next(each for each in map(json.loads, server.stdout) if each.get("id") == 1)
    with open(os.path.expanduser("~/.codex/config.toml"), "a") as config:
        for hook in answer["result"]["data"][0]["hooks"]:
            config.write(f'\n[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')


def main(client, program):
    calls, told = json.load(sys.stdin), []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))

            def next_call(results):
                if len(results) > len(told):
                    told[:] = results
                return len(results), next(iter(calls[len(results) :]), None)

            events = globals()[client](request, next_call)
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in events:
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    bring_loopback_up()
    if client == "codex":
        trust_hooks(program)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    arguments, variables = launch(client, f"http://127.0.0.1:{server.server_port}")
    subprocess.run(
        [program, *arguments], env=os.environ | variables, stdin=subprocess.DEVNULL, stdout=sys.stderr, timeout=150
    )
    json.dump([each if isinstance(each, str) else json.dumps(each) for each in told], sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
