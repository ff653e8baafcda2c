"""A PostgreSQL database behind a real server and a proxy, with a way round both to see what it really holds."""

import json
import subprocess
from collections import Counter

from cutonce.calls.changes import UNKNOWN, difference
from tests.support.programs import PATH, need

_DUMP = """
SELECT format('SELECT to_json(%L || ROW(t.*)::text) FROM ONLY %s t', relname, oid::regclass) FROM pg_class
WHERE relkind = 'r' AND oid >= 16384 ORDER BY relname \\gexec
"""


def psql(url, sql):
    command = [need("psql"), url, "-qAt", "-v", "ON_ERROR_STOP=1"]
    done = subprocess.run(command, input=sql, capture_output=True, text=True, env={"PGCLIENTENCODING": "UTF8"})
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def backend(pack, url):
    if pack == "dbhub":
        return {"pack": pack, "command": need("dbhub"), "env": {"DSN": url, "PATH": PATH}}
    return {"pack": pack, "command": need("postgres-mcp"), "env": {"DATABASE_URI": url}}


class Database:
    def __init__(self, guarded, url):
        self.guarded, self.url = guarded, url

    @classmethod
    async def start(cls, guard, pack, url, *, policy="", user="test", **keys):
        backends = json.dumps({"db": backend(pack, url.replace("test@", f"{user}@")) | keys})
        return cls(await guard(f"version: 1\nbuiltins: [apply, script, undo]\nbackends: {backends}", policy), url)

    def psql(self, sql):
        return psql(self.url, sql)

    def dump(self):
        """Every row of every table, as text."""
        return Counter(self.psql(_DUMP).splitlines())

    async def plan(self, sql):
        return await self.guarded.call("execute_sql", sql=sql)

    async def record(self, plan):
        return await self.guarded.ledger.plans.get(plan["planId"])

    async def apply(self, plan):
        """The answer to an offered plan, as JSON if it is JSON."""
        assert plan["status"] in ("planned", "needs_confirmation", "needs_approval"), plan
        if plan["status"] == "needs_approval":
            await self.guarded.approve(plan["confirmToken"])
        text = (await self.guarded.result("apply", planId=plan["planId"]))["content"][0]["text"]
        return json.loads(text) if text.startswith("{") else {"text": text}

    async def check_as_shown(self, plan):
        """What was read back is what was planned. New rows are paired by their values, as they had no keys."""
        [step] = await self.guarded.ledger.steps(plan["planId"])
        planned = (await self.record(plan)).changes or []
        unknown = {name for each in planned for name, value in (each["after"] or {}).items() if value == UNKNOWN}

        def in_order(changes):
            return sorted(
                changes, key=lambda each: str([v for k, v in (each["after"] or {}).items() if k not in unknown])
            )

        assert difference(in_order(planned), in_order(step.changes or [])) is None, plan

    async def write(self, sql):
        """Returns the id of the run."""
        answer = await self.apply(plan := await self.plan(sql))
        assert "rows" in answer, (sql, plan, answer)
        return plan["planId"]

    async def undo(self, run):
        plan = await self.guarded.call("undo", planId=run)
        return await self.apply(plan) if "reason" not in plan or plan["status"].startswith("needs") else plan
