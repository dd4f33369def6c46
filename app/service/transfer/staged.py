"""Checked memories, waiting on disk to be stored. The file is ours alone, in a private folder."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from app.domain.embedded import Embedded
from app.domain.fields import MAX_BATCH
from app.domain.memory import Draft
from app.service.revision import Incoming
from app.service.transfer.reading.records import Checked

_BATCH_BYTES = 8 * 2**20
# A few seconds of embedding, so that progress shows and an interruption loses little.
_EMBEDDED_BATCH_BYTES = 2**17
_DRAFT_FIELDS = tuple(name for name in Draft.model_fields if name != "vector")

# All that stays in memory of a staged row. `repeat` counts the rows before it that have the same id.
ROW = np.dtype([("offset", "i8"), ("size", "i4"), ("repeat", "i4"), ("time", "i8")])


def stage(file: BinaryIO, checked: Checked) -> int:
    """Says how many bytes it took."""
    record, embedded = checked.record, checked.embedded
    fields = {name: getattr(record, name) for name in _DRAFT_FIELDS} | {"id": checked.id}
    vectors = embedded and (embedded.vectors.tobytes(), embedded.spans, embedded.supplied)
    return file.write(
        pickle.dumps((fields, vectors, checked.restored, record.superseded_by, record.default_expiry))
    )


@dataclass(frozen=True, slots=True)
class Batch:
    path: Path
    namespace: str
    rows: NDArray[np.void]
    successors: dict[str, str]

    def read(self) -> Iterator[tuple[Incoming, bool]]:
        """Each memory, and whether the file dated it."""
        with self.path.open("rb", buffering=0) as file:
            for offset, size, repeat, time in self.rows.tolist():
                file.seek(offset)
                fields, vectors, restored, superseded_by, default_expiry = pickle.loads(file.read(size))
                dated = fields["timestamp"] is not None
                fields |= {"timestamp": time, "vector": None}
                if repeat:
                    fields["id"] += f"-{repeat + 1}"
                incoming = Incoming(
                    Draft.model_construct(**fields),
                    restored=restored,
                    superseded_by=superseded_by or self.successors.get(fields["id"]),
                    default_expiry=default_expiry,
                    link_checked=True,
                )
                if vectors:
                    values, spans, supplied = vectors
                    chunks = np.frombuffer(values, np.float32).reshape(len(spans) or 1, -1)
                    incoming.embedded = Embedded(chunks, spans, supplied)
                yield incoming, dated


def batches(rows: NDArray[np.void], *, embeds: bool) -> Iterator[NDArray[np.void]]:
    most_bytes = _EMBEDDED_BATCH_BYTES if embeds else _BATCH_BYTES
    while len(rows):
        count = int(np.searchsorted(rows["size"][:MAX_BATCH].cumsum(), most_bytes)) or 1
        yield rows[:count]
        rows = rows[count:]
