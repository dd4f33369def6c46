"""Vectors for a data set: those that it brings, else the embedder's, made once for each distinct text."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from more_itertools import sliced
from xxhash import xxh3_128_hexdigest

from nearfar.domain.embedded import Embedded, Vector
from nearfar.domain.faults import quoted
from nearfar.errors import InvalidInputError
from nearfar.evaluation.dataset import Dataset
from nearfar.evaluation.files import fault
from nearfar.limits.jobs import patiently
from nearfar.progress import progress
from nearfar.service.parts import Service
from nearfar.service.vectors import embedded_passages, fetch_models

_TEXTS_AT_A_TIME = 256


@dataclass(frozen=True, slots=True)
class Vectors:
    # In the order of the data set's rows and queries.
    rows: list[Embedded]
    queries: list[Vector]
    unanswerable: list[Vector]


@patiently()
def embed(service: Service, data: Dataset, cache_folder: Path | None) -> Vectors:
    _check_given(service, data)
    texts = {_digest(row.draft.content): row.draft.content for row in data.rows if row.draft.vector is None}
    cache = _Cache(cache_folder / _recipe(service)) if cache_folder and texts else None
    known = cache.load() if cache else {}
    missing = [digest for digest in texts if digest not in known]
    asked = [query.text for query in data.queries + data.unanswerable if query.vector is None]
    fetch_models(service.embedder, asked + [texts[digest] for digest in missing])
    if missing:
        with progress("Embedding", "texts", len(missing)) as bar:
            for some in sliced(missing, _TEXTS_AT_A_TIME):
                made = embedded_passages(service.embedder, service.model, [texts[digest] for digest in some])
                known.update(zip(some, made, strict=True))
                if cache:
                    cache.add(some, made)
                bar.update(len(some))
    drafts = (row.draft for row in data.rows)
    return Vectors(
        [
            known[_digest(draft.content)]
            if draft.vector is None
            else Embedded(draft.vector[None], supplied=True)
            for draft in drafts
        ],
        *(
            [service.embedder.embed_query(each.text) if each.vector is None else each.vector for each in some]
            for some in (data.queries, data.unanswerable)
        ),
    )


def _check_given(service: Service, data: Dataset) -> None:
    model = service.model
    given = [(row.id, row.draft.vector) for row in data.rows] + [
        (each.id, each.vector) for each in data.queries + data.unanswerable
    ]
    for id_, vector in given:
        if vector is not None and len(vector) != model.dimension:
            raise InvalidInputError(
                None,
                f"the vector of {quoted(id_)} has {len(vector)} values, but {model.name} has "
                f"{model.dimension}",
                "add --embed, or set NEARFAR_EMBEDDING_MODEL=none and "
                f"NEARFAR_EMBEDDING_DIMENSION={len(vector)}",
            )


def _digest(text: str) -> str:
    return xxh3_128_hexdigest(text.encode())


def _recipe(service: Service) -> str:
    """Stands for all that decides a text's chunks and vectors."""
    settings, model = service.settings, service.model
    made_by = (type(service.embedder).__name__, model.name, model.dimension)
    return _digest(repr((*made_by, settings.embedding_passage_prefix, settings.embedding_max_tokens)))


class _Cache:
    """One file for each batch, so that a run that is stopped keeps what it has embedded."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def load(self) -> dict[str, Embedded]:
        known = {}
        for path in sorted(self._folder.glob("*.npz")):
            try:
                with path.open("rb") as file, np.load(file) as part:
                    digests, ends, vectors, spans = (
                        part[name] for name in ("digests", "ends", "vectors", "spans")
                    )
            except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
                raise fault(path, None, "is a damaged part of the cache", "delete it") from None
            pieces = (np.split(array, ends[:-1]) for array in (vectors, spans))
            for digest, chunks, bounds in zip(digests.tolist(), *pieces, strict=True):
                known[digest] = Embedded(
                    chunks, tuple(map(tuple, bounds.tolist())) if len(bounds) > 1 else ()
                )
        return known

    def add(self, digests: Sequence[str], made: Sequence[Embedded]) -> None:
        unfinished = self._folder / f"{_digest(''.join(digests))}.part"
        with unfinished.open("wb") as file:
            np.savez(
                file,
                digests=np.array(digests),
                ends=np.cumsum([len(each.vectors) for each in made]),
                vectors=np.concatenate([each.vectors for each in made]),
                spans=np.array([span for each in made for span in each.spans or [(0, 0)]]),
            )
        unfinished.replace(unfinished.with_suffix(".npz"))
