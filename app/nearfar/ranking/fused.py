"""What every fusion takes and gives, and what the far vote cost its answer."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearfar.domain.listed import Listed, Scores, Slots
from nearfar.domain.ranking import ARMS, Arm

Row = TypeVar("Row", bound=Hashable)

NEAR, FAR, LEXICAL = 1, 2, 4
# The arms, by the sum of their bits.
VOTERS: tuple[tuple[Arm, ...], ...] = tuple(
    tuple(arm for bit, arm in enumerate(ARMS) if votes >> bit & 1) for votes in range(8)
)


class Pricing(NamedTuple):
    """The multipliers of any rows' scores. There is no penalty while it is off or there is no episode."""

    prior: Callable[[Slots], Scores]
    penalty: Callable[[Slots], Scores] | None = None


@dataclass(slots=True)
class Fused:
    """The answer, best first. Nothing sorts it again."""

    slots: Slots
    scores: Scores
    votes: NDArray[np.uint8]
    # What made each score, by name. Filled only for `explain`.
    parts: dict[str, Scores]
    # The answer that the same lists give when reach = window.
    window_only: Listed
    # The votes cast: each arm's list, after any cut.
    lists: dict[Arm, Listed]


def push_out(answer: Sequence[Row], window_only: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """The window-only rows missing from the answer, and their displacers: the best that entered, as many."""
    answered, expected = set(answer), set(window_only)
    pushed_out = [row for row in window_only if row not in answered]
    return pushed_out, [row for row in answer if row not in expected][: len(pushed_out)]
