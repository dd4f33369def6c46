"""An import's last step: laying its rows among the namespace's others by time."""

import numpy as np
from numpy.typing import NDArray

from nearfar.domain import moments
from nearfar.domain.namespace import Head
from nearfar.service.write.committer import Committer
from nearfar.store.reader import Reader
from nearfar.store.timeline import Integers, first_seq_since, renumber, timeline

# A stored row that has one of a file's ids. A corrected one has been rewritten since it was imported.
LANDED = np.dtype([("seq", "i8"), ("time", "i8"), ("corrected", "?")])


def place(name: str, landed: NDArray[np.void], written: bool, committer: Committer) -> int:
    """In one transaction. `landed` is in the file's order. Says how many rows it moved."""
    # A rerun that stores nothing leaves the file's rows in the order that they have been given since.
    in_order = landed if written else landed[np.argsort(landed["seq"])]
    return renumber(committer.store, name, lambda reader, head: _order(reader, head, in_order)) or 0


def _order(reader: Reader, head: Head, landed: NDArray[np.void]) -> Integers:
    """The `seq`s as they should follow each other. Leading rows older than all of the file are not read."""
    now = moments.now()
    first_newer = first_seq_since(reader, head, int(landed["time"][~landed["corrected"]].min(initial=now)))
    seqs, times = timeline(reader, head, after=int(landed["seq"].min(initial=first_newer)) - 1)
    landed = landed[np.isin(landed["seq"], seqs)]
    places, is_corrected = np.searchsorted(seqs, landed["seq"]), landed["corrected"]
    imported, corrected = places[~is_corrected], places[is_corrected]
    return seqs[merged(np.minimum(times, now), imported, corrected)] if len(imported) else seqs


def merged(times: Integers, imported: Integers, corrected: Integers) -> Integers:
    """A namespace's rows, by index, with the `imported` ones laid among the rest by time.

    Both keep their own order. Where that is not the order of their times, an imported row counts as no
    newer than any after it, and another as no older than any before it: doubt never costs a row that was
    already there its place in the window. Ties stay as they lie, so a rerun moves nothing.
    """
    # A corrected memory became the newest when it was rewritten, whatever its timestamp says.
    times = times.copy()
    times[corrected] = np.maximum.accumulate(times)[corrected] + 1
    others = np.setdiff1d(np.arange(len(times)), imported, assume_unique=True)
    other_times = np.maximum.accumulate(times[others])
    # What was written after the last imported row stays there.
    other_times[others > imported.max()] = np.iinfo(np.int64).max
    imported_times = np.minimum.accumulate(times[imported][::-1])[::-1]
    places = np.concatenate([others, np.maximum.accumulate(imported)])
    by_time = np.lexsort((places, np.concatenate([other_times, imported_times])))
    return np.concatenate([others, imported])[by_time]
