"""BM25 over blocks of postings. Writes add small blocks, which are merged into ever larger ones."""

import math
from dataclasses import dataclass, field
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from nearfar.domain.listed import NO_SLOTS, Listed, Mask, Scores, Slots, nth_best
from nearfar.index.postings import Postings, merge
from nearfar.index.rows import Rows
from nearfar.text.analysis import LANGUAGE_MARKS, Terms, marked_languages
from nearfar.text.detection import Languages
from nearfar.text.query import Query, Sought, near_misses

K1 = 0.9
B = 0.4
# Outside English. Characters and fragments recur by chance, so their repeats say less.
K1_FOREIGN = 0.4
# What a match is worth if it is only with a word's fragments, or with a word that is one slip away.
LOOSE_MATCH = 0.6

# Typos are looked for in this many of a query's words that no row holds, the longest.
_MOST_MISSPELT = 2
# A word that more rows than this hold, and more than this share of them, is not what a typo stands for.
_RARE_ROWS = 5
_RARE_SHARE = 0.01
_PAST_MARKS = max(LANGUAGE_MARKS.values()) + 1

# How many of a query's units are compared, and in how many of the newest rows that hold each.
_MOST_COMPARED = 64
_SAMPLED_HOLDERS = 48
# As if so many more rows held each alone: that two units share their only row shows little.
_DOUBT = 2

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

    # What was sought, whether any row holds it or not; its weighted idf; and its rows, in order of slot.
    sought: list[Sought]
    idf: list[float]
    holders: list[Slots]
    # BM25 by slot.
    scores: Scores
    # The first terms of the words that some row holds in part, as in a compound.
    in_part: set[int] = field(default_factory=set)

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


class _Holders(NamedTuple):
    slots: Slots
    # For each, BM25's factor for repeats and length.
    strengths: Scores
    live: int


_NO_HOLDERS = _Holders(NO_SLOTS, np.zeros(0, np.float32), 0)


def _either(alternatives: list[_Holders], rows: Rows) -> _Holders:
    """Several terms as one. A row counts by the best that it holds."""
    found = [each for each in alternatives if each.live]
    if len(found) < 2:
        return found[0] if found else _NO_HOLDERS
    slots = np.concatenate([each.slots for each in found])
    order = slots.argsort(kind="stable")
    slots, strengths = slots[order], np.concatenate([each.strengths for each in found])[order]
    starts = np.append(True, slots[1:] != slots[:-1]).nonzero()[0]
    slots = slots[starts]
    return _Holders(slots, np.maximum.reduceat(strengths, starts), int(rows.alive[slots].sum()))


def _in_part(fragments: list[_Holders], whole: Slots, rows: Rows) -> tuple[Slots, Scores]:
    """The rows that lack a word but hold some of its fragments. Just one is chance."""
    slots = np.concatenate([each.slots for each in fragments])
    held = np.bincount(slots, minlength=rows.count)
    held[whole] = 0
    telling = held[slots] > 1
    strengths = np.concatenate([each.strengths for each in fragments])
    return slots[telling], strengths[telling] * (LOOSE_MATCH / len(fragments))


