"""The folder format: memories and queries as JSON Lines, and optionally their vectors."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from nearfar.domain import moments
from nearfar.domain.embedded import Vector
from nearfar.domain.faults import explained, quoted
from nearfar.domain.fields import Label, MomentWithOffset, Name, QueryText, VectorField, parse_vector
from nearfar.domain.memory import Draft, Input
from nearfar.errors import BadValueError
from nearfar.evaluation.dataset import Dataset, Query, Row
from nearfar.evaluation.files import fault, json_objects, place
from nearfar.transfer.exporting import MARK

_LIFECYCLE = ("supersedes", "expires_at")
# Text that more memories hold does not single out an answer.
_MOST_CONTAINING = 10


def _whole_number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


Key = Annotated[Name, BeforeValidator(_whole_number_as_text)]
Group = Annotated[Label, BeforeValidator(_whole_number_as_text)]


class _MemoryLine(Draft):
    id: Key
    scene: Group | None = None
    conversation: Group | None = None


class _QueryLine(Input):
    id: Key | None = None
    scene: Group | None = None
    query: Annotated[QueryText, Field(min_length=1)]
    relevant: list[Key] | None = None
    # The memories most easily mistaken for its answer. Only the fitting of weights reads them.
    rivals: list[Key] | None = None
    contains: Annotated[QueryText, Field(min_length=1)] | None = None
    as_of: MomentWithOffset | None = None
    type: Group | None = None
    vector: VectorField | None = None


Line = TypeVar("Line", bound=BaseModel)


def read_folder(folder: Path, *, with_vectors: bool) -> Dataset:
    rows = read_memories(_find(folder, "memories"), folder / "memory_vectors.npy", with_vectors=with_vectors)
    queries = _find(folder, "queries")
    return read_queries(queries, rows, folder / "query_vectors.npy", with_vectors=with_vectors)


def read_memories(path: Path, vectors: Path | None = None, *, with_vectors: bool) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    now = moments.now()
    for number, memory in _lines(path, _MemoryLine, vectors, with_vectors):
        if memory.id in rows:
            raise fault(
                path, number, f"{quoted(memory.id)} is on an earlier line too", "make it unique", field="id"
            )
        for name in _LIFECYCLE:
            if getattr(memory, name) is not None:
                raise fault(
                    path, number, "every memory stays live during a run", "remove the field", field=name
                )
        if memory.timestamp is None:
            memory.timestamp = now
        rows[memory.id] = Row(memory.id, memory.scene or "", memory)
    return rows


def read_queries(
    path: Path, rows: dict[str, Row], vectors: Path | None = None, *, with_vectors: bool
) -> Dataset:
    queries: list[Query] = []
    folded = cache(lambda: {id_: row.draft.content.casefold() for id_, row in rows.items()})
    for number, line in _lines(path, _QueryLine, vectors, with_vectors):
        try:
            if line.query.isspace():
                raise BadValueError("query", "is blank", "write the question")
            if (line.relevant is None) == (line.contains is None):
                raise BadValueError(
                    None, "give either relevant (the answers' ids) or contains (text that they hold)", None
                )
            relevant = _containing(line, rows, folded()) if line.relevant is None else line.relevant
            scene = _scene_of(relevant, line.scene, rows)
        except BadValueError as error:
            raise error.at(place(path, number)) from None
        id_, type_ = line.id or str(len(queries) + 1), line.type or ""
        queries.append(Query(id_, scene, line.query, frozenset(relevant), line.as_of, type_, line.vector))
    return Dataset(rows.values(), queries)


def _containing(line: _QueryLine, rows: dict[str, Row], folded: dict[str, str]) -> list[str]:
    text = (line.contains or "").casefold()
    ids = [id_ for id_, content in folded.items() if text in content]
    ids = [id_ for id_ in ids if line.scene in (None, rows[id_].scene)]
    if not ids:
        raise BadValueError("contains", "no memory holds this text", "copy it from the answer")
    if len(ids) > _MOST_CONTAINING:
        raise BadValueError(
            "contains",
            f"{len(ids):,} memories hold this text, and at most {_MOST_CONTAINING} may",
            "quote more of the answer",
        )
    return ids


def _scene_of(relevant: list[str], scene: str | None, rows: dict[str, Row]) -> str:
    for id_ in relevant:
        if id_ not in rows:
            raise BadValueError("relevant", f"no memory has the id {quoted(id_)}", "correct or remove it")
        scene = rows[id_].scene if scene is None else scene
        if rows[id_].scene != scene:
            raise BadValueError(
                "relevant",
                f"{quoted(id_)} is of scene {quoted(rows[id_].scene)}, not {quoted(scene)}",
                "keep a query and its answers in one scene",
            )
    return scene or ""


def _find(folder: Path, stem: str) -> Path:
    names = (f"{stem}.jsonl", f"{stem}.jsonl.xz")
    found = [folder / name for name in names if (folder / name).exists()]
    if not found:
        raise fault(folder, None, f"holds neither {names[0]} nor {names[1]}", "add one")
    if len(found) > 1:
        raise fault(folder, None, f"holds both {names[0]} and {names[1]}", "keep one")
    return found[0]


def _lines(
    path: Path, shape: type[Line], vectors: Path | None, with_vectors: bool
) -> Iterator[tuple[int, Line]]:
    records = list(json_objects(path))
    if records and records[0][1].get(MARK) == "export":
        records = [(number, _from_export(record)) for number, record in records if _is_current(record)]
    if not records:
        raise fault(path, None, "is empty", "write one JSON object on each line")
    given = None
    if with_vectors and vectors and vectors.exists():
        given = _read_vectors(vectors, path, len(records))
    for at, (number, record) in enumerate(records):
        if not with_vectors:
            record.pop("vector", None)
        try:
            line: Any = shape.model_validate(record)
        except ValidationError as error:
            raise explained(error, model=shape).at(place(path, number)) from None
        if given is not None:
            line.vector = given[at]
        yield number, line


def _is_current(exported: dict[str, Any]) -> bool:
    return MARK not in exported and not exported.get("superseded_by")


def _from_export(exported: dict[str, Any]) -> dict[str, Any]:
    """A namespace is a scene. A memory of several chunks is embedded again."""
    dropped = {*_LIFECYCLE, "vector"} if exported.get("spans") else _LIFECYCLE
    kept = {
        name: value for name, value in exported.items() if name in Draft.model_fields and name not in dropped
    }
    return kept | {"scene": exported.get("namespace")}


def _read_vectors(path: Path, lines: Path, count: int) -> Vector:
    try:
        with path.open("rb") as file:
            array = np.lib.format.read_array(file)
    except (OSError, ValueError):
        raise fault(path, None, "is not a whole NumPy array", "write it with numpy.save") from None
    if array.ndim != 2 or array.dtype.kind not in "fi":
        raise fault(path, None, "should be a table of floats or signed integers, one row for each line", None)
    if len(array) != count:
        raise fault(
            path,
            None,
            f"has {len(array):,} rows for the {count:,} lines of {lines.name}",
            "save one for each, in order",
        )
    with np.errstate(over="ignore"):
        vectors: Vector = array.astype(np.float32)
    for row in np.flatnonzero(~(np.isfinite(vectors).all(axis=1) & vectors.any(axis=1)))[:1]:
        try:
            parse_vector(vectors[row])
        except BadValueError as error:
            raise fault(path, None, f"row {row + 1} {error.cause}", error.fix) from None
    return vectors
