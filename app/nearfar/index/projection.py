"""Shorter vectors for a graph: the principal components of a namespace's own.

Real embeddings keep most of their variance in about half their dimensions, so a graph of the short vectors
takes half the memory and is searched faster. It only proposes rows; their full vectors then score them.
"""

from typing import NamedTuple

import numpy as np

from nearfar.domain.embedded import Vector
from nearfar.domain.listed import Mask

SAMPLE = 8192
# Enough components are kept to hold this share of the variance of vectors that they were not fitted to.
_VARIANCE_KEPT = 0.87
# A vector that keeps less than this share is unlike the sample, and belongs in a graph of full vectors.
_LEAST_KEPT = 0.65
_LARGEST_WORTHWHILE_SHARE = 0.7
_LARGEST_DIMENSION = 2048
# hnswlib's fastest kernels take multiples of this.
_LANES = 16
# Near neighbours agree a little in what the components leave out; about this much.
_RESIDUAL_AGREEMENT = 0.3


class Projection(NamedTuple):
    """With no components, it leaves vectors whole. A short vector ends in the length of what was left out."""

    mean: Vector
    components: Vector

    @classmethod
    def whole(cls, dimension: int) -> "Projection":
        return cls(np.zeros(dimension, np.float32), np.empty((0, dimension), np.float32))

    @classmethod
    def fitted(cls, sample: Vector) -> "Projection":
        dimension = sample.shape[1]
        if not 4 * _LANES <= dimension <= min(_LARGEST_DIMENSION, len(sample) // 4):
            return cls.whole(dimension)
        mean = sample.mean(axis=0)
        held_out = np.arange(len(sample)) % 8 == 0
        fitting, checking = sample[~held_out] - mean, sample[held_out] - mean
        components = np.linalg.eigh(fitting.T @ fitting)[1].T[::-1]
        variance = np.square(checking @ components.T).sum(axis=0).cumsum()
        needed = int(variance.searchsorted(_VARIANCE_KEPT * variance[-1])) + 1
        width = (needed // _LANES + 1) * _LANES
        if width > _LARGEST_WORTHWHILE_SHARE * dimension:
            return cls.whole(dimension)
        return cls(mean, np.ascontiguousarray(components[: width - 1]))

    @property
    def is_whole(self) -> bool:
        return not len(self.components)

    @property
    def width(self) -> int:
        return len(self.mean) if self.is_whole else len(self.components) + 1

    def nodes(self, vectors: Vector) -> Vector:
        if self.is_whole:
            return vectors
        centred = vectors - self.mean
        kept = centred @ self.components.T
        left_out = np.maximum(np.square(centred).sum(axis=1) - np.square(kept).sum(axis=1), 0)
        return np.column_stack((kept, np.sqrt(left_out)))

    def suits(self, vectors: Vector) -> Mask:
        squares = np.square(self.nodes(vectors))
        return squares[:, -1] <= (1 - _LEAST_KEPT) * squares.sum(axis=1)  # type: ignore[no-any-return]

    def query(self, vector: Vector) -> tuple[Vector, float]:
        """Its short vector, and what to add to a squared distance from that to estimate the true one."""
        if self.is_whole:
            return vector, 0.0
        centred = vector - self.mean
        short = np.zeros(self.width, np.float32)
        self.components.dot(centred, out=short[:-1])
        left_out = max(float(centred.dot(centred) - short.dot(short)), 0.0)
        short[-1] = _RESIDUAL_AGREEMENT * left_out**0.5
        return short, (1 - _RESIDUAL_AGREEMENT**2) * left_out
