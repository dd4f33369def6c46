"""Memories that wait for their vector. No memory is read here: the service checks them in the background."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column(
        "embedding_model", sa.Column("routed", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_table(
        "unchecked_vectors",
        sa.Column("namespace_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("after_seq", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "awaited_vectors",
        sa.Column("namespace_id", sa.BigInteger, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.ForeignKeyConstraint(
            ["namespace_id", "seq"],
            ["memories.namespace_id", "memories.seq"],
            ondelete="CASCADE",
            onupdate="CASCADE",
        ),
    )
    if op.get_context().dialect.name == "sqlite":
        # SQLite keeps to a foreign key only on connections that ask it to; a trigger holds on all.
        for name, event, action in (
            ("delete", "DELETE", "DELETE FROM awaited_vectors"),
            ("renumber", "UPDATE OF seq", "UPDATE awaited_vectors SET seq = NEW.seq"),
        ):
            op.execute(
                f"CREATE TRIGGER awaited_vectors_{name} AFTER {event} ON memories "
                f"BEGIN {action} WHERE namespace_id = OLD.namespace_id AND seq = OLD.seq; END"
            )