def _own_shares(found: list[_Holders], rows: Rows) -> list[float]:
    """What each unit says that the others do not. Units that the same rows hold share one unit's weight.

    Without spaces, a long name makes a dozen units, which would drown the rest of the query.
    """
    shares = np.ones(len(found))
    held = [at for at, each in enumerate(found) if each.live][:_MOST_COMPARED]
    if len(held) > 1:
        bits, samples = np.zeros(rows.count, "<u8"), []
        for bit, (slots, _, live) in enumerate(found[at] for at in held):
            bits[slots] |= np.uint64(1 << bit)
            samples.append((slots if live == len(slots) else slots[rows.alive[slots]])[-_SAMPLED_HOLDERS:])
        sizes = np.fromiter(map(len, samples), np.intp, len(samples))
        sampled = bits[np.concatenate(samples)].view(np.uint8).reshape(-1, 8)
        holds = np.unpackbits(sampled, axis=1, count=len(held), bitorder="little")
        # Of the rows that hold one, the share that hold another.
        also = np.add.reduceat(holds, sizes.cumsum() - sizes, dtype=np.uint8) / (sizes + _DOUBT)[:, None]
        np.fill_diagonal(also, 1)
        shares[held] = 1 / (also * also.T).sum(axis=1)
    return shares.tolist()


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

    def languages(self, rows: Rows) -> Languages:
        """Those besides English in which the live rows' Latin letters were read."""
        marks = set()
        for block in self.blocks:
            if block.terms.item(0) < _PAST_MARKS:
                past = block.terms.searchsorted(np.uint64(_PAST_MARKS))
                for at, mark in enumerate(block.terms[:past].tolist()):
                    slots = block.slots[block.offsets[at] : block.offsets[at + 1]]
                    if mark not in marks and (rows.alive[slots[-1]] or rows.alive[slots].any()):
                        marks.add(mark)
        return marked_languages(marks) if marks else ()

    def match(self, query: Query, rows: Rows) -> Matches:
        """The statistics are those of the live rows."""
        sought, k1 = query.sought, K1 if query.in_english else K1_FOREIGN
        terms = [term for each in sought for term in each.terms]
        terms += [term for each in sought for term in each.fragments]
        by_term = iter(self._holders(terms, rows, k1))
        found = [
            _either(list(islice(by_term, len(each.terms))), rows) if len(each.terms) > 1 else next(by_term)
            for each in sought
        ]
        unknown = [(at, each.spelt) for at, each in enumerate(sought) if each.spelt and not found[at].live]
        for at, spelt in sorted(unknown, key=lambda pair: -len(pair[1][0]))[:_MOST_MISSPELT]:
            found[at] = self._misspelt(near_misses(*spelt, query.held), rows, k1)

        matches = Matches([], [], [], np.zeros(rows.count, np.float32))
        shares = _own_shares(found, rows) if query.is_unspaced else [1.0] * len(found)
        for each, share, (slots, strengths, held_by) in zip(sought, shares, found, strict=True):
            fragments = list(islice(by_term, len(each.fragments)))
            if each.optional and not held_by:
                continue
            idf = share * each.weight * math.log(1 + (rows.live - held_by + 0.5) / (held_by + 0.5))
            matches.sought.append(each)
            matches.idf.append(idf)
            matches.holders.append(slots)
            # Term by term whatever the blocks, so equal rows get equal sums.
            if held_by:
                np.add.at(matches.scores, slots, strengths * (idf * (k1 + 1)))
            if fragments:
                slots, strengths = _in_part(fragments, slots, rows)
                if len(slots) and np.bincount(slots).max() > len(fragments) / 2:
                    matches.in_part.add(each.terms[0])
                np.add.at(matches.scores, slots, strengths * (idf * (k1 + 1)))
        return matches

    def _misspelt(self, terms: Terms, rows: Rows, k1: float) -> _Holders:
        """The holders of the rare ones among a word's near misses."""
        held: set[int] = set()
        for block in self.blocks:
            nearest = block.terms.take(block.terms.searchsorted(terms), mode="clip")
            held.update(terms[nearest == terms].tolist())
        if not held:
            return _NO_HOLDERS
        most = max(_RARE_ROWS, _RARE_SHARE * rows.live)
        rare = _either([each for each in self._holders(sorted(held), rows, k1) if each.live <= most], rows)
        return rare._replace(strengths=rare.strengths * LOOSE_MATCH)

    def _holders(self, terms: list[int], rows: Rows, k1: float) -> list[_Holders]:
        runs, sizes = self._look_up(np.array(terms, np.uint64)) if terms else ([], [])
        if not runs or not rows.live:
            return [_NO_HOLDERS] * len(terms)
        slots = np.concatenate([block.slots[run] for block, run in runs], dtype=np.intp)
        counts = np.concatenate([block.counts[run] for block, run in runs], dtype=np.float32)
        strengths = np.concatenate([block.lengths[run] for block, run in runs], dtype=np.float32)
        strengths *= k1 * B * rows.live / (rows.live_length or 1)
        strengths += k1 * (1 - B)
        strengths += counts
        np.divide(counts, strengths, out=strengths)
        of_terms = [slice(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]
        if rows.live < rows.count:
            alive = rows.alive.take(slots)
            sizes = [int(np.count_nonzero(alive[of_term])) for of_term in of_terms]
        return [
            _Holders(slots[of_term], strengths[of_term], live) if live else _NO_HOLDERS
            for of_term, live in zip(of_terms, sizes, strict=True)
        ]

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
