"""One namespace that holds every scene, and turns until each query has been asked in each stratum.

The rows form a ring. A turn by one row deletes the oldest and writes it again, so it becomes the newest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np
from more_itertools import sliced

from nearfar.domain import moments
from nearfar.domain.fields import MAX_BATCH
from nearfar.evaluation.dataset import Dataset, Query
from nearfar.evaluation.plan import Timing
from nearfar.evaluation.vectors import Vectors
from nearfar.service.parts import Service
from nearfar.service.write.forget import forget_ids
from nearfar.service.write.remember import remember_read
from nearfar.store.revision import Incoming

_START = moments.from_datetime(datetime(2020, 1, 1, tzinfo=UTC))
# Bursty writing alternates these gaps between rows, as multiples of the mean gap...
_BUSY, _QUIET = 0.1, 1.9
# ...in stretches of so many windows. It is not a whole number, so that the stops fall in every phase.
_STRETCH = 2.7
NAMESPACE = "pooled"


class Clock:
    """Timestamps that follow the order of writing, so that age and position can be compared."""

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


def write_rows(
    service: Service,
    namespace: str,
    data: Dataset,
    vectors: Vectors,
    writes: Sequence[int],
    clock: Clock | None = None,
) -> None:
    """Write `n` stores row `n`, starting over after the last row."""
    batch = []
    for write in writes:
        number = write % len(data.rows)
        row = data.rows[number]
        changes: dict[str, Any] = clock.stamp(write) if clock else {}
        if row.draft.conversation:
            # Two scenes may both have a "session 1".
            changes["conversation"] = f"{data.scenes[row.scene].start}:{row.draft.conversation}"
        batch.append(Incoming(row.draft.model_copy(update=changes), vectors.rows[number]))
    remember_read(service, lambda: (namespace, batch), large=False)


@dataclass(slots=True)
class Stop:
    # How many rows the ring has turned by.
    shift: int
    # Pairs of a query's number and a stratum.
    due: list[tuple[int, str]] = field(default_factory=list)


def position(number: int, shift: int, rows: int) -> int:
    return (shift - 1 - number) % rows


def schedule(data: Dataset, strata: dict[str, range]) -> list[Stop]:
    """The fewest stops. A query that cannot be put in every stratum is in none."""
    rows, narrowest = len(data.rows), min(map(len, strata.values()))
    chances = []
    for asked, query in enumerate(data.queries):
        if len(span := _span(data, query, narrowest)) > narrowest:
            continue
        for name, stratum in strata.items():
            first = (stratum.start - position(span[-1], 0, rows)) % rows
            last = first + len(stratum) - len(span)
            chances.append((last, first, asked, name) if last < rows else (0, 0, asked, name))
    stops: list[Stop] = []
    for last, first, asked, name in sorted(chances):
        if not stops or stops[-1].shift < first:
            stops.append(Stop(last))
        stops[-1].due.append((asked, name))
    return stops


def _span(data: Dataset, query: Query, narrowest: int) -> range:
    """The rows to place: the query's scene or, where that would need a stop for almost each, its answers."""
    if len(scene := data.scenes[query.scene]) <= narrowest * 0.9:
        return scene
    answers = data.answers(query)
    return range(answers[0], answers[-1] + 1)


class Ring:
    def __init__(self, service: Service, data: Dataset, vectors: Vectors, clock: Clock | None) -> None:
        self._service, self._data, self._vectors, self._clock = service, data, vectors, clock
        self.written = 0

    def write(self, writes: Sequence[int]) -> None:
        """The first lap of writes fills the ring, and later ones turn it."""
        rows = self._data.rows
        for batch in sliced(writes, MAX_BATCH):
            again = [rows[write % len(rows)].id for write in batch if write >= len(rows)]
            if again:
                forget_ids(self._service, NAMESPACE, again)
            write_rows(self._service, NAMESPACE, self._data, self._vectors, batch, self._clock)
        self.written += len(writes)
        self._service.upkeep.settle()

    def turn_to(self, shift: int) -> None:
        self.write(range(self.written, len(self._data.rows) + shift))

    def position(self, number: int) -> int:
        return position(number, self.written, len(self._data.rows))
