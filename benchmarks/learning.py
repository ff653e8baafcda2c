"""Scores `learn` on real MCP servers: fills each with a few things, drafts a pack, and runs `verify` on every draft.

    python -m benchmarks.learning [--verbose] [SERVER]...

Each file in benchmarks/servers has a server's `package`, which is installed into .tools/learning, and its `backend`.
`setup` is a command to run first. `seed` fills the server, and `keep` names a pattern in an answer as `$name`.
`calls` has a call of each update and creation whose thing can be read by key. `watch` has other reads, which must also
show the same after each undo.
"""

import asyncio
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from string import Template

import click
import yaml

from cutonce.authoring.sandbox import sandboxed
from cutonce.backends.launcher import Launcher
from cutonce.calls.answers import Result
from cutonce.calls.caller import LOCAL
from cutonce.policy.loading import load
from tests.support.gitea import gitea_server
from tests.support.processes import run
from tests.support.programs import PATH, TOOLS

SERVERS = Path(__file__).with_name("servers")


def installed(name):
    """The folder of the server's programs."""
    spec, folder = yaml.safe_load((SERVERS / f"{name}.yaml").read_text()), TOOLS / "learning" / name
    programs = folder / ("node_modules/.bin" if "npm" in spec["package"] else "bin")
    if not (programs / spec["backend"]["command"]).exists():
        if "npm" in spec["package"]:
            install = ["npm", "install", "--silent", "--no-package-lock", "--prefix", folder, *spec["package"]["npm"]]
        else:
            subprocess.run([TOOLS / "postgres-mcp/bin/python", "-m", "venv", folder], check=True)  # Python 3.12.
            install = [programs / "pip", "install", "--quiet", *spec["package"]["pypi"]]
        subprocess.run(install, check=True, env=os.environ | {"PATH": PATH})
    return programs


async def score(name, programs, folder, **names):
    """`names` fill the file's `$name`s. A draft of a delete has no undo, so it is counted and not verified."""

    def part(key):
        return yaml.safe_load(Template((SERVERS / f"{name}.yaml").read_text()).safe_substitute(names)).get(key, [])

    def policy(rules=(), **more):
        backend = part("backend") | more
        backend["command"] = str(programs / backend["command"])
        backend["env"] = backend.get("env", {}) | {"HOME": str(folder), "PATH": PATH}
        written = {"version": 1, "ledger": "sqlite:///ledger.db", "backends": {"it": backend}, "rules": [*rules]}
        (folder / "cutonce.yaml").write_text(json.dumps(written))
        return load(folder / "cutonce.yaml")

    def cutonce(*args):
        return subprocess.run([sys.executable, "-m", "cutonce", *args], cwd=folder, capture_output=True, text=True)

    names["folder"] = folder
    if setup := part("setup"):
        own = {"HOME": str(folder), "PATH": PATH}
        await run(programs / setup[0], *setup[1:], cwd=folder, env=own, check=True)
    async with sandboxed(policy([{"tools": "*", "risk": "read"}]), Launcher()) as executor:
        await executor.settled(["it"])
        for i in range(len(part("seed"))):
            call = part("seed")[i]
            answer = Result((await executor.call(call["tool"], call["args"], LOCAL)).result)
            assert answer.ok, answer.text
            names |= {key: re.search(pattern, answer.text)[0] for key, pattern in call.get("keep", {}).items()}

    policy()
    learned = cutonce("learn", "it")
    assert learned.returncode == 0, learned.stderr
    (folder / "pack.yaml").write_text(learned.stdout)
    resources = policy(pack="pack.yaml").policy.resources.values()
    verbs = {tool.call.removeprefix("it."): verb for each in resources for verb, _, tool in each.writes()}
    calls, report = [each for each in part("calls") if each["tool"] in verbs], []
    assert {each["tool"] for each in calls} >= {tool for tool in verbs if verbs[tool] != "delete"}, learned.stdout
    previews = [each for each in calls if f"\n{each['tool']} gets a preview and no undo" in learned.stderr]
    calls = [each for each in calls if each not in previews]
    if calls:
        (folder / "verify.yaml").write_text(
            json.dumps({"policy": "cutonce.yaml", "calls": calls, "watch": part("watch")})
        )
        verified = cutonce("verify", "verify.yaml", "--yes", "--json")
        assert verified.stdout, verified.stderr
        report = json.loads(verified.stdout)
    failures = {each["tool"]: each["failures"] for each in report if not each["passed"]}
    unasked = [{"tools": f"it.{each['tool']}", "risk": "reversible"} for each in previews]
    amiss = previews and await unconfirmed(previews, policy(unasked, pack="pack.yaml"))
    return {
        "writes": int(re.search(r"Writes: (\d+)", learned.stderr)[1]),
        "drafted": len(verbs),
        "readable": len(part("calls")),
        "with an undo": len(calls),
        "verified": len(calls) - len(failures),
        "preview only": len(previews),
        "confirmed": len(previews) - len(amiss),
        # Something stayed, and neither the call nor the undo said so.
        "false undone": sum(not re.match("Not |The call |The undo ", each[0]) for each in failures.values()),
    }, learned.stdout + learned.stderr + yaml.safe_dump([failures, amiss], width=200)


async def unconfirmed(calls, file):
    """Makes each creation. Gives those whose plan hid the lack of an undo, or whose new thing was not read back."""
    found = []
    async with sandboxed(file, Launcher()) as executor:
        await executor.settled(["it"])
        for call in calls:
            plan = Result((await executor.call(call["tool"], call["args"], LOCAL)).result).data
            await executor.call(call["tool"], call["args"] | {"dryRun": False}, LOCAL)
            steps = await executor.runtime.ledger.steps(plan["planId"])
            made = [each for step in steps if step.state == "done" and not step.error for each in step.changes]
            if "cannot be undone" not in plan["notice"] or [each["action"] for each in made] != ["create"]:
                found.append({call["tool"]: [plan["notice"], *(step.error for step in steps)]})
    return found


@click.command(help=__doc__)
@click.argument("servers", nargs=-1, type=click.Choice(sorted(each.stem for each in SERVERS.glob("*.yaml"))))
@click.option("--verbose", is_flag=True, help="Show each pack, what was left out, and what failed.")
def main(servers, verbose):
    for name in servers or sorted(each.stem for each in SERVERS.glob("*.yaml")):
        with contextlib.ExitStack() as stack:
            folder, names = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
            if name == "gitea-mcp":
                gitea = stack.enter_context(gitea_server())
                gitea.api("POST", "/user/repos", {"name": "shop", "auto_init": True})
                names = {"url": gitea.url, "token": gitea.token}
            counts, details = asyncio.run(score(name, installed(name), folder, **names))
        print(details * verbose + f"{name}: " + ", ".join(f"{label} {count}" for label, count in counts.items()))


if __name__ == "__main__":
    main()
