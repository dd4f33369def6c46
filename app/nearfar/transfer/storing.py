"""Writing a file's settings and memories. Each step can run in a worker process."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nearfar.domain import moments
from nearfar.domain.fields import EMPTY_OBJECT
from nearfar.domain.memory import Draft, Memory
from nearfar.domain.namespace import NamespaceSettings
from nearfar.index.delta import Change, change_of
from nearfar.service.write.committer import Committer
from nearfar.store.revision import Incoming, Revision, settle_expiry
from nearfar.transfer.found import identity, sorted_json
from nearfar.transfer.options import ImportOptions
from nearfar.transfer.placing import Landed
from nearfar.transfer.staged import Batch, Waiting


@dataclass(slots=True)
class Stored:
    """What became of one batch."""

    added: int = 0
    unchanged: int = 0
    differing: list[str] = field(default_factory=list)
    # Those of the differing that may be other memories.
    conflicts: list[str] = field(default_factory=list)
    landed: Landed = field(default_factory=Landed)
    change: Change | None = None

    def note_difference(self, row: Memory, each: Waiting) -> None:
        self.differing.append(row.id)
        if _may_be_another(row, each):
            self.conflicts.append(row.id)


def store_settings(
    name: str, settings: NamespaceSettings, options: ImportOptions, committer: Committer
) -> bool:
    """False when the namespace is in use under other settings, which it keeps."""
    with committer.store.write() as writer:
        head = writer.lock(name) if options.dry_run else writer.lock_or_create(name)
        if head is None or (head.version and head.settings.model_dump() == settings.model_dump()):
            return True
        if not options.replace and (head.current_rows or head.settings.model_dump(exclude_none=True)):
            return False
        if not options.dry_run:
            writer.commit(head, moments.now(), settings=settings)
        return True


def store_batch(batch: Batch, options: ImportOptions, token: int, committer: Committer) -> Stored:
    """Compares first, so that a rerun embeds nothing."""
    read, now = {each.incoming.draft.id or "": each for each in batch.read()}, moments.now()
    rows: dict[str, Memory] = {}
    settle_expiry(committer.store, batch.namespace)
    with committer.store.read() as reader:
        if head := reader.head(batch.namespace):
            rows = {row.id: row for row in reader.whole_by_id(head, list(read)) if not row.expired(now)}

    outcome, writing, new = Stored(), [], []
    for id_, (incoming, dated, _) in read.items():
        if (row := rows.get(id_)) is None:
            new.append(id_)
        elif _matches(row, incoming, dated):
            outcome.unchanged += 1
            continue
        else:
            outcome.note_difference(row, read[id_])
            if not dated:
                incoming.draft.timestamp = row.timestamp
        if row is None or options.replace:
            incoming.keep_stored = not options.replace
            writing.append(incoming)
    if writing and not options.dry_run:
        written = committer.write(batch.namespace, writing, token)
        outcome.change, outcome.landed.written = written.change, True
        rows |= {row.id: row for row in written.memories}
    for id_ in new:
        # Another write may have taken the id since it was looked up.
        if (row := rows.get(id_)) and row.content != read[id_].incoming.draft.content:
            outcome.note_difference(row, read[id_])
        else:
            outcome.added += 1
    for id_, each in read.items():
        if row := rows.get(id_):
            outcome.landed.add(row, each.incoming.draft.content)
    return outcome


def retire(name: str, successors: dict[str, str], token: int, committer: Committer) -> Change | None:
    """Makes these memories the history of their successors, unless they already are another's."""
    with committer.store.write() as writer:
        if (head := writer.lock(name)) is None:
            return None
        standing = {link.id for link in writer.links(head, "id", list(set(successors.values())))}
        rows = writer.whole_by_id(
            head, [id_ for id_, successor in successors.items() if successor in standing]
        )
        history = [_as_history(row, successors[row.id]) for row in rows if row.superseded_by is None]
        revision = Revision(writer, head, successors)
        revision.put_all(history)
        commit = revision.commit(token)
    return change_of(commit)


def _as_history(row: Memory, successor: str) -> Incoming:
    fields: dict[str, Any] = {name: getattr(row, name, None) for name in Draft.model_fields}
    return Incoming(
        Draft.model_construct(**fields),
        row.embedded,
        restored=True,
        superseded_by=successor,
        default_expiry=row.default_expiry,
    )


def _may_be_another(row: Memory, each: Waiting) -> bool:
    """Or is the stored memory plainly the file's, with a correction?"""
    draft = each.incoming.draft
    if row.content != draft.content:
        return each.id_given
    time = row.timestamp if each.dated else None
    return identity(row.content, time, row.conversation, row.speaker, row.metadata) != identity(
        draft.content,
        draft.timestamp if each.dated else None,
        draft.conversation,
        draft.speaker,
        draft.metadata,
    )


def _matches(row: Memory, incoming: Incoming, dated: bool) -> bool:
    draft, embedded = incoming.draft, incoming.embedded
    return (
        (row.content, row.conversation, row.speaker) == (draft.content, draft.conversation, draft.speaker)
        and row.kind == (draft.kind or "memory")
        and _same_json(row.metadata, draft.metadata or EMPTY_OBJECT)
        and row.supersedes == draft.supersedes
        # A successor may have been pinned because its predecessor was.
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
    return text == other or sorted_json(text) == sorted_json(other)
