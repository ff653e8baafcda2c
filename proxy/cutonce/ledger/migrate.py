"""Creates a ledger, or migrates one of an earlier format."""

from pathlib import Path

import sqlalchemy as sa

from cutonce.ledger import tables
from cutonce.ledger.records import LedgerError

VERSION_TABLE = "ledger_version"
_LOCK = 0x6375746F6E6365
_VERSION = sa.Table(VERSION_TABLE, sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))


def bring_up_to_date(connection: sa.Connection) -> None:
    if format_of(connection) == tables.VERSION:
        return
    is_sqlite = connection.dialect.name == "sqlite"
    connection.exec_driver_sql("BEGIN IMMEDIATE" if is_sqlite else f"SELECT pg_advisory_xact_lock({_LOCK})")
    if (found := format_of(connection)) is None:  # Read again, as another process may have had the lock first.
        tables.metadata.create_all(connection, checkfirst=False)
        _VERSION.create(connection)
        connection.execute(_VERSION.insert().values(version_num=tables.VERSION))
    elif found != tables.VERSION:
        migrate(connection)


def migrate(connection: sa.Connection) -> None:
    from alembic import command, config, util  # It is slow to load, and only an upgrade needs it.

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        command.upgrade(settings, "head")
    except util.CommandError:
        newer = f"The ledger has format {format_of(connection)}, and this release reads up to {tables.VERSION}."
        raise LedgerError(f"{newer} Upgrade Cutonce.") from None


def format_of(connection: sa.Connection) -> str | None:
    return connection.scalar(_VERSION.select()) if sa.inspect(connection).has_table(_VERSION.name) else None
