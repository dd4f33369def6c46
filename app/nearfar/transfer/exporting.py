"""Writing an export: JSON Lines between a first line that names the model and a last one that counts."""

import base64
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from nearfar.domain import moments
from nearfar.domain.access import FULL_ACCESS
from nearfar.domain.memory import Memory
from nearfar.domain.namespace import Head
from nearfar.errors import NotFoundError
from nearfar.limits.jobs import checkpoint
from nearfar.service.namespaces import no_namespace
from nearfar.service.write.committer import Committer
from nearfar.store.database import Store
from nearfar.store.reader import Reader
from nearfar.store.revision import settle_expiry

# The key of the lines that are not memories.
MARK = "nearfar"
VERSION = 1
_HEADS_A_PAGE = 1000

# Told how much is done, and of how much.
Progress = Callable[[int, int], None]


def unwatched(done: int, total: int) -> None:
    pass


def export(store: Store, namespace: str | None, out: BinaryIO, progress: Progress = unwatched) -> int:
    """One namespace, or all, as of one moment and oldest first. Says how many memories it wrote."""
    now = moments.now()
    with store.read() as reader:
        expiring = [namespace] if namespace else reader.namespaces_with_expired_rows(now)
    for name in expiring:
        settle_expiry(store, name)
    with store.snapshot() as reader:
        if (model := reader.model()) is None:
            raise NotFoundError(
                None,
                f"{store.location} has never been used",
                "check NEARFAR_DATABASE_URL and NEARFAR_DATA_DIR",
            )
        total = sum(head.current_rows for head in _heads(reader, namespace))
        out.write(_line({MARK: "export", "version": VERSION, "model": model.name}))
        written = current = 0
        for head in _heads(reader, namespace):
            settings = head.settings.model_dump(exclude_none=True)
            out.write(_line({MARK: "namespace", "name": head.name, "settings": settings}))
            for page in reader.pages(head):
                checkpoint()
                rows = [row for row in page if not row.expired(now)]
                out.writelines(_line(_record(head.name, row)) for row in rows)
                written += len(rows)
                current += sum(row.superseded_by is None for row in page)
                progress(current, total)
        out.write(_line({MARK: "end", "memories": written}))
    return written


def export_to_path(namespace: str, path: Path, committer: Committer) -> None:
    with path.open("wb") as out:
        export(committer.store, namespace, out)


def _heads(reader: Reader, namespace: str | None) -> Iterator[Head]:
    if namespace is not None:
        if (head := reader.head(namespace)) is None:
            raise no_namespace(namespace)
        yield head
        return
    after = ""
    while page := reader.heads(FULL_ACCESS.grants, "", after, _HEADS_A_PAGE):
        yield from page
        after = page[-1].name


def _record(namespace: str, memory: Memory) -> dict[str, Any]:
    embedded = memory.embedding()
    vector = base64.b64encode(embedded.vectors.astype("<f4", copy=False).tobytes()).decode()
    when_set = {
        "conversation": memory.conversation,
        "speaker": memory.speaker,
        "supersedes": memory.supersedes,
        "superseded_by": memory.superseded_by,
        "expires_at": None if memory.expires_at is None else moments.to_text(memory.expires_at),
        "default_expiry": memory.default_expiry or None,
        "spans": embedded.spans or None,
    }
    return {
        "namespace": namespace,
        "id": memory.id,
        "content": memory.content,
        "timestamp": moments.to_text(memory.timestamp),
        "metadata": orjson.Fragment(memory.metadata),
        "kind": memory.kind,
        "pinned": memory.pinned,
        **{name: value for name, value in when_set.items() if value is not None},
        "vector_supplied": embedded.supplied,
        **({} if embedded.is_awaited else {"vector": vector}),
    }


def _line(value: dict[str, Any]) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)
