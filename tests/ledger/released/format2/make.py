"""Has the released commit 3c68d72 write a ledger and checkpoints on each database, and saves them here.

`<database>.sql` is the dump, and `<database>.tar.gz` has the files and the checkpoints. `<database>.json` is what the
release printed, and the backend's state. To add a case, install that commit as `../make.py` says, and run:

    .venv/bin/python -m tests.ledger.released.format2.make ../released
"""

import asyncio
import contextlib
import json
import os
import sqlite3
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.ledger.released.format2.site import CHECKPOINTS, FILES, HERE, PROJECT, site_in
from tests.ledger.released.make import python_of, save_dump
from tests.support.postgres import postgres_server
from tests.support.processes import run
from tests.support.programs import need

RELEASE = "3c68d72"
GIT = {f"GIT_{who}_{what}": "a@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


async def write(database, url, folder, python):
    project, ids = folder / "project", {}
    for name, files in (("files", FILES), ("project", PROJECT), ("home", {})):
        (folder / name).mkdir()
        for file, content in files.items():
            (folder / name / file).write_bytes(content)

    async def read(*command):
        return json.loads(await site.cutonce(*command, "--json"))

    async def note(name):
        newest = "SELECT id FROM plans ORDER BY created_at DESC LIMIT 1"
        if database == "sqlite":
            with contextlib.closing(sqlite3.connect(folder / "ledger.db")) as connection:
                [ids[name]] = connection.execute(newest).fetchone()
        else:
            ids[name] = (await run(need("psql"), "-XAtc", newest, url, check=True)).stdout.strip()

    async def call(name, tool, **args):
        assert (await proxy.call(tool, **args))["status"] == "planned"
        with contextlib.suppress(json.JSONDecodeError):  # The filesystem server answers in words.
            await proxy.call(tool, **args, dryRun=False)
        await note(name)

    async def take_back(name, *command):
        await site.cutonce(*command, "--yes")
        await note(name)

    async def sh(command):
        await run("bash", "-ec", command, cwd=project, env=site.env | GIT, check=True)

    async def hooked(name, session, command, tool="Bash", **args):
        event = {"session_id": session, "cwd": str(project), "tool_name": tool, "tool_use_id": name}
        event["tool_input"] = args or {"command": command}
        for when in ("PreToolUse", "PostToolUse"):
            said = json.dumps(event | {"hook_event_name": when})
            done = await run(python, "-P", "-m", "cutonce", "hook", "claude", stdin=said, env=site.env)
            assert (done.returncode, done.stdout) == (0, ""), done
            if when == "PreToolUse":
                await sh(command)
        await note(name)

    async with site_in(folder, url, python) as site:
        site.env["PATH"] = f"{folder}:/usr/bin:/bin"  # The ledger records it.
        async with site.serving(folder / "cutonce.yaml") as proxy:
            await call("rewound", "align", unit="feed", floor=5)
            session = (await read("show", ids["rewound"]))["session"]
            await take_back("rewind", "rewind", session)
            await call("undone", "align", unit="video", floor=6)
            await take_back("undo", "undo", ids["undone"])
            await call("intent", "align", unit="home", floor=2)
            await call("write", "write_file", path=f"{folder}/files/notes.txt", content="tea\n")
            edits = [{"oldText": "two", "newText": "2"}]
            await call("edit", "edit_file", path=f"{folder}/files/list.txt", edits=edits)
            ids["waiting"] = (await proxy.call("disable_group", groupId="g1"))["confirmToken"]

        await sh("git init -q --template= -b main && git add . && git commit -qm first")
        try:
            await hooked("hook rewound", "earlier", "echo draft > draft.txt")
            await take_back("hook rewind", "rewind", "earlier")
            await hooked("hook undone", "coding", "rm main.py")
            await take_back("hook undo", "undo", ids["hook undone"])
            await hooked("move", "coding", "mv old.txt new.txt && rm logo.bin")
            await hooked(
                "save", "coding", "echo two > main.py", "Write", file_path=f"{project}/main.py", content="two\n"
            )
            await hooked("commit", "coding", "git add -A && git commit -qm second")
        finally:
            await site.cutonce("hook", "stop")
        plans = {name: await read("show", each) for name, each in ids.items()}
    said = {"folder": str(folder), "session": session, "floors": site.ads.floors, "plans": plans}
    (HERE / f"{database}.json").write_text(json.dumps(said, indent=1) + "\n")
    with tarfile.open(HERE / f"{database}.tar.gz", "w:gz") as archive:
        for name in ("files", "project", CHECKPOINTS):
            archive.add(folder / name, name)
    save_dump(url, HERE, RELEASE)


def main(checkout):
    python = python_of(checkout, RELEASE)
    with postgres_server() as postgres:
        for database in ("sqlite", "postgresql"):
            with tempfile.TemporaryDirectory() as folder:
                url = f"sqlite:///{folder}/ledger.db" if database == "sqlite" else postgres.new_database()
                asyncio.run(write(database, url, Path(os.path.realpath(folder)), python))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
