"""Checked memories, waiting on disk to be stored. The file is ours alone, in a private folder."""

import os
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearfar.domain.embedded import Embedded
from nearfar.domain.fields import MAX_BATCH
from nearfar.domain.memory import Draft
from nearfar.store.revision import Incoming
from nearfar.transfer.reading.records import Checked

_BATCH_BYTES = 8 * 2**20
# A few seconds of embedding, so that progress shows and an interruption loses little.
_EMBEDDED_BATCH_BYTES = 2**17
_DRAFT_FIELDS = tuple(name for name in Draft.model_fields if name != "vector")

# All that stays in memory of a staged row. `repeat` counts the rows before it that have the same id.
ROW = np.dtype([("offset", "i8"), ("size", "i4"), ("repeat", "i4"), ("time", "i8")])


class Staged(NamedTuple):
    # A draft's, with the id that it is stored under.
    fields: dict[str, Any]
    vectors: tuple[bytes, tuple[tuple[int, int], ...], bool] | None
    restored: bool
    superseded_by: str | None
    default_expiry: bool
    # The id is the file's. Any other is made from the content, so only this memory can have it.
    id_given: bool
    # The id for when another memory has the file's.
    spare_id: str

    @classmethod
    def of(cls, checked: Checked) -> "Staged":
        record, embedded = checked.record, checked.embedded
        return cls(
            {name: getattr(record, name) for name in _DRAFT_FIELDS} | {"id": checked.id},
            (embedded.vectors.tobytes(), embedded.spans, embedded.supplied) if embedded else None,
            checked.restored,
            record.superseded_by,
            record.default_expiry,
            record.id is not None,
            checked.spare_id,
        )

    def with_fields(self, **fields: Any) -> "Staged":
        return self._replace(fields=self.fields | fields)


class Stage:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._end, self._at_end = 0, False

    def put(self, staged: Staged) -> tuple[int, int]:
        """Gives its offset and size."""
        if not self._at_end:
            self._end, self._at_end = self._file.seek(0, os.SEEK_END), True
        size = self._file.write(pickle.dumps(tuple(staged)))
        self._end += size
        return self._end - size, size

    def get(self, offset: int, size: int) -> Staged:
        self._at_end = False
        self._file.seek(offset)
        return Staged(*pickle.loads(self._file.read(size)))


class Waiting(NamedTuple):
    incoming: Incoming
    # Whether the file gave it a time, and its id.
    dated: bool
    id_given: bool


@dataclass(frozen=True, slots=True)
class Batch:
    path: Path
    namespace: str
    rows: NDArray[np.void]
    successors: dict[str, str]

    def read(self) -> Iterator[Waiting]:
        with self.path.open("rb", buffering=0) as file:
            stage = Stage(file)
            for offset, size, repeat, time in self.rows.tolist():
                staged = stage.get(offset, size)
                fields: dict[str, Any] = staged.fields | {"timestamp": time, "vector": None}
                if repeat:
                    fields["id"] += f"-{repeat + 1}"
                incoming = Incoming(
                    Draft.model_construct(**fields),
                    restored=staged.restored,
                    superseded_by=staged.superseded_by or self.successors.get(fields["id"]),
                    default_expiry=staged.default_expiry,
                    link_checked=True,
                )
                if staged.vectors:
                    values, spans, supplied = staged.vectors
                    chunks = np.frombuffer(values, np.float32).reshape(len(spans) or 1, -1)
                    incoming.embedded = Embedded(chunks, spans, supplied)
                given = staged.id_given and staged.fields["id"] != staged.spare_id
                yield Waiting(incoming, staged.fields["timestamp"] is not None, given)


def batches(rows: NDArray[np.void], *, embeds: bool = False) -> Iterator[NDArray[np.void]]:
    most_bytes = _EMBEDDED_BATCH_BYTES if embeds else _BATCH_BYTES
    while len(rows):
        count = int(np.searchsorted(rows["size"][:MAX_BATCH].cumsum(), most_bytes)) or 1
        yield rows[:count]
        rows = rows[count:]
