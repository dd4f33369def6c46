"""Putting a data set's rows into the scratch store."""

from collections.abc import Iterator
from typing import Any

from nearfar.domain.fields import MAX_BATCH
from nearfar.evaluation.dataset import Dataset
from nearfar.evaluation.timing import Clock
from nearfar.evaluation.vectors import Vectors
from nearfar.service.parts import Service
from nearfar.service.write.remember import remember_read
from nearfar.store.revision import Incoming


def batches(writes: range, size: int = MAX_BATCH) -> Iterator[range]:
    return (writes[start : start + size] for start in range(0, len(writes), size))


def write_rows(
    service: Service,
    namespace: str,
    data: Dataset,
    vectors: Vectors,
    writes: range,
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
