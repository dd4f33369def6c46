"""A namespace's order beside its times, without loading an index."""

from itertools import chain

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from app.domain.namespace import Head
from app.store.reader import Reader
from app.store.statements import IN_RANGE, PAGE_ROWS
from app.store.tables import memories

_PAGE = (
    sa.select(memories.c.seq, memories.c.timestamp).where(IN_RANGE).order_by(memories.c.seq).limit(PAGE_ROWS)
)


def timeline(reader: Reader, head: Head) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Every row's `seq` and timestamp, history included, in sequence."""
    pages, bounds = [np.empty(0, np.int64)], {"namespace": head.id, "after": 0, "last": head.last_seq}
    while rows := reader.connection.execute(_PAGE, bounds).all():
        pages.append(np.fromiter(chain.from_iterable(rows), np.int64))
        bounds["after"] = rows[-1][0]
    pairs = np.concatenate(pages)
    return pairs[::2], pairs[1::2]
