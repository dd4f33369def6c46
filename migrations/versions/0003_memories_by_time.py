"""An index on timestamps, so that an import finds its place without reading the older memories."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_index("memories_by_time", "memories", [sa.text("(namespace_id * 1)"), "timestamp", "seq"])
