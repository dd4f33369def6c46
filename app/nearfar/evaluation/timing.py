"""Re-timing: timestamps that follow the order of writing, so that age and position can be compared."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from nearfar.domain import moments
from nearfar.evaluation.plan import Timing

_START = moments.from_datetime(datetime(2020, 1, 1, tzinfo=UTC))
# Bursty writing alternates these gaps between rows, as multiples of the mean gap...
_BUSY, _QUIET = 0.1, 1.9
# ...in stretches of so many windows. It is not a whole number, so that the stops fall in every phase.
_STRETCH = 2.7


class Clock:
    def __init__(self, timing: Timing, window: int, rows: int) -> None:
        """For two laps of writes: one fills the ring, and one turns it."""
        gaps = np.full(2 * rows, timing.window_days * moments.DAY / window)
        if timing.rate == "bursty":
            gaps *= np.where(np.arange(2 * rows) // (_STRETCH * window) % 2, _QUIET, _BUSY)
        self._times: list[int] = (_START + gaps.cumsum().astype(np.int64)).tolist()
        self._episode_every = timing.episode_every

    def time_of(self, write: int) -> int:
        return self._times[write]

    def stamp(self, write: int) -> dict[str, Any]:
        """The fields of a draft that this write changes."""
        if self._episode_every and write % self._episode_every == 0:
            return {"timestamp": self._times[write], "kind": "episode"}
        return {"timestamp": self._times[write]}
