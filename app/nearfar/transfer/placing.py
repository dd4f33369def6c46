"""An import's last step: laying its rows among the namespace's others by time."""

from array import array
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from nearfar.domain import moments
from nearfar.domain.memory import Memory
from nearfar.domain.namespace import Head
from nearfar.service.write.committer import Committer
from nearfar.store.reader import Reader
from nearfar.store.timeline import first_seq_since, renumber, timeline
from nearfar.transfer.planning import Integers


@dataclass(slots=True)
class Landed:
    """The stored rows that have a file's ids, by `seq`, in the file's order."""

    # Those that hold the file's content, and those that have been rewritten since.
    imported: "array[int]" = field(default_factory=lambda: array("q"))
    corrected: "array[int]" = field(default_factory=lambda: array("q"))
    # The earliest timestamp among the imported.
    oldest: int = moments.LATEST
    # Whether this run wrote any of them.
    written: bool = False

    def add(self, row: Memory, content: str) -> None:
        if row.content == content:
            self.imported.append(row.seq)
            self.oldest = min(self.oldest, row.timestamp)
        else:
            self.corrected.append(row.seq)

    def extend(self, later: "Landed") -> None:
        self.imported += later.imported
        self.corrected += later.corrected
        self.oldest = min(self.oldest, later.oldest)
        self.written |= later.written


def place(name: str, landed: Landed, committer: Committer) -> int:
    """In one transaction. Says how many rows it moved."""
    return renumber(committer.store, name, lambda reader, head: _order(reader, head, landed)) or 0


def _order(reader: Reader, head: Head, landed: Landed) -> Integers:
    """The `seq`s as they should follow each other. Leading rows older than all of the file are not read."""
    now = moments.now()
    first_newer = first_seq_since(reader, head, min(landed.oldest, now))
    seqs, times = timeline(
        reader, head, after=min(chain([first_newer], landed.imported, landed.corrected)) - 1
    )
    # A rerun that stores nothing leaves the file's rows in the order that they have been given since.
    in_order = np.array(landed.imported) if landed.written else np.sort(landed.imported)
    imported, corrected = (
        np.searchsorted(seqs, some[np.isin(some, seqs)]) for some in (in_order, np.array(landed.corrected))
    )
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
