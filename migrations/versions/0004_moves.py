"""The commit log says where rows moved, so that a listing can go on in the order that it began with."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("commits", sa.Column("moves", sa.LargeBinary))
