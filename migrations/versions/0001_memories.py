"""Namespaces, their memories and commits, and the embedding model's identity."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ExactText = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "embedding_model",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("dimension", sa.Integer, nullable=False),
        sa.Column("floor", sa.Double, nullable=False),
    )
    op.create_table(
        "namespaces",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("name", ExactText, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("token", sa.BigInteger, nullable=False),
        sa.Column("last_seq", sa.BigInteger, nullable=False),
        sa.Column("last_edit", sa.BigInteger, nullable=False),
        sa.Column("current_rows", sa.BigInteger, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("settings", sa.Text, nullable=False),
    )
    op.create_index("namespaces_by_name", "namespaces", ["name"], unique=True)
    op.create_table(
        "memories",
        sa.Column("namespace_id", sa.BigInteger, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.Column("id", ExactText, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("timestamp", sa.BigInteger, nullable=False),
        sa.Column("conversation", sa.Text),
        sa.Column("speaker", sa.Text),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("pinned", sa.Boolean, nullable=False),
        sa.Column("supersedes", ExactText),
        sa.Column("superseded_by", ExactText),
        sa.Column("expires_at", sa.BigInteger),
        sa.Column("default_expiry", sa.Boolean, nullable=False),
        sa.Column("vector_supplied", sa.Boolean, nullable=False),
        sa.Column("metadata", sa.Text, nullable=False),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("spans", sa.LargeBinary),
        sa.Column("vectors", sa.LargeBinary, nullable=False),
    )
    op.create_index("memories_by_id", "memories", [sa.text("(namespace_id + 0)"), "id"], unique=True)
    for name, column in (("memories_expiring", "expires_at"), ("memories_superseded", "superseded_by")):
        present = sa.text(f"{column} IS NOT NULL")
        op.create_index(
            name, "memories", ["namespace_id", column], postgresql_where=present, sqlite_where=present
        )
    if op.get_context().dialect.name == "postgresql":
        # Vectors do not compress, and a row that fits its page is written and read in one piece.
        op.execute("ALTER TABLE memories ALTER COLUMN vectors SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE memories SET (toast_tuple_target = 8160)")
    op.create_table(
        "commits",
        sa.Column("namespace_id", sa.BigInteger, primary_key=True),
        sa.Column("version", sa.BigInteger, primary_key=True),
        sa.Column("parent_token", sa.BigInteger, nullable=False),
        sa.Column("touched", sa.LargeBinary, nullable=False),
        sa.Column("committed_at", sa.BigInteger, nullable=False),
    )
    op.create_index("commits_by_time", "commits", ["committed_at"])
    _create_staged_vectors()


def _create_staged_vectors() -> None:
    op.create_table(
        "staged_vectors",
        sa.Column("namespace_id", sa.BigInteger, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("spans", sa.LargeBinary),
        sa.Column("vectors", sa.LargeBinary, nullable=False),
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
            ("delete", "DELETE", "DELETE FROM staged_vectors"),
            ("renumber", "UPDATE OF seq", "UPDATE staged_vectors SET seq = NEW.seq"),
        ):
            op.execute(
                f"CREATE TRIGGER staged_vectors_{name} AFTER {event} ON memories "
                f"BEGIN {action} WHERE namespace_id = OLD.namespace_id AND seq = OLD.seq; END"
            )
