"""What an embedding model is known by, and what it makes of one text."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nearfar.errors import ConfigurationError

Vector = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class ModelIdentity:
    """Vectors can be compared only when `name` and `dimension` are equal."""

    name: str
    dimension: int
    # The cosine that this model gives unrelated texts; ranking rescales it to 0.
    floor: float = 0.0

    def require(self, stored: str) -> None:
        if not same_model(stored, self.name):
            raise ConfigurationError(
                None,
                f"the database has been re-embedded with {stored}, but this server runs {self.name}",
                "restart it with the new model's settings",
            )


def same_model(name: str, other: str) -> bool:
    """A local model is named `label #fingerprint`. The label only follows its folder's name."""
    return name.rpartition(" #")[2] == other.rpartition(" #")[2]


@dataclass(frozen=True, slots=True)
class Embedded:
    """A memory's vectors, one row for each chunk. They need not be of unit length."""

    vectors: Vector
    # Each chunk's [start, end) in characters; empty when one vector stands for the whole content.
    spans: tuple[tuple[int, int], ...] = ()
    # The caller sent the vector, so it cannot be made again from the content.
    supplied: bool = False

    @classmethod
    def awaited(cls, dimension: int) -> "Embedded":
        """Stands in until the model is there. It is all zeros, which no other vector may be."""
        return cls(np.zeros((1, dimension), np.float32))

    @property
    def is_awaited(self) -> bool:
        return not (self.vectors[0, 0] or self.vectors.any())
