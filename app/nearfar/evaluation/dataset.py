"""Labelled data, whichever files it came from: memories in order of writing, and queries with answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from nearfar.domain import moments
from nearfar.domain.embedded import Vector
from nearfar.domain.memory import Draft


@dataclass(frozen=True, slots=True)
class Row:
    id: str
    scene: str
    # With its id and timestamp filled in.
    draft: Draft


@dataclass(frozen=True, slots=True)
class Query:
    id: str
    scene: str
    text: str
    relevant: frozenset[str]
    as_of: datetime | None = None
    type: str = ""
    vector: Vector | None = None


class Dataset:
    """Each scene's rows lie together, oldest first. A query with no answer among the rows is left out."""

    def __init__(self, rows: Iterable[Row], queries: Sequence[Query], *, left_out: int = 0) -> None:
        by_scene: dict[str, list[Row]] = {}
        for row in rows:
            by_scene.setdefault(row.scene, []).append(row)
        self.rows: list[Row] = []
        self.scenes: dict[str, range] = {}
        for scene, own in by_scene.items():
            self.scenes[scene] = range(len(self.rows), len(self.rows) + len(own))
            self.rows += own
        self.number_of = {row.id: number for number, row in enumerate(self.rows)}
        self._halves = {scene: place % 2 for place, scene in enumerate(self.scenes)}

        latest = {scene: max(map(self.timestamp, numbers)) for scene, numbers in self.scenes.items()}
        self.queries = [
            replace(query, relevant=relevant, as_of=query.as_of or moments.to_datetime(latest[query.scene]))
            for query in queries
            if (relevant := frozenset(id_ for id_ in query.relevant if id_ in self.number_of))
        ]
        self.left_out = left_out + len(queries) - len(self.queries)

    def timestamp(self, number: int) -> int:
        return self.rows[number].draft.timestamp or 0

    def answers(self, query: Query) -> list[int]:
        """The numbers of its relevant rows, in order."""
        return sorted(self.number_of[id_] for id_ in query.relevant)

    def half(self, query: Query) -> int:
        """0 for the first, third, ... scene and 1 for the rest: choose on one half, confirm on the other."""
        if len(self.scenes) > 1:
            return self._halves[query.scene]
        return self.answers(query)[0] % 2

    def spoken_by(self, speaker: str) -> "Dataset":
        rows = (row for row in self.rows if row.draft.speaker == speaker)
        return Dataset(rows, self.queries, left_out=self.left_out)
