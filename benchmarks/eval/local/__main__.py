"""Serves Chat Completions on loopback, one request at a time: python -m benchmarks.eval.local PORT FOLDER"""

import functools
import json
import re
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from huggingface_hub import snapshot_download
from jinja2.sandbox import SandboxedEnvironment
from tokenizers import Tokenizer

from benchmarks.eval.local import MODEL
from benchmarks.eval.local.decoder import Decoder

CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)


def message(text: str, turn: int) -> dict:
    """A call that is not JSON stays in the text, as it does with other servers."""
    calls = []

    def take(match: re.Match) -> str:
        try:
            call = json.loads(match[1], strict=False)
            name, arguments = call["name"], call["arguments"]
        except (ValueError, KeyError, TypeError):
            return match[0]
        function = {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
        calls.append({"id": f"call{turn}_{len(calls)}", "type": "function", "function": function})
        return ""

    content = CALL.sub(take, text).strip()
    return {"role": "assistant", "content": content} | ({"tool_calls": calls} if calls else {})


def serve(port: int, folder: Path) -> None:
    snapshot_download(MODEL, local_dir=folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    jinja = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    jinja.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    template = jinja.from_string((folder / "chat_template.jinja").read_text())
    decoder = Decoder(folder)

    @functools.cache
    def complete(prompt: str, opening: str, limit: int, turn: int) -> dict:
        read = list(tokenizer.encode(prompt + opening).ids)
        written, ended = decoder.complete(read, limit)
        text = opening + tokenizer.decode(written)
        choice = {"message": message(text, turn), "finish_reason": "stop" if ended else "length"}
        return {"choices": [choice], "usage": {"prompt_tokens": len(read), "completion_tokens": len(written)}}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompt = template.render(messages=request["messages"], tools=request["tools"], add_generation_prompt=True)
            forced = request["tool_choice"]["function"]["name"] if "tool_choice" in request else None
            opening = f'<tool_call>\n{{"name": "{forced}", "arguments": {{"' if forced else ""
            reply = complete(prompt, opening, request["max_completion_tokens"], len(request["messages"]))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    HTTPServer(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__":
    serve(int(sys.argv[1]), Path(sys.argv[2]))
