"""The current schema. A change here needs a migration, and a test holds the two together."""

from enum import StrEnum
from typing import Any, NamedTuple

import sqlalchemy as sa

from cutonce.ledger.records import State, StepState
from cutonce.policy.fields import Gate, Risk
from cutonce_adapters.wire import decode, encode

VERSION = "3"


class Abridged(NamedTuple):
    """A document whose large parts are in `large_values`. It is stored after an `@`, with which no JSON starts."""

    plan_id: str
    rest: list[Any]
    """The document, as the one item, with null in each gap."""
    gaps: list[tuple[list[Any], str]]
    """The path and the digest of each part."""


class Document(sa.TypeDecorator[Any]):
    """JSON in a text column, which unlike `jsonb` keeps NULs, key order and long integers."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Any) -> str | None:
        return None if value is None else ("@" if isinstance(value, Abridged) else "") + encode(value).decode()

    def process_result_value(self, value: Any, dialect: Any) -> Any:
        return None if value is None else Abridged(*decode(value[1:])) if value.startswith("@") else decode(value)


def storable(text: str) -> str:
    """PostgreSQL cannot store a NUL. Neither database can store the surrogates that stand for non-UTF-8 bytes."""
    return text.replace("\0", "\u2400").encode(errors="replace").decode()


class Words(sa.TypeDecorator[str]):
    """Text from outside."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Any) -> str | None:
        return value and storable(value)


def _choice(kind: type[StrEnum]) -> sa.Enum:
    return sa.Enum(kind, native_enum=False, length=20, values_callable=lambda members: [each.value for each in members])


metadata = sa.MetaData()

plans = sa.Table(
    "plans",
    metadata,
    sa.Column("id", Words, primary_key=True),
    sa.Column("state", _choice(State), nullable=False),
    sa.Column("caller", Words, nullable=False),
    sa.Column("tool", Words, nullable=False),
    sa.Column("call_key", sa.Text, nullable=False),
    sa.Column("live_key", sa.Text, unique=True),
    sa.Column("scope", Document, nullable=False, key="backend_ids"),
    sa.Column("risk", _choice(Risk), nullable=False),
    sa.Column("gate", _choice(Gate), nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False, index=True),
    sa.Column("expires_at", sa.Double, nullable=False),
    sa.Column("decided_by", Words),
    sa.Column("decided_at", sa.Double),
    sa.Column("resolved_by", Words),
    sa.Column("finished_at", sa.Double, index=True),
    sa.Column("reason", Words),
    sa.Column("owner", sa.Text),
    sa.Column("lease_until", sa.Double),
    sa.Column("session", Words, index=True),
    # Previews that were never applied stay `pending` until retention, so what is open is found by its expiry.
    sa.Index("ix_plans_state", "state", "expires_at", "caller"),
    sa.Index("ix_plans_call_key", "call_key", "state", "finished_at"),
)

