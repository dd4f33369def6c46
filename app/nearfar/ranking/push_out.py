"""What the far vote cost one answer."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

Row = TypeVar("Row", bound=Hashable)


def push_out(answer: Sequence[Row], window_only: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """The window-only rows missing from the answer, and their displacers: the best that entered, as many."""
    answered, expected = set(answer), set(window_only)
    pushed_out = [row for row in window_only if row not in answered]
    return pushed_out, [row for row in answer if row not in expected][: len(pushed_out)]
