"""A quick first pass for the exact scan: int8 copies of the chunks that are scanned often.

Each estimate comes with a proven bound on its error, so rescoring the rows within twice that of the cut
gives exactly what scoring every row would.
"""

from typing import Any, NamedTuple

import numkong
import numpy as np
from numpy.typing import NDArray

from nearfar.domain.listed import Scores

BLOCK = 1024
# A longer scan is rare and goes without. Twice as many are kept: a recall scans near rows, then far ones.
MOST_BLOCKS = 32
_ROUNDING = 1e-4
_numkong: Any = numkong


class _Block(NamedTuple):
    packed: Any
    # One for the whole block, so that its estimates need no second array.
    step: float
    # The longest of its rows' rounding errors.
    error: float


def _quantise(vectors: NDArray[np.float16]) -> tuple[NDArray[np.int8], float, float]:
    wide = vectors.astype(np.float32)
    # A whole block may be waiting for its vectors.
    step = float(np.abs(wide).max() or 1) / 127
    wide /= step
    rounded = np.rint(wide)
    wide -= rounded
    return rounded.astype(np.int8), step, step * float(np.einsum("ij,ij->i", wide, wide).max()) ** 0.5


class Estimates:
    """Blocks are made on first use, by readers: two that race make the same one."""

    def __init__(self) -> None:
        self._blocks: dict[int, _Block] = {}

    def __len__(self) -> int:
        return len(self._blocks)

    def forget(self, chunks: range | None = None) -> None:
        """Those that hold any of these chunks, or all."""
        touched = range(chunks.start // BLOCK, chunks.stop // BLOCK + 1) if chunks else self._blocks
        self._blocks = {number: block for number, block in self._blocks.items() if number not in touched}

    def of(
        self, chunks: NDArray[np.float16], query: NDArray[np.float16], numbers: range
    ) -> tuple[Scores, float]:
        """The estimated cosine of each chunk in these whole blocks, and the most that any is out by."""
        blocks = [self._blocks.get(number) or self._make(chunks, number, numbers) for number in numbers]
        short_query, query_step, query_error = _quantise(query[None])
        products = [_numkong.dots_packed(short_query, block.packed) for block in blocks]
        scores = np.concatenate(products, dtype=np.float32)
        scores *= np.array([block.step * query_step for block in blocks], np.float32)[:, None]
        # |q·x - q'·x'| <= |q - q'| |x| + |q'| |x - x'|, and both vectors are of unit length.
        error = query_error + (1 + query_error) * max(block.error for block in blocks)
        return scores.reshape(-1), error + _ROUNDING

    def _make(self, chunks: NDArray[np.float16], number: int, needed: range) -> _Block:
        rounded, step, error = _quantise(chunks[number * BLOCK : (number + 1) * BLOCK])
        block = _Block(_numkong.dots_pack(rounded), step, error)
        blocks = self._blocks | {number: block}
        if len(blocks) > 2 * MOST_BLOCKS:
            del blocks[min(other for other in blocks if other not in needed)]
        self._blocks = blocks
        return block