# Apart from `plans`, because SQLite rewrites a whole row to renew a lease, and these grow with the plan.
contents = sa.Table(
    "plan_contents",
    metadata,
    sa.Column("plan_id", Words, sa.ForeignKey("plans.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("roles", Document, nullable=False),
    sa.Column("args", Document, nullable=False),
    sa.Column("shown", Document, nullable=False),
    sa.Column("calls", Document, nullable=False),
    sa.Column("impact", Document),
    sa.Column("answer", Document),
    sa.Column("locks", Document),
    sa.Column("subject", Document),
    sa.Column("notice", Words),
    sa.Column("policy", Words),
    sa.Column("request", Document),
    sa.Column("terms", Document),
    sa.Column("planned_at", sa.Double),
    sa.Column("origin", Document),
    sa.Column("rewind", Document),
    sa.Column("changes", Document),
)

steps = sa.Table(
    "steps",
    metadata,
    sa.Column("plan_id", Words, sa.ForeignKey("plans.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("state", _choice(StepState), nullable=False),
    sa.Column("tool", Words, nullable=False),
    sa.Column("args", Document, nullable=False),
    sa.Column("shown", Document, nullable=False),
    sa.Column("undo", Document),
    sa.Column("leaves", Words),
    sa.Column("error", Words),
    sa.Column("subject", Document),
    sa.Column("undo_calls", Document),
    sa.Column("undone_by", sa.Text),
    sa.Column("reverts", Document),
    sa.Column("changes", Document),
)

large_values = sa.Table(
    "large_values",
    metadata,
    sa.Column("plan_id", Words, sa.ForeignKey("plans.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("searched", sa.Boolean, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
)

locks = sa.Table(
    "locks",
    metadata,
    sa.Column("holder", sa.Text, primary_key=True),
    sa.Column("names", Document, nullable=False),
    sa.Column("plan_id", sa.Text),
    sa.Column("lease_until", sa.Double),
    sa.Column("waiting_since", sa.Double),
)

open_calls = sa.Table(
    "open_calls",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("plan_id", Words, sa.ForeignKey("plans.id", ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("opening", Document, nullable=False),
)

calls = sa.Table(
    "calls",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("at", sa.Double, nullable=False, index=True),
    sa.Column("caller", Words, nullable=False),
    sa.Column("tool", Words, nullable=False),
    sa.Column("target", Words),
    sa.Column("risk", sa.Text),
    sa.Column("gate", sa.Text),
    sa.Column("status", Words, nullable=False),
    sa.Column("error", sa.Boolean, nullable=False),
    sa.Column("seconds", sa.Double, nullable=False),
    sa.Column("result_bytes", sa.Integer, nullable=False),
    sa.Column("plan_id", sa.Text),
    sa.Column("reason", Words),
    sa.Column("args", sa.Text),
    sa.Column("roles", sa.Text),
    sa.Column("outline", sa.Text),
    sa.Column("catalog", sa.Text),
    sa.Column("standing", sa.Text),
    sa.Column("session", Words),
    sqlite_autoincrement=True,
)

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("caller", Words, primary_key=True),
    sa.Column("id", Words, primary_key=True),
    sa.Column("client", Words),
    sa.Column("folder", Words),
    sa.Column("started_at", sa.Double, nullable=False),
    sa.Column("last_at", sa.Double),
    sa.Column("link", Words, unique=True),
    sa.Column("proxies", Document),
    sa.Column("alias", Words, index=True),
)

catalogs = sa.Table(
    "catalogs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("snapshot", Document, nullable=False),
)

passes = sa.Table(
    "passes",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", Words, nullable=False),
    sa.Column("seal", sa.Text),
    sa.Column("roles", Document),
    sa.Column("expires_at", sa.Double, nullable=False),
)

events = sa.Table(
    "events",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("at", sa.Double, nullable=False, index=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("plan_id", sa.Text, index=True),
    sa.Column("who", Words),
    sa.Column("route", sa.Text),
    sa.Column("reason", Words),
    sa.Column("details", Document),
    sa.Index("ix_events_kind", "kind", "at"),
    sqlite_autoincrement=True,  # An id is never used again, so a reader can resume after one.
)

horizons = sa.Table(
    "horizons",
    metadata,
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("last_id", sa.BigInteger, nullable=False),
)
"""For `calls` and for `events`, the highest id that retention has deleted."""

totals = sa.Table(
    "totals", metadata, sa.Column("name", sa.Text, primary_key=True), sa.Column("n", sa.BigInteger, nullable=False)
)
"""How many decisions there have been of each kind, and undos with each outcome. Retention leaves them."""

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("topic", sa.Text, primary_key=True),
    sa.Column("channel", sa.Text, primary_key=True),
    sa.Column("backend_ids", Document, nullable=False),
    sa.Column("heard", sa.BigInteger, nullable=False),
    sa.Column("lone_event", sa.BigInteger),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("due_at", sa.Double, nullable=False),
    sa.Column("receipt", Document),
)

grants = sa.Table(
    "grants",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("plan_id", sa.Text, nullable=False),
    sa.Column("caller", Words, nullable=False),
    sa.Column("session", Words),
    sa.Column("backend_ids", Document, nullable=False),
    sa.Column("covers", Document, nullable=False),
    sa.Column("roles", Document, nullable=False),
    sa.Column("granted_by", Words, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
    sa.Column("times", sa.Integer),
)

spends = sa.Table(
    "spends",
    metadata,
    sa.Column("plan_id", sa.Text, nullable=False, index=True),
    sa.Column("number", sa.Integer),
    sa.Column("budget", sa.Text, nullable=False),
    sa.Column("account", Words, nullable=False),
    sa.Column("backend", sa.Text, nullable=False),
    sa.Column("amount", sa.Double, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("until", sa.Double, nullable=False),
    sa.Index("ix_spends_budget", "budget", "account", "at"),
)

freezes = sa.Table(
    "freezes",
    metadata,
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("who", Words, nullable=False),
    sa.Column("reason", Words),
    sa.Column("caller", Words),
    sa.Column("backend", Words),
    sa.Column("plan_id", sa.Text),
    sa.Column("deployment", Words),
    sa.Column("digests", Document),
)

answered = sa.Table(
    "answered",
    metadata,
    sa.Column("session", sa.Text, primary_key=True),
    sa.Column("tool", sa.Text, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
)

cut_results = sa.Table(
    "cut_results",
    metadata,
    sa.Column("id", Words, primary_key=True),
    sa.Column("caller", Words, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("value", sa.Text, nullable=False),
)

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("sealed", sa.Text, nullable=False),
    sa.Column("wanted", Words),
    sa.Column("lease_until", sa.Double),
    sa.Column("expires_at", sa.Double),
)
