"""Deletes old calls and events, and notes how far it has come, so that a reader learns what it has missed."""

import sqlalchemy as sa

from cutonce.ledger.database import Database

_NOTE = sa.text(
    "INSERT INTO horizons (source, last_id) VALUES (:source, :id) ON CONFLICT (source) "
    "DO UPDATE SET last_id = excluded.last_id WHERE excluded.last_id > horizons.last_id"
)


async def drop_before(database: Database, table: sa.Table, moment: float) -> int:
    """Drops some of the rows from before `moment`, few enough not to hold up a write."""

    def drop(connection: sa.Connection) -> int:
        old = sa.select(table.c.id).where(table.c.at < moment).limit(5000)
        if ids := connection.scalars(table.delete().where(table.c.id.in_(old)).returning(table.c.id)).all():
            connection.execute(_NOTE, {"source": table.name, "id": max(ids)})
        return len(ids)

    return await database.transact(drop)
