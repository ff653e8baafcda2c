"""The third format.

Each part is one function, which adds its own columns and converts its own rows. A part names the columns that it uses
with `sa.table`, because `tables.py` describes only the latest format.
"""

import re
from typing import Any

import sqlalchemy as sa
from alembic import op

from cutonce.values.digests import digest
from cutonce_adapters.wire import decode, encode, member

revision = "3"
down_revision = "2"

_HOLE = re.compile(r"\$\{\{\s*(.*?)\s*\}\}", re.S)


def upgrade() -> None:
    add_changes()
    add_subjects()
    add_waiters()
    add_large_values()
    add_cut_results()
    add_totals()
    type_undos()
    link_undos()
    op.create_index("ix_events_kind", "events", ["kind", "at"])


def add_changes() -> None:
    for table in ("plan_contents", "steps"):
        op.add_column(table, sa.Column("changes", sa.Text))


def add_large_values() -> None:
    op.create_table(
        "large_values",
        sa.Column("plan_id", sa.Text, sa.ForeignKey("plans.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("searched", sa.Boolean, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
    )


def add_cut_results() -> None:
    op.create_table(
        "cut_results",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("caller", "value")),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
    )


def add_totals() -> None:
    name = sa.Column("name", sa.Text, primary_key=True)
    op.create_table("totals", name, sa.Column("n", sa.BigInteger, nullable=False))


def add_waiters() -> None:
    op.add_column("locks", sa.Column("waiting_since", sa.Double))


def add_subjects() -> None:
    """Format 1 kept no subject, which is what tells that two writes changed the same thing."""
    steps, connection = (
        sa.table("steps", *map(sa.column, ("plan_id", "number", "args", "undo", "subject"))),
        op.get_bind(),
    )
    keys = sa.select(steps.c.plan_id, steps.c.number).where(steps.c.subject.is_(None))
    for plan_id, number in connection.execute(keys).all():
        this = (steps.c.plan_id == plan_id) & (steps.c.number == number)
        row = connection.execute(sa.select(steps.c.args, steps.c.undo).where(this)).one()
        args, undo = decode(row.args), decode(row.undo or '{"steps": []}')
        # Only a policy knows which of an undo's calls write. A read has an id, and is not the last.
        calls = [each for each in undo["steps"] if "call" in each]
        writes = [_filled(each.get("with"), undo["scope"]) for each in calls if "id" not in each or each is calls[-1]]
        agreed = [name for name in args if any(isinstance(w, dict) and (name, args[name]) in w.items() for w in writes)]
        hashed = {name: digest(value)[:16] for name, value in args.items()}
        subject = {"touches": [], "args": hashed, "agreed": agreed, "snapshot": True}
        connection.execute(steps.update().where(this).values(subject=encode(subject).decode()))


def _filled(template: Any, scope: dict[str, Any]) -> Any:
    """A stored undo has the value of each hole that was known at its write, under `=` and the hole's source."""
    if isinstance(template, dict):
        return {name: _filled(each, scope) for name, each in template.items()}
    if isinstance(template, list):
        return [_filled(each, scope) for each in template]
    if not isinstance(template, str):
        return template
    if (hole := _HOLE.match(template)) and hole[0] == template:
        return scope.get(f"={hole[1]}", template)
    return _HOLE.sub(lambda hole: str(scope.get(f"={hole[1]}", hole[0])), template)


def link_undos() -> None:
    """An undo named its run in `plans.undoes`. The column stays, unused, as SQLite cannot drop a unique one."""
    plans, connection = sa.table("plans", *map(sa.column, ("id", "undoes", "state"))), op.get_bind()
    contents = sa.table("plan_contents", sa.column("plan_id"), sa.column("rewind"))
    steps = sa.table("steps", *map(sa.column, ("plan_id", "state", "undo", "undone_by", "reverts")))
    for undo, run, state in connection.execute(sa.select(plans).where(plans.c.undoes.is_not(None))).all():
        rewind = encode({"runs": [run], "finishes": [], "process": None}).decode()
        connection.execute(contents.update().filter_by(plan_id=undo, rewind=None).values(rewind=rewind))
        reverts = encode({"run": run, "steps": []}).decode()
        connection.execute(steps.update().filter_by(plan_id=undo, reverts=None).values(reverts=reverts))
        if state == "applied":  # Format 1 did not say so in the run's own steps.
            taken = steps.update().where(steps.c.undo.is_not(None), steps.c.state.in_(["done", "undone"]))
            connection.execute(taken.filter_by(plan_id=run, undone_by=None).values(state="undone", undone_by=undo))


def type_undos() -> None:
    """Checkpoints were frozen into steps, and a file's texts were found in its undo whenever they were needed."""
    names = ("args", "shown", "undo", "undo_calls", "subject", "changes")
    steps, connection = sa.table("steps", *map(sa.column, ("plan_id", "number", *names))), op.get_bind()
    # One row at a time, as each may hold a file.
    keys = sa.select(steps.c.plan_id, steps.c.number).where(steps.c.undo.is_not(None))
    for plan_id, number in connection.execute(keys).all():
        this = (steps.c.plan_id == plan_id) & (steps.c.number == number)
        row = connection.execute(sa.select(*(steps.c[name] for name in names)).where(this)).one()
        step = {name: each and decode(each) for name, each in zip(names, row, strict=True)}
        if values := {name: encode(each).decode() for name, each in (_checkpoints(step) or _edit(step)).items()}:
            connection.execute(steps.update().where(this).values(values))


def _checkpoints(step: dict[str, Any]) -> dict[str, Any]:
    undo = step["undo"]
    if [each.get("call") for each in undo["steps"]] != ["client.conflicts", None, "client.revert"]:
        return {}
    [span] = undo["scope"].get("=[result.data.span]", [None])
    return {"undo": {"project": step["args"]["project"], "checkpoints": span, "resumable": undo.get("resumable")}}


def _edit(step: dict[str, Any]) -> dict[str, Any]:
    files = [each for each in (step["subject"] or {}).get("touches", ()) if each.startswith("/")]
    args, undos = step["args"], [call["args"] for call in step["undo_calls"] or ()]
    if len(files) != 1 or len(undos) != 1 or "path" not in args or step["shown"] != args:
        return {}
    old, new = undos[0].get("content"), args.get("content", member(step["undo"]["scope"], "edited").get("text"))
    is_new = undos[0].get("source") == args["path"]
    if not isinstance(new, str) or not (is_new or (isinstance(old, str) and "[redacted]" not in old)):
        return {}
    sides = {"action": "create", "before": None} if is_new else {"action": "update", "before": {"text": old}}
    return {"changes": [{"resource": f"file{files[0]}", **sides, "after": {"text": new}}]}
