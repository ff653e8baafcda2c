"""The first format. A released migration is never edited."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "plans",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.String(20), nullable=False) for name in ("state", "risk", "gate")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("caller", "tool", "call_key", "scope", "fingerprint")),
        *(sa.Column(name, sa.Text, unique=True) for name in ("live_key", "undoes")),
        *(sa.Column(name, sa.Text) for name in ("decided_by", "resolved_by", "reason", "owner")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("created_at", "expires_at")),
        *(sa.Column(name, sa.Double) for name in ("decided_at", "finished_at", "lease_until")),
        sa.Index("ix_plans_created_at", "created_at"),
        sa.Index("ix_plans_state", "state", "expires_at", "caller"),
    )
    op.create_table(
        "plan_contents",
        sa.Column("plan_id", sa.Text, sa.ForeignKey("plans.id", ondelete="CASCADE"), primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("roles", "args", "shown", "calls")),
        *(sa.Column(name, sa.Text) for name in ("impact", "answer")),
    )
    op.create_table(
        "steps",
        sa.Column("plan_id", sa.Text, sa.ForeignKey("plans.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("state", sa.String(20), nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("tool", "args", "shown")),
        *(sa.Column(name, sa.Text) for name in ("undo", "leaves", "error")),
    )
    op.create_table(
        "calls",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("at", "seconds")),
        sa.Column("error", sa.Boolean, nullable=False),
        sa.Column("result_bytes", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("caller", "tool", "status")),
        *(sa.Column(name, sa.Text) for name in ("target", "risk", "gate", "plan_id", "reason", "args")),
        *(sa.Column(name, sa.Text) for name in ("roles", "outline", "catalog")),
        sa.Index("ix_calls_at", "at"),
    )
    op.create_table(
        "catalogs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("snapshot", sa.Text, nullable=False),
    )
    op.create_table(
        "passes",
        sa.Column("digest", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("kind", "name")),
        sa.Column("seal", sa.Text),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
