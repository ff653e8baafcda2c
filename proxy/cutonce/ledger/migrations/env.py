"""Alembic's entry point. `migrate.py` hands it a connection that holds the migration lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="ledger_version")
context.run_migrations()
