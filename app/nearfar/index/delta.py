"""Rows made ready for the index. This is the costly half of indexing; it needs no lock and no index."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfar.domain.memory import Memory
from nearfar.domain.namespace import Head
from nearfar.index.postings import Postings, invert
from nearfar.index.rows import NEVER, label_hash
from nearfar.index.vectors import Halves, to_unit
from nearfar.text.analysis import terms_of_each
from nearfar.text.traits import traits_of_each


@dataclass(slots=True)
class Delta:
    # One array for each of `Rows`' stored columns.
    columns: dict[str, NDArray[Any]]
    speakers: dict[int, str]
    metadata: list[str]
    vectors: Halves
    chunk_counts: NDArray[np.int64]
    postings: Postings


def prepare(rows: Sequence[Memory]) -> Delta | None:
    """Leaves out superseded rows; None when that leaves nothing."""
    rows = [row for row in rows if row.superseded_by is None]
    if not rows:
        return None
    texts = [row.content for row in rows]
    terms, lengths = terms_of_each(texts)
    vectors = [row.embedding().vectors for row in rows]
    columns, speakers = columns_of(rows)
    columns["length"] = lengths.astype(np.float32)
    columns["traits"] = traits_of_each(texts)
    return Delta(
        columns,
        speakers,
        [row.metadata for row in rows],
        to_unit(np.concatenate(vectors)).astype(np.float16),
        np.array([len(chunks) for chunks in vectors], np.int64),
        invert(terms, lengths),
    )


def columns_of(rows: Sequence[Memory]) -> tuple[dict[str, NDArray[Any]], dict[int, str]]:
    """The columns that need no analysis of the content, and the speakers' names by hash."""
    speakers = {name: label_hash(name) for name in {row.speaker for row in rows}}
    columns: dict[str, NDArray[Any]] = {
        "seq": np.array([row.seq for row in rows], np.int64),
        "timestamp": np.array([row.timestamp for row in rows], np.int64),
        "expires": np.array([NEVER if row.expires_at is None else row.expires_at for row in rows], np.int64),
        "conversation": np.array([label_hash(row.conversation) for row in rows], np.uint64),
        "speaker": np.array([speakers[row.speaker] for row in rows], np.uint64),
        "pinned": np.array([row.pinned for row in rows], np.bool_),
        "episode": np.array([row.kind == "episode" for row in rows], np.bool_),
    }
    return columns, {code: name for name, code in speakers.items() if name}


@dataclass(slots=True)
class Change:
    """What takes an index from one commit to a later one."""

    parent: Head
    head: Head
    removed: Sequence[int] = ()
    edited: Sequence[Delta | None] = ()
    appended: Sequence[Delta | None] = ()
