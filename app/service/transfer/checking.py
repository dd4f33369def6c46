"""Reads a whole file before any of it is stored, and works out the order to store it in."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from app.domain import moments
from app.domain.access import Access
from app.domain.faults import quoted
from app.domain.fields import DEFAULT_NAMESPACE
from app.domain.namespace import NamespaceSettings
from app.embedding.absent import AbsentEmbedder
from app.errors import InvalidInputError
from app.service.scribe import Scribe
from app.service.transfer.chats import Conversations
from app.service.transfer.csv_records import csv_records
from app.service.transfer.exporting import Progress
from app.service.transfer.frame import Frame
from app.service.transfer.json_records import first_character, json_records
from app.service.transfer.notes import BadRecordError, Notes, at_line
from app.service.transfer.options import ImportOptions
from app.service.transfer.ordering import NO_DIALOGUE, UNDATED, oldest_first
from app.service.transfer.records import Checked, Checker
from app.service.transfer.staged import ROW, stage
from app.service.transfer.text import Text

_MOST_FAULTS = 10
_REPORT_EVERY = 500
_COLUMNS = ("offset", "size", "time", "line", "record", "dialogue", "id", "values")


@dataclass(slots=True)
class Part:
    """What goes into one namespace, in the order to store it."""

    namespace: str
    settings: NamespaceSettings | None
    rows: NDArray[np.void]


@dataclass(slots=True)
class Plan:
    parts: list[Part]
    skipped: int
    # Records that repeat an earlier one, id and all.
    repeated: int
    notes: list[str]


@dataclass(slots=True)
class _Found:
    """A namespace's records so far: `_COLUMNS` for each, with text as hashes."""

    columns: "array[int]" = field(default_factory=lambda: array("q"))
    all_exported: bool = True
    # For each id that is superseded: by which id, on which line.
    links: dict[str, tuple[str, int]] = field(default_factory=dict)


def check_file(
    source: Path, staged: Path, options: ImportOptions, access: Access, progress: Progress, scribe: Scribe
) -> Plan:
    size = source.stat().st_size
    with source.open("rb") as file, staged.open("wb") as out:
        survey = _Survey(scribe, options, access, out)
        text = Text(file, options.encoding)
        try:
            survey.read(text, lambda: progress(file.tell(), size))
        except BadRecordError as fault:
            survey.faults.append(str(fault))
        finally:
            text.close()
    progress(size, size)
    if survey.faults:
        raise InvalidInputError("\n".join(survey.faults))
    return survey.plan()


