"""Runs a set of tasks in each arm, and compares the arms: python -m benchmarks.eval --help"""

import asyncio
import contextlib
import functools
import json
import os
import subprocess
from pathlib import Path

import aiohttp
import click

from benchmarks.eval import episode, local
from benchmarks.eval.arms import ARMS
from benchmarks.eval.services import Json
from benchmarks.eval.tasks import SETS, Task
from benchmarks.rig.servers import CUTONCE, PEERS, serving

HOME = PEERS / "eval"
REQUEST = {"temperature": 0, "max_completion_tokens": 256}


async def complete(http: aiohttp.ClientSession, url: str, fields: Json, request: Json) -> Json:
    body = {key: value for key, value in fields.items() if value is not None} | request
    try:
        async with http.post(f"{url.rstrip('/')}/chat/completions", json=body) as response:
            if not response.ok:
                raise click.ClickException(f"{url} answered {response.status}: {(await response.text())[:500]}")
            return await response.json()
    except aiohttp.ClientError as error:
        raise click.ClickException(f"No answer from {url}: {error}") from None


def local_model(port: str, _: Path) -> list[str]:
    return [str(HOME / "venv/bin/python"), "-m", local.__name__, port, str(HOME / Path(local.MODEL).name)]


async def evaluate(url: str | None, fields: Json, tasks: list[Task], files: dict[str, Path]) -> None:
    async with contextlib.AsyncExitStack() as stack:
        key = url and os.environ.get("OPENAI_API_KEY")
        if not url:
            click.echo(f"Starting {local.MODEL}. The first run downloads 700 MB.", err=True)
            url = (await stack.enter_async_context(serving(local_model))).url.replace("/mcp", "/v1")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        http = await stack.enter_async_context(aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout()))
        model = functools.partial(complete, http, url, fields)
        for name, path in files.items():
            arm, file = ARMS[name], stack.enter_context(path.open("w", buffering=1))
            for task in tasks:
                if not arm.kinds or task.kind in arm.kinds:
                    row = await episode.run(model, arm, task)
                    print(json.dumps(row), file=file)
                    click.echo(f"{name:8} {task.id:20} {'passed' if row['passed'] else 'failed'}", err=True)


def scripts(path: Path) -> str:
    messages = [each for line in path.read_text().splitlines() for each in json.loads(line)["messages"]]
    calls = [call["function"]["name"] for each in messages for call in each.get("tool_calls") or []]
    answers = [each["content"] for each in messages if each["role"] == "tool"]
    written = [answer for name, answer in zip(calls, answers, strict=True) if name == "script"]
    invalid = sum('"status":"invalid"' in each for each in written)
    return f"{len(written)} scripts, of which {invalid} were invalid"


@click.command()
@click.option("--url", help="An OpenAI-compatible endpoint, up to /v1. Its key is OPENAI_API_KEY.  [default: local]")
@click.option("--model", default=local.MODEL, show_default=True)
@click.option("--request", type=json.loads, default="{}", metavar="JSON", help="More fields. A null removes one.")
@click.option("--set", "tasks", type=click.Choice(list(SETS)), default="held-out", show_default=True)
@click.option("--arm", "arms", type=click.Choice(list(ARMS)), multiple=True, help="Repeatable.  [default: all]")
@click.option("--only", default="", metavar="TEXT", help="Only tasks with this in their id.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default=HOME / "results")
def main(url: str | None, model: str, request: Json, tasks: str, arms: tuple[str, ...], only: str, out: Path) -> None:
    """Give a model tasks, directly and through the proxy. Each arm's episodes are saved as OUT/SET-ARM.jsonl."""
    if not (chosen := [task for task in SETS[tasks] if only in task.id]):
        raise click.UsageError(f"No task of the {tasks} set has `{only}` in its id.")
    out.mkdir(parents=True, exist_ok=True)
    files = {name: out / f"{tasks}-{name}.jsonl" for name in arms or ARMS}
    asyncio.run(evaluate(url, {"model": model} | REQUEST | request, chosen, files))
    for name, path in files.items():
        passed = [json.loads(line)["passed"] for line in path.read_text().splitlines()]
        click.echo(f"\n{name}: passed {sum(passed)} of {len(passed)}, with {scripts(path)}. See {path}")
        if "direct" in files and name != "direct" and not ARMS[name].kinds:
            click.echo(f"A is direct, and B is {name}.")
            subprocess.run([CUTONCE, "compare", files["direct"], path], check=True)


if __name__ == "__main__":
    main()
