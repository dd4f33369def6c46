"""Answers scored against brute force and against labels."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.data import Corpus, Query

# The index holds float16 vectors, so cosines this close to a list's cut count as tied with it.
TIE = 2e-4
WINDOW = 10_000
# The length of each vector list under the default fusion.
CANDIDATES = 50

# `explain.lists` of a recall.
Lists = dict[str, list[dict[str, Any]]]


def cosines(corpus: Corpus, rows: int, queries: Sequence[Query], revision: int = 0) -> NDArray[np.float32]:
    """Brute force: one line for each query, one column for each row."""
    asked = np.stack([query.vector for query in queries])
    blocks = (range(start, min(start + 50_000, rows)) for start in range(0, rows, 50_000))
    return np.hstack([asked @ corpus.vectors(block, revision).T for block in blocks])


def overlap(
    scores: NDArray[np.float32], listed: Sequence[int], eligible: range | NDArray[np.intp], length: int
) -> float:
    """The share of the best `length` eligible rows that a list holds. A short list loses for each gap."""
    among = scores[eligible.start : eligible.stop] if isinstance(eligible, range) else scores[eligible]
    length = min(length, len(among))
    if length == 0:
        return float(not listed)
    cut = np.partition(among, -length)[-length]
    return sum(row in eligible and bool(scores[row] >= cut - TIE) for row in set(listed[:length])) / length


def list_overlap(
    corpus: Corpus,
    scores: NDArray[np.float32],
    entries: list[dict[str, Any]],
    eligible: range | NDArray[np.intp],
) -> float:
    return overlap(scores, [corpus.number(entry["id"]) for entry in entries], eligible, CANDIDATES)


def far_overlap(corpus: Corpus, scores: NDArray[np.float32], answers: Sequence[Lists]) -> float:
    """The mean over queries, for a namespace that holds the scored rows in order, at the default window."""
    far = range(max(0, scores.shape[1] - WINDOW))
    return fmean(
        list_overlap(corpus, line, lists["far"], far) for line, lists in zip(scores, answers, strict=True)
    )


def ndcg(ids: Sequence[str], relevant: frozenset[str]) -> float:
    """NDCG@10, in points."""
    gains = [1 / math.log2(rank + 2) for rank in range(10)]
    found = sum(gain for gain, id in zip(gains, ids, strict=False) if id in relevant)
    return 100 * found / sum(gains[: len(relevant)])
