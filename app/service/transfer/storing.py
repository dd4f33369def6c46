"""Writing a file's settings and memories. Each step can run in a bulk worker."""

import json
from dataclasses import dataclass, field

import numpy as np

from app.domain import moments
from app.domain.fields import EMPTY_OBJECT
from app.domain.memory import Memory
from app.domain.namespace import NamespaceSettings
from app.index.delta import Change
from app.service.revision import Incoming, settle_expiry
from app.service.scribe import Scribe
from app.service.transfer.options import ImportOptions
from app.service.transfer.placing import Landed
from app.service.transfer.staged import Batch


@dataclass(slots=True)
class Stored:
    """What became of one batch."""

    added: int = 0
    unchanged: int = 0
    expired: int = 0
    differing: list[str] = field(default_factory=list)
    landed: Landed = field(default_factory=Landed)
    change: Change | None = None


def store_settings(name: str, settings: NamespaceSettings, options: ImportOptions, scribe: Scribe) -> bool:
    """False when the namespace is in use under other settings, which it keeps."""
    with scribe.store.write() as writer:
        head = writer.lock(name) if options.dry_run else writer.lock_or_create(name)
        if head is None or (head.version and head.settings.model_dump() == settings.model_dump()):
            return True
        if not options.replace and (head.current_rows or head.settings.model_dump(exclude_none=True)):
            return False
        if not options.dry_run:
            writer.commit(head, moments.now(), settings=settings)
        return True


def store_batch(batch: Batch, options: ImportOptions, token: int, scribe: Scribe) -> Stored:
    """Compares first, so that a rerun embeds nothing."""
    read, now = list(batch.read()), moments.now()
    ids = [incoming.draft.id or "" for incoming, _ in read]
    rows: dict[str, Memory] = {}
    settle_expiry(scribe.store, batch.namespace)
    with scribe.store.read() as reader:
        if head := reader.head(batch.namespace):
            rows = {row.id: row for row in reader.whole_by_id(head, ids) if not row.expired(now)}

    outcome, writing = Stored(), []
    for id_, (incoming, dated) in zip(ids, read, strict=True):
        row, expiry = rows.get(id_), incoming.draft.expires_at
        if row is None and expiry is not None and expiry <= now:
            outcome.expired += 1
        elif row is None:
            outcome.added += 1
        elif _matches(row, incoming, dated):
            outcome.unchanged += 1
            continue
        else:
            outcome.differing.append(id_)
            if not dated:
                incoming.draft.timestamp = row.timestamp
        if row is None or options.replace:
            incoming.keep_stored = not options.replace
            writing.append(incoming)
    if writing and not options.dry_run:
        written = scribe.write(batch.namespace, writing, token, field="")
        outcome.change, outcome.landed.written = written.change, True
        rows |= {row.id: row for row in written.memories}
    for id_, (incoming, _) in zip(ids, read, strict=True):
        if row := rows.get(id_):
            outcome.landed.add(row, incoming.draft.content)
    return outcome


def _matches(row: Memory, incoming: Incoming, dated: bool) -> bool:
    draft, embedded = incoming.draft, incoming.embedded
    return (
        (row.content, row.conversation, row.speaker) == (draft.content, draft.conversation, draft.speaker)
        and row.kind == (draft.kind or "memory")
        and _same_json(row.metadata, draft.metadata or EMPTY_OBJECT)
        and row.supersedes == draft.supersedes
        and (row.pinned == bool(draft.pinned) or (draft.pinned is None and draft.supersedes is not None))
        and (row.timestamp == draft.timestamp or not dated)
        and (row.expires_at == draft.expires_at or (row.default_expiry and draft.expires_at is None))
        and (row.superseded_by == incoming.superseded_by or not incoming.restored)
        and (
            embedded is None
            or not embedded.supplied
            or np.array_equal(embedded.vectors, row.embedding().vectors)
        )
    )


def _same_json(text: str, other: str) -> bool:
    """Whatever the order of their keys."""
    return text == other or len({json.dumps(json.loads(each), sort_keys=True) for each in (text, other)}) == 1
