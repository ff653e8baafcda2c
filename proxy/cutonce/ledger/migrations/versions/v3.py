"""The third format.

Each part is one function, which adds its own columns and converts its own rows. A part names the columns that it uses
with `sa.table`, because `tables.py` describes only the latest format.
"""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    add_changes()


def add_changes() -> None:
    for table in ("plan_contents", "steps"):
        op.add_column(table, sa.Column("changes", sa.Text))
