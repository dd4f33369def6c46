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
    """Each scene's rows lie together, oldest first.

    A query whose answers are not among the rows is left out. One that has none is `unanswerable`.
    """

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
        self.unanswerable = []
        for query in queries:
            scene = query.scene or (next(iter(self.scenes)) if len(self.scenes) == 1 else "")
            if not query.relevant and scene in self.scenes:
                as_of = query.as_of or moments.to_datetime(latest[scene])
                self.unanswerable.append(replace(query, scene=scene, as_of=as_of))
        self.left_out = left_out + len(queries) - len(self.queries) - len(self.unanswerable)

    def timestamp(self, number: int) -> int:
        return self.rows[number].draft.timestamp or 0

    def answers(self, query: Query) -> list[int]:
        """The numbers of its relevant rows, in order."""
        return sorted(self.number_of[id_] for id_ in query.relevant)

    def half(self, query: Query) -> int:
        """0 for the first, third, ... scene and 1 for the rest: choose on one half, confirm on the other."""
        if len(self.scenes) > 1 or not query.relevant:
            return self._halves[query.scene]
        return self.answers(query)[0] % 2

    def elsewhere(self) -> dict[str, str]:
        """For each scene that has queries, the next such scene in its half, if there is one."""
        asked = {query.scene for query in self.queries}
        following: dict[str, str] = {}
        for half in (0, 1):
            scenes = [scene for scene in self.scenes if scene in asked and self._halves[scene] == half]
            following |= dict(zip(scenes, scenes[1:] + scenes[:1], strict=True))
        return {scene: other for scene, other in following.items() if other != scene}

    def spoken_by(self, speaker: str) -> "Dataset":
        rows = (row for row in self.rows if row.draft.speaker == speaker)
        return Dataset(rows, self.queries + self.unanswerable, left_out=self.left_out)
