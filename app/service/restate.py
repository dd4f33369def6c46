"""Remembering by content, for callers that keep no ids: the same text twice is one memory."""

import hashlib
import itertools
from dataclasses import dataclass
from typing import Any

from app.domain import moments
from app.domain.memory import Draft, Memory, Patch
from app.service.parts import Service
from app.service.remember import patch_memory, remember

_ID_DIGITS = 16
_IDS_AT_A_TIME = 8


@dataclass(frozen=True, slots=True)
class Restated:
    memory: Memory
    created: bool
    # A memory that superseded an earlier copy of this text, and that still stands.
    contradicted_by: str | None = None


def restate(service: Service, namespace: str, content: str, given: dict[str, Any]) -> Restated:
    """`given` holds validated fields of a draft. A live copy of the text takes those and keeps the rest.

    A copy that was superseded or edited is left as it is, and the text is stored anew beside it.
    """
    text, given = content.strip(), dict(given)
    free_id, copies, standing = _look_up(service, namespace, text, given.get("supersedes"))
    live = next((row for row in copies if row.superseded_by is None), None)
    if live is not None and given.get("supersedes") == live.id:
        del given["supersedes"]
    target = given.get("supersedes")
    # The correction of a lasting fact is a lasting fact.
    if target in standing and standing[target].pinned:
        given.setdefault("pinned", True)
    if live is not None:
        if given:
            live = patch_memory(service, namespace, live.id, Patch.model_construct(**given)).memory
        return Restated(live, created=False)
    placed, created = remember(
        service, namespace, Draft.model_construct(content=content, id=free_id, **given)
    )
    rivals = (row.superseded_by for row in copies if row.superseded_by != target)
    return Restated(placed.memory, created, next((id_ for id_ in rivals if id_ in standing), None))


def _look_up(
    service: Service, namespace: str, text: str, supersedes: str | None
) -> tuple[str, list[Memory], dict[str, Memory]]:
    """An unused id for the text; its copies; and those of their successors and of `supersedes` that are live.

    A text's ids are its hash, then that with -2, -3 and so on, so writers that race choose the same one.
    """
    digest = hashlib.sha256(text.encode()).hexdigest()[:_ID_DIGITS]
    ids = itertools.chain([digest], (f"{digest}-{number}" for number in itertools.count(2)))
    now = moments.now()
    taken: dict[str, Memory] = {}
    with service.store.read() as reader:
        if (head := reader.head(namespace)) is None:
            return digest, [], {}
        tried: list[str] = []
        # Forgetting leaves gaps, so the search goes on until a whole run of ids is unused.
        while True:
            tried += itertools.islice(ids, _IDS_AT_A_TIME)
            if not (rows := reader.whole_by_id(head, tried[-_IDS_AT_A_TIME:])):
                break
            taken |= {row.id: row for row in rows if not row.expired(now)}
        copies = [row for row in taken.values() if row.content.strip() == text]
        linked = [id_ for id_ in (supersedes, *(row.superseded_by for row in copies)) if id_]
        rows = reader.whole_by_id(head, linked) if linked else []
    standing = {row.id: row for row in rows if row.superseded_by is None and not row.expired(now)}
    return next(id_ for id_ in tried if id_ not in taken), copies, standing
