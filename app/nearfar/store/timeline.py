"""A namespace's order beside its times, without loading an index. Superseded rows are included."""

from itertools import chain

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from nearfar.domain.namespace import Head
from nearfar.store.reader import Reader
from nearfar.store.statements import IN_RANGE, NAMESPACE, PAGE_ROWS
from nearfar.store.tables import TIME_INDEX_NAMESPACE, memories

_SEQ, _TIME = memories.c.seq, memories.c.timestamp
_BY_SEQ = sa.select(_SEQ, _TIME).where(IN_RANGE).order_by(_SEQ).limit(PAGE_ROWS)
_BY_TIME = (
    sa.select(_SEQ, _TIME)
    .where(
        sa.literal_column(TIME_INDEX_NAMESPACE) == NAMESPACE,
        sa.tuple_(_TIME, _SEQ)
        > sa.tuple_(*(sa.bindparam(n, type_=sa.BigInteger) for n in ("time", "after"))),
    )
    .order_by(_TIME, _SEQ)
    .limit(PAGE_ROWS)
)


def first_seq_since(reader: Reader, head: Head, time: int) -> int:
    """Every row before it is older than `time`. It reads only the rows that are not."""
    first, bounds = head.last_seq + 1, {"namespace": head.id, "time": time, "after": 0}
    while rows := reader.connection.execute(_BY_TIME, bounds).all():
        first = min(first, *(row[0] for row in rows))
        bounds["after"], bounds["time"] = rows[-1]
    return first


def timeline(reader: Reader, head: Head, after: int = 0) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The `seq` and timestamp of each row past `after`, in sequence."""
    pages, bounds = [np.empty(0, np.int64)], {"namespace": head.id, "after": after, "last": head.last_seq}
    while rows := reader.connection.execute(_BY_SEQ, bounds).all():
        pages.append(np.fromiter(chain.from_iterable(rows), np.int64))
        bounds["after"] = rows[-1][0]
    pairs = np.concatenate(pages)
    return pairs[::2], pairs[1::2]
