"""A stdio MCP server that does what a test tells it, in Python. It shares no code with the product.

Its second argument is run at the start. Its tools `read` and `write` run their `code` argument, each call in a
thread, and answer with the variable `answer`; `...` is no answer. Whatever arrives is appended to the file
that the first argument names.
"""

import json
import os
import sys
import threading
import time

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("read", "write")]
_writing = threading.Lock()


def raw(data):
    with _writing:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def send(**message):
    raw(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def until(path):
    while not os.path.exists(path):
        time.sleep(0.01)


def _call(id, params):
    scope = {**globals(), "id": id, "params": params, "answer": "ok", **params["arguments"]}
    exec(scope.get("code", ""), scope)
    if scope["answer"] is not ...:
        send(id=id, result={"content": [{"type": "text", "text": json.dumps(scope["answer"])}]})


def _serve(journal):
    for line in sys.stdin.buffer:
        journal.write(line)
        message = json.loads(line)
        method, id = message.get("method"), message.get("id")
        if method == "initialize":
            info = {"name": "puppet", "version": "1"}
            send(id=id, result={"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info})
        elif method == "tools/list":
            send(id=id, result={"tools": TOOLS})
        elif method == "tools/call":
            threading.Thread(target=_call, args=[id, message["params"]], daemon=True).start()
        elif method and id is not None:
            send(id=id, error={"code": -32601, "message": "Method not found"})


if __name__ == "__main__":
    with open(sys.argv[1], "ab", buffering=0) as journal:
        journal.write(json.dumps({"method": "started", "pid": os.getpid(), "at": time.monotonic()}).encode() + b"\n")
        exec(sys.argv[2])
        _serve(journal)
