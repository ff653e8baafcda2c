"""How long a client waits for a hook, against starting Python at all. Run it as `python -m benchmarks.hooks`."""

import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cutonce_adapters.hooks.clients import CLIENTS

ROUNDS = 40
FILES = 1000
CUTONCE = str(Path(sys.executable).with_name("cutonce"))


def timed(command: str | list[str], event: dict[str, object] | None = None) -> float:
    """In milliseconds. A client runs the installed command through a shell."""
    data, started = json.dumps(event).encode(), time.perf_counter()
    done = subprocess.run(command, shell=isinstance(command, str), input=data, capture_output=True, check=True)
    assert not done.stdout, done.stdout
    return (time.perf_counter() - started) * 1000


def measure(home: Path) -> dict[str, list[float]]:
    project = home / "project"
    for i in range(FILES):
        (file := project / str(i // 20) / f"{i}.txt").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{i}\n" * 100)
    git = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm first"
    subprocess.run(git, shell=True, cwd=project, check=True)
    subprocess.run([CUTONCE, "hook", "install", "claude"], check=True, capture_output=True)
    claude = CLIENTS["claude"]
    hook = json.loads(claude.settings().read_text())["hooks"][claude.opening][0]["hooks"][0]["command"]

    times: dict[str, list[float]] = {}
    for i in range(ROUNDS):

        def event(command: str, i: int = i) -> dict[str, object]:
            return claude.event(command, str(project), "benchmark") | {"tool_use_id": f"{command} {i}"}

        reading = event("read") | {"tool_name": "Read", "tool_input": {"file_path": "0/0.txt"}}
        row = {
            "`python -c pass`": timed([sys.executable, "-c", "pass"]),
            "Before a file is read": timed(hook, reading),
            "Before `git log \\| head`": timed(hook, event("git log | head")),
            "The same, as plain `cutonce hook claude`": timed([CUTONCE, "hook", "claude"], event("git log |head")),
            "Before a write": timed(hook, event("make")),
        }
        (project / "0/0.txt").write_text(f"round {i}")
        row["After it"] = timed(hook, event("make") | {"hook_event_name": "PostToolUse"})
        for name, each in row.items():
            times.setdefault(name, []).append(each)
    subprocess.run([CUTONCE, "hook", "stop"], check=True, capture_output=True)
    return times | {"The first event, which starts the resident": [timed(hook, event("ls"))]}


def main() -> None:
    for folder in ("proxy", "adapters"):  # As an installation has it.
        compileall.compile_dir(Path(__file__).parents[1] / folder, quiet=2)
    with tempfile.TemporaryDirectory() as home:
        for name in ("CLAUDE_CONFIG_DIR", "CUTONCE_LEDGER", "XDG_STATE_HOME"):
            os.environ.pop(name, None)
        os.environ["HOME"] = home
        try:
            medians = {name: statistics.median(each) for name, each in measure(Path(home)).items()}
        finally:
            subprocess.run([CUTONCE, "hook", "stop"], check=True, capture_output=True)
    floor = next(iter(medians.values()))
    print("| | ms | Times Python's start |\n|---|--:|--:|")
    for name, each in medians.items():
        print(f"| {name} | {each:,.0f} | {each / floor:.1f} |")


if __name__ == "__main__":
    main()
