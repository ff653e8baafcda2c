"""Deletes old calls and events, and notes how far it has come, so that a reader learns what it has missed."""

import sqlalchemy as sa

from cutonce.ledger.database import Database, upsert
from cutonce.ledger.tables import horizons


async def drop_before(database: Database, table: sa.Table, moment: float) -> int:
    """Drops some of the rows from before `moment`, few enough not to hold up a write."""

    def drop(connection: sa.Connection) -> int:
        old = sa.select(table.c.id).where(table.c.at < moment).limit(5000)
        if ids := connection.scalars(table.delete().where(table.c.id.in_(old)).returning(table.c.id)).all():
            note = upsert(connection, horizons).values(source=table.name, last_id=(last := max(ids)))
            further = horizons.c.last_id < last
            connection.execute(
                note.on_conflict_do_update(index_elements=["source"], set_={"last_id": last}, where=further)
            )
        return len(ids)

    return await database.transact(drop)
