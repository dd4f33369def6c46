"""One namespace that holds every scene, and turns until each query has been asked in each stratum.

The rows form a ring. A turn by one row deletes the oldest and writes it again, so it becomes the newest.
"""

from dataclasses import dataclass, field

from nearfar.evaluation.dataset import Dataset, Query
from nearfar.evaluation.timing import Clock
from nearfar.evaluation.vectors import Vectors
from nearfar.evaluation.writing import batches, write_rows
from nearfar.service.parts import Service
from nearfar.service.write.forget import forget_ids

NAMESPACE = "pooled"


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

    def write(self, writes: range) -> None:
        """The first lap of writes fills the ring, and later ones turn it."""
        rows = self._data.rows
        for batch in batches(writes):
            again = [rows[write % len(rows)].id for write in batch if write >= len(rows)]
            if again:
                forget_ids(self._service, NAMESPACE, again)
            write_rows(self._service, NAMESPACE, self._data, self._vectors, batch, self._clock)
        self.written = writes.stop
        self._service.upkeep.settle()

    def turn_to(self, shift: int) -> None:
        self.write(range(self.written, len(self._data.rows) + shift))

    def position(self, number: int) -> int:
        return position(number, self.written, len(self._data.rows))