class _Survey:
    def __init__(self, scribe: Scribe, options: ImportOptions, access: Access, out: BinaryIO) -> None:
        self._store, self._options, self._access, self._out = scribe.store, options, access, out
        self._notes, self._frame, self._now = Notes(), Frame(), moments.now()
        can_embed = not isinstance(scribe.embedder, AbsentEmbedder)
        self._checker = Checker(options, scribe.model, can_embed, self._notes)
        try:
            given = options.undated and moments.parse(options.undated, self._checker.zone)
        except ValueError as error:
            raise InvalidInputError(f"undated: {error}") from None
        self._undated = moments.from_datetime(given) if given else self._now
        self._found: dict[str, _Found] = {}
        self._named: str | None = None
        self._offset = self._skipped = self._repeated = 0
        self.faults: list[str] = []

    def read(self, text: Text, report: Callable[[], None]) -> None:
        if not (first := first_character(text)):
            raise InvalidInputError("the file is empty; check the command that wrote it")
        conversations = Conversations()
        records = json_records(text) if first in "{[" else csv_records(text, self._notes)
        for number, (line, record) in enumerate(records):
            if self._frame.takes(line, record):
                if "name" in record:
                    self._found_in(line, record["name"])
                continue
            for place, raw, shared in conversations.unfold(record):
                try:
                    checked = self._checker.check(line, raw, shared, self._frame.model)
                except InvalidInputError as fault:
                    self._add_fault(line, f"{place}{fault}")
                else:
                    self._add(line, number, checked)
            if number % _REPORT_EVERY == 0:
                report()
        self._frame.require_end()

    def _add_fault(self, line: int, cause: str) -> None:
        if len(self.faults) == _MOST_FAULTS:
            raise at_line(line, "has a fault too, and the rest was not read")
        self.faults.append(str(at_line(line, cause)))

    def _found_in(self, line: int, named: str | None) -> _Found:
        if self._options.namespace and named:
            if self._named not in (None, named):
                raise at_line(
                    line,
                    f"namespace: the file holds both {quoted(self._named or '')} and {quoted(named)}; "
                    "give no namespace, so that each keeps its own",
                )
            self._named = named
        name = self._options.namespace or named or DEFAULT_NAMESPACE
        if name not in self._found:
            self._access.require(name, write=True)
            self._found[name] = _Found()
        return self._found[name]

    def _add(self, line: int, number: int, checked: Checked | None) -> None:
        if checked is None:
            self._skipped += 1
            return
        record = checked.record
        # One that may have superseded another is stored all the same: its history has to expire with it.
        has_history = record.supersedes or checked.restored
        if record.expires_at is not None and record.expires_at <= self._now and not has_history:
            self._notes.add(line, "has expired, and was skipped")
            self._skipped += 1
            return
        found, id_ = self._found_in(line, record.namespace), record.id or checked.fingerprint or ""
        found.all_exported &= record.vector_supplied is not None and record.timestamp is not None
        if record.supersedes and not checked.restored:
            other, other_line = found.links.setdefault(record.supersedes, (id_, line))
            if other != id_:
                self._add_fault(line, f"supersedes: line {other_line} supersedes the same memory; keep one")
        size = stage(self._out, checked)
        is_turn = record.conversation is not None or record.speaker is not None
        values = (record.content, record.timestamp, record.metadata, record.conversation, record.speaker)
        flags = (record.kind, record.pinned, record.supersedes, record.superseded_by, record.expires_at)
        found.columns.extend(
            (
                *(
                    self._offset,
                    size,
                    UNDATED if record.timestamp is None else record.timestamp,
                    line,
                    number,
                ),
                hash((record.conversation,)) | 1 if is_turn else NO_DIALOGUE,
                hash(id_),
                hash((values, flags)) | 1 if record.id else 0,
            )
        )
        self._offset += size

    def plan(self) -> Plan:
        parts = [self._part(name, found) for name, found in self._found.items()]
        return Plan(parts, self._skipped, self._repeated, self._notes.lines())

    def _part(self, name: str, found: _Found) -> Part:
        table = np.frombuffer(found.columns, [(column, np.int64) for column in _COLUMNS])
        repeats = _repeats(table)
        wanted = (repeats == 0) | (table["values"] == 0)
        if not wanted.all():
            self._repeated += int((~wanted).sum())
            table, repeats = table[wanted], repeats[wanted]
        if found.all_exported:
            order, times = np.arange(len(table)), table["time"]
        else:
            order, times = oldest_first(table["time"], table["dialogue"], table["record"], self._undated)
            self._note_undated(table[order], times)
        self._check_links(name, found, table["id"][order])
        rows = np.empty(len(order), ROW)
        rows["offset"], rows["size"] = table["offset"][order], table["size"][order]
        rows["repeat"], rows["time"] = repeats[order], times
        return Part(name, self._frame.settings.get(self._named or name), rows)

    def _note_undated(self, table: NDArray[np.void], times: NDArray[np.int64]) -> None:
        undated, by_default = table["time"] == UNDATED, times == self._now
        for which, remark in (
            (undated & by_default, "has no time, so it counts as new; the option `undated` gives it one"),
            (undated & (times != self._undated), "has no time, and took that of the turn beside it"),
        ):
            if which.any():
                self._notes.add(int(table["line"][which].min()), remark, int(which.sum()))

    def _check_links(self, name: str, found: _Found, ids: NDArray[np.int64]) -> None:
        if not found.links:
            return
        linked = [hash(id_) for target, (source, _) in found.links.items() for id_ in (target, source)]
        places = {int(ids[at]): at for at in np.flatnonzero(np.isin(ids, linked))}
        with self._store.read() as reader:
            head = reader.head(name)
            stored = {row.id: row for row in reader.links(head, "id", list(found.links))} if head else {}
        for target, (source, line) in found.links.items():
            row = stored.get(target)
            if row is None or target == source or (row.expires_at or moments.LATEST) <= self._now:
                if target == source or places.get(hash(target), len(ids)) > places[hash(source)]:
                    raise at_line(
                        line,
                        f"supersedes: {quoted(target)} is neither stored nor an older memory of the file; "
                        "name one that is, or leave the field out",
                    )
            elif row.superseded_by not in (None, source):
                raise at_line(
                    line,
                    f"supersedes: {quoted(target)} is already superseded by "
                    f"{quoted(row.superseded_by or '')}; name that memory instead",
                )


def _repeats(table: NDArray[np.void]) -> NDArray[np.int64]:
    """For each row, how many before it have its id. Refuses an id that is given to different memories."""
    by_id = np.argsort(table["id"], kind="stable")
    ids, values = table["id"][by_id], table["values"][by_id]
    first = np.searchsorted(ids, ids)
    if len(clashes := np.flatnonzero(values != values[first])):
        lines = table["line"][by_id]
        clash = clashes[lines[clashes].argmin()]
        raise at_line(
            lines[clash],
            f"id: line {lines[first[clash]]} gives the same id to another memory; "
            "make the ids differ, or rename the field so that it goes into metadata",
        )
    repeats = np.empty(len(table), np.int64)
    repeats[by_id] = np.arange(len(table)) - first
    return repeats
