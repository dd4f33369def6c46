"""An immutable block of the lexical index: for each term, the rows that hold it and how often."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearfar.domain.listed import Mask, Slots, distinct
from nearfar.index.arrays import running_total, spread
from nearfar.text.analysis import Terms

# More repeats, or a longer row, count as this many.
_MOST = np.iinfo(np.uint16).max


class Postings(NamedTuple):
    terms: Terms
    # Term i's entries are [offsets[i], offsets[i + 1]), in order of slot.
    offsets: NDArray[np.int32]
    slots: NDArray[np.int32]
    counts: NDArray[np.uint16]
    # Each entry's row's length in terms. Looking it up by slot would miss the processor's cache every time.
    lengths: NDArray[np.uint16]

    def shifted(self, by: int) -> "Postings":
        return self._replace(slots=self.slots + np.int32(by))

    def compacted(self, keep: Mask, renumbered: Slots) -> "Postings":
        kept = keep[self.slots]
        offsets = running_total(kept, np.int32)[self.offsets]
        held = offsets[1:] > offsets[:-1]
        slots = renumbered[self.slots[kept]].astype(np.int32, copy=False)
        offsets = offsets[np.append(True, held)]
        return Postings(self.terms[held], offsets, slots, self.counts[kept], self.lengths[kept])


def invert(terms: Terms, sizes: NDArray[np.int32], lengths: NDArray[np.int32]) -> Postings:
    """From the terms of consecutive rows, `sizes` to each. The rows are given slots from 0."""
    order = terms.argsort(kind="stable")
    terms = terms[order]
    slots = np.arange(len(lengths), dtype=np.int32).repeat(sizes)[order]
    # Both end in a True that closes the last entry.
    new_term = np.ones(len(terms) + 1, np.bool_)
    new_term[1:-1] = terms[1:] != terms[:-1]
    new_entry = new_term.copy()
    new_entry[1:-1] |= slots[1:] != slots[:-1]
    bounds = new_entry.nonzero()[0]
    slots, counts = slots[bounds[:-1]], bounds[1:] - bounds[:-1]
    offsets = new_term[bounds].nonzero()[0].astype(np.int32)
    return Postings(terms[new_term[:-1]], offsets, slots, _capped(counts), _capped(lengths)[slots])


def _capped(numbers: Slots) -> NDArray[np.uint16]:
    return np.minimum(numbers, _MOST).astype(np.uint16)


def merge(blocks: Sequence[Postings]) -> Postings:
    """The blocks must cover rising ranges of slots."""
    terms = distinct(np.concatenate([block.terms for block in blocks]))
    places = [terms.searchsorted(block.terms) for block in blocks]
    sizes = [block.offsets[1:] - block.offsets[:-1] for block in blocks]
    totals = np.zeros(len(terms), np.int32)
    for place, size in zip(places, sizes, strict=True):
        totals[place] += size
    offsets = running_total(totals, np.int32)
    entries = offsets[-1]
    merged = Postings(
        terms,
        offsets,
        np.empty(entries, np.int32),
        np.empty(entries, np.uint16),
        np.empty(entries, np.uint16),
    )
    filled = offsets[:-1].copy()
    for block, place, size in zip(blocks, places, sizes, strict=True):
        targets = spread(filled[place], size)
        merged.slots[targets] = block.slots
        merged.counts[targets] = block.counts
        merged.lengths[targets] = block.lengths
        filled[place] += size
    return merged
