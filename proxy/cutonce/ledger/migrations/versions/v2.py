"""The second format. It only adds, so every row of the first stays as it is."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_index("ix_plans_call_key", "plans", ["call_key", "state", "finished_at"])
    op.create_index("ix_plans_finished_at", "plans", ["finished_at"])
    for name in ("locks", "subject", "notice", "policy", "request", "terms"):
        op.add_column("plan_contents", sa.Column(name, sa.Text))
    op.add_column("plan_contents", sa.Column("planned_at", sa.Double))
    for name in ("subject", "undo_calls", "undone_by"):
        op.add_column("steps", sa.Column(name, sa.Text))
    for table, name in (("plan_contents", "origin"), ("plan_contents", "rewind"), ("steps", "reverts")):
        op.add_column(table, sa.Column(name, sa.Text))
    for table in ("plans", "calls"):
        op.add_column(table, sa.Column("session", sa.Text))
    op.add_column("calls", sa.Column("standing", sa.Text))
    if op.get_bind().dialect.name == "sqlite":  # Or it would use the ids of deleted calls again.
        with op.batch_alter_table("calls", recreate="always", table_kwargs={"sqlite_autoincrement": True}):
            pass
    op.create_table(
        "horizons", sa.Column("source", sa.Text, primary_key=True), sa.Column("last_id", sa.BigInteger, nullable=False)
    )
    op.create_index("ix_plans_session", "plans", ["session"])
    op.create_table(
        "sessions",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("caller", "id")),
        *(sa.Column(name, sa.Text) for name in ("client", "folder", "proxies")),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("last_at", sa.Double),
        sa.Column("link", sa.Text, unique=True),
        sa.Column("alias", sa.Text, index=True),
    )
    op.create_table(
        "open_calls",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("plan_id", sa.Text, sa.ForeignKey("plans.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("opening", sa.Text, nullable=False),
    )
    op.create_table(
        "locks",
        sa.Column("holder", sa.Text, primary_key=True),
        sa.Column("names", sa.Text, nullable=False),
        sa.Column("plan_id", sa.Text),
        sa.Column("lease_until", sa.Double),
    )
    op.add_column("passes", sa.Column("roles", sa.Text))
    op.create_table(
        "events",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("at", sa.Double, nullable=False, index=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("plan_id", sa.Text, index=True),
        *(sa.Column(name, sa.Text) for name in ("who", "route", "reason", "details")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "deliveries",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("topic", "channel")),
        sa.Column("backend_ids", sa.Text, nullable=False),
        sa.Column("heard", sa.BigInteger, nullable=False),
        sa.Column("lone_event", sa.BigInteger),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.Column("receipt", sa.Text),
    )
    op.create_table(
        "grants",
        sa.Column("id", sa.Text, primary_key=True),
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("plan_id", "caller", "backend_ids", "covers", "roles", "granted_by")
        ),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("created_at", "expires_at")),
        sa.Column("session", sa.Text),
        sa.Column("times", sa.Integer),
    )
    op.create_table(
        "spends",
        sa.Column("plan_id", sa.Text, nullable=False, index=True),
        sa.Column("number", sa.Integer),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("budget", "account", "backend")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("amount", "at", "until")),
        sa.Index("ix_spends_budget", "budget", "account", "at"),
    )
    op.create_table(
        "freezes",
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("who", sa.Text, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("reason", "caller", "backend", "plan_id", "deployment", "digests")),
    )
    op.create_table(
        "answered",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("session", "tool")),
        sa.Column("at", sa.Double, nullable=False),
    )
    op.create_table(
        "tokens",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("sealed", sa.Text, nullable=False),
        sa.Column("wanted", sa.Text),
        *(sa.Column(name, sa.Double) for name in ("lease_until", "expires_at")),
    )
