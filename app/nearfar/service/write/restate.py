"""Remembering by content, for callers that keep no ids: the same text twice is one memory."""

import hashlib
import itertools
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nearfar.domain import moments
from nearfar.domain.memory import Draft, Memory, Patch
from nearfar.errors import NotFoundError
from nearfar.service.parts import Service
from nearfar.service.write.remember import patch_memory, remember
from nearfar.store.revision import settle_expiry

_ID_DIGITS = 16
_IDS_AT_A_TIME = 8


@dataclass(frozen=True, slots=True)
class Restated:
    memory: Memory
    created: bool
    # A memory that superseded an earlier copy of this text, and that still stands.
    contradicted_by: str | None = None
    was_pinned: bool = False


def restate(service: Service, namespace: str, content: str, given: dict[str, Any]) -> Restated:
    """`given` holds validated fields of a draft. A live copy of the text takes those and keeps the rest.

    A copy that was superseded or edited is left as it is, and the text is stored anew beside it.
    """
    while True:
        # Another call may store, or forget, the same text between the look-up and the write.
        free_id, copies, standing = _look_up(service, namespace, content.strip())
        if live := next((row for row in copies if row.superseded_by is None), None):
            with suppress(NotFoundError):
                return Restated(_amend(service, namespace, live, dict(given)), False, was_pinned=live.pinned)
            continue
        draft = Draft.model_construct(content=content, id=free_id, **given)
        placed, created = remember(service, namespace, draft, keep_stored=True)
        if created:
            rivals = (row.superseded_by for row in copies if row.superseded_by != draft.supersedes)
            return Restated(placed.memory, True, next((id_ for id_ in rivals if id_ in standing), None))


def _amend(service: Service, namespace: str, live: Memory, given: dict[str, Any]) -> Memory:
    if given.get("supersedes") == live.id:
        del given["supersedes"]
    if given.get("pinned"):
        # Whoever pins a fact means it to last.
        given.setdefault("expires_at", None)
    if not given:
        return live
    return patch_memory(service, namespace, live.id, Patch.model_construct(**given), adds_link=True).memory


def _look_up(service: Service, namespace: str, text: str) -> tuple[str, list[Memory], set[str]]:
    """An unused id for the text; its copies; and the ids of those of their successors that are live.

    A text's ids are its hash, then that with -2, -3 and so on, so writers that race choose the same one.
    """
    digest = hashlib.sha256(text.encode()).hexdigest()[:_ID_DIGITS]
    ids = itertools.chain([digest], (f"{digest}-{number}" for number in itertools.count(2)))
    settle_expiry(service.store, namespace)
    now = moments.now()
    taken: dict[str, Memory] = {}
    with service.store.read() as reader:
        if (head := reader.head(namespace)) is None:
            return digest, [], set()
        tried: list[str] = []
        # Forgetting leaves gaps, so the search goes on until a whole run of ids is unused.
        while True:
            tried += itertools.islice(ids, _IDS_AT_A_TIME)
            if not (rows := reader.whole_by_id(head, tried[-_IDS_AT_A_TIME:])):
                break
            taken |= {row.id: row for row in rows if not row.expired(now)}
        copies = [row for row in taken.values() if row.content.strip() == text]
        later = reader.links(head, "id", [row.superseded_by for row in copies if row.superseded_by])
    standing = {row.id for row in later if row.superseded_by is None and not row.expired(now)}
    return next(id_ for id_ in tried if id_ not in taken), copies, standing
