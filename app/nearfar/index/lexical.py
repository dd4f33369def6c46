"""BM25 over blocks of postings. Writes add small blocks, which are merged into ever larger ones."""

import math
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from nearfar.domain.listed import NO_SLOTS, Listed, Mask, Scores, Slots, nth_best
from nearfar.index.postings import Postings, merge
from nearfar.index.rows import Rows
from nearfar.text.analysis import Terms

K1 = 0.9
B = 0.4

# A block is merged into the one before it once that is no more than this many times its size.
_MERGE_RATIO = 4
# Blocks under this size always merge: looking a query up in one more costs as much.
_TINY_BLOCK = 1024
# A write merges up to this many postings itself, and leaves larger merges to the upkeep.
_INLINE_MERGE = 30_000
# In a shorter range, too few rows match for a floor on their scores to pay.
_FLOOR_FROM_ROWS = 20_000
_ABOVE_ZERO = float(np.finfo(np.float32).tiny)
# Bounds the time and memory that one merge takes.
_LARGEST_BLOCK = 4_000_000


@dataclass(slots=True)
class Matches:
    """What one query's terms matched."""

    # Each distinct term's idf, those that no row holds included, and the rows that hold it, in order of slot.
    idf: list[float]
    holders: list[Slots]
    # BM25 by slot.
    scores: Scores

    def best_from(self, start: int, eligible: Mask, count: int) -> Listed:
        """The best matching rows among the slots from `start` that `eligible` marks."""
        scores = self.scores[start : start + len(eligible)]
        slots = (scores >= self._floor(start, eligible, count)).nonzero()[0]
        slots = slots[eligible[slots]]
        return Listed(slots + start, scores[slots]).best(count)

    def _floor(self, start: int, eligible: Mask, count: int) -> float:
        """A score that the best `count` all reach: that of the best `count` holders of one rare term."""
        if len(eligible) > _FLOOR_FROM_ROWS:
            for holders in sorted(self.holders, key=len):
                if len(holders) >= count:
                    first, last = holders.searchsorted((start, start + len(eligible))).tolist()
                    sample = holders[first:last]
                    if len(sample := sample[eligible[sample - start]]) >= count:
                        return nth_best(self.scores[sample], count)
        return _ABOVE_ZERO


class Lexical:
    def __init__(self, blocks: list[Postings] | None = None) -> None:
        self.blocks = blocks or []
        # This many leading blocks are being rewritten by the upkeep, so a write must leave them alone.
        self._reserved = 0

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for block in self.blocks for array in block)

    def append(self, block: Postings) -> None:
        if not len(block.slots):
            return
        self.blocks.append(block)
        start = self._merge_start(len(self.blocks), _INLINE_MERGE, self._reserved)
        if start < len(self.blocks) - 1:
            self.blocks[start:] = [merge(self.blocks[start:])]

    def due_merge(self) -> slice | None:
        for end in range(len(self.blocks), 1, -1):
            if (start := self._merge_start(end, _LARGEST_BLOCK, 0)) < end - 1:
                return slice(start, end)
        return None

    def reserve(self, which: slice) -> list[Postings]:
        """Hands out blocks to be rewritten outside the lock; `replace` ends that."""
        self._reserved = which.stop
        return self.blocks[which]

    def replace(self, which: slice, blocks: list[Postings]) -> None:
        self.blocks[which] = [block for block in blocks if len(block.slots)]
        self._reserved = 0

    def _merge_start(self, end: int, most: int, first: int) -> int:
        start = end - 1
        total = len(self.blocks[start].slots)
        while start > first:
            size = len(self.blocks[start - 1].slots)
            if size > max(total * _MERGE_RATIO, _TINY_BLOCK) or size + total > most:
                break
            start -= 1
            total += size
        return start

    def match(self, terms: Terms, rows: Rows) -> Matches:
        """`terms` must be distinct. The statistics are those of the live rows."""
        runs, sizes = self._look_up(terms)
        slots = np.concatenate([block.slots[run] for block, run in runs], dtype=np.intp) if runs else NO_SLOTS
        of_terms = [slice(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]
        if rows.live < rows.count:
            alive = rows.alive.take(slots)
            sizes = [int(np.count_nonzero(alive[of_term])) for of_term in of_terms]
        live = rows.live
        idf = [math.log(1 + (live - held_by + 0.5) / (held_by + 0.5)) for held_by in sizes]
        scores = np.zeros(rows.count, np.float32)
        if runs and rows.live_length:
            counts = np.concatenate([block.counts[run] for block, run in runs], dtype=np.float32)
            weights = np.concatenate([block.lengths[run] for block, run in runs], dtype=np.float32)
            weights *= K1 * B * live / rows.live_length
            weights += K1 * (1 - B)
            weights += counts
            np.divide(counts, weights, out=weights)
            for of_term, value in zip(of_terms, idf, strict=True):
                weights[of_term] *= value * (K1 + 1)
            # Term by term whatever the blocks, so equal rows get equal sums.
            np.add.at(scores, slots, weights)
        return Matches(idf, [slots[of_term] for of_term in of_terms], scores)

    def _look_up(self, terms: Terms) -> tuple[list[tuple[Postings, slice]], list[int]]:
        """Each term's runs of entries, block by block, and how many entries it has in all."""
        found = [
            (
                block,
                block.offsets[block.terms.searchsorted(terms)].tolist(),
                block.offsets[block.terms.searchsorted(terms, "right")].tolist(),
            )
            for block in self.blocks
        ]
        runs, sizes = [], [0] * len(terms)
        for term in range(len(terms)):
            for block, starts, ends in found:
                if (start := starts[term]) < (end := ends[term]):
                    runs.append((block, slice(start, end)))
                    sizes[term] += end - start
        return runs, sizes
