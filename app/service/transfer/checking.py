"""Goes through a whole file before any of it is stored."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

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
from app.service.transfer.exporting import Progress
from app.service.transfer.options import BadRecordError, ImportOptions, Notes, at_line
from app.service.transfer.planning import Found, check_links, in_order
from app.service.transfer.reading.entries import Declared, Entries, Entry
from app.service.transfer.reading.records import Checked, Checker
from app.service.transfer.reading.text import Text
from app.service.transfer.staged import stage

_MOST_FAULTS = 10
_REPORT_EVERY = 500


@dataclass(slots=True)
class Part:
    """What goes into one namespace, in the order to store it."""

    namespace: str
    settings: NamespaceSettings | None
    rows: NDArray[np.void]
    # By id, for memories that come back as history: the stored memory that superseded each.
    successors: dict[str, str]


@dataclass(slots=True)
class Plan:
    parts: list[Part]
    skipped: int
    # Records that repeat an earlier one, id and all.
    repeated: int
    notes: list[str]
    # Some of the memories have no vector yet.
    embeds: bool


def check_file(
    source: Path, staged: Path, options: ImportOptions, access: Access, progress: Progress, scribe: Scribe
) -> Plan:
    size = source.stat().st_size
    with source.open("rb") as file, staged.open("wb") as out:
        survey = _Survey(scribe, options, access, out)
        text = Text(file, options.encoding)
        try:
            survey.read(text, PurePosixPath(source.name), lambda: progress(file.tell(), size))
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
        self._notes, self._now = Notes(), moments.now()
        self._entries = Entries(self._notes, options=options, scratch=Path(out.name).parent)
        self._settings: dict[str, NamespaceSettings] = {}
        self._shared: dict[str, Any] = {}
        self._inherited: dict[str, Any] = {}
        can_embed = not isinstance(scribe.embedder, AbsentEmbedder)
        self._checker = Checker(options, scribe.model, can_embed, self._notes)
        try:
            given = options.undated and moments.parse(options.undated, self._checker.zone)
        except ValueError as error:
            raise InvalidInputError(f"undated: {error}") from None
        self._undated = moments.from_datetime(given) if given else self._now
        self._found: dict[str, Found] = {}
        self._named: str | None = None
        self._offset = self._skipped = 0
        self._embeds = False
        self.faults: list[str] = []

    def read(self, text: Text, path: PurePosixPath, report: Callable[[], None]) -> None:
        for count, entry in enumerate(self._entries.read(text, path)):
            if isinstance(entry, Declared):
                self._found_in(entry.line, entry.name)
                self._settings[entry.name] = entry.settings
            else:
                self._check(entry)
            if count % _REPORT_EVERY == 0:
                report()

    def _check(self, entry: Entry) -> None:
        try:
            if entry.shared is not self._shared:
                self._inherited = self._checker.inherited(entry.line, entry.shared)
                self._shared = entry.shared
            checked = self._checker.check(entry.line, entry.raw, self._inherited, entry.model)
        except InvalidInputError as fault:
            self._add_fault(entry.line, f"{entry.label}{fault}")
        else:
            self._add(entry.line, entry.number, checked)

    def _add_fault(self, line: int, cause: str) -> None:
        if len(self.faults) == _MOST_FAULTS:
            raise at_line(line, "has a fault too, and the rest was not read")
        self.faults.append(str(at_line(line, cause)))

    def _found_in(self, line: int, named: str | None) -> Found:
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
            self._found[name] = Found()
        return self._found[name]

    def _add(self, line: int, number: int, checked: Checked | None) -> None:
        if checked is None:
            self._skipped += 1
            return
        record = checked.record
        found = self._found_in(line, record.namespace)
        if record.expires_at is not None and record.expires_at <= self._now:
            self._notes.add(line, "has expired, and was skipped")
            # One that may have superseded another is written all the same, to take that history with it.
            if not (record.supersedes or checked.restored):
                found.expired.add(hash(checked.id))
                self._skipped += 1
                return
        if record.supersedes and not checked.restored:
            other, other_line = found.links.setdefault(record.supersedes, (checked.id, line))
            if other != checked.id:
                self._add_fault(line, f"supersedes: line {other_line} supersedes the same memory; keep one")
        self._embeds |= checked.embedded is None
        size = stage(self._out, checked)
        found.add(checked, line, number, self._offset, size)
        self._offset += size

    def plan(self) -> Plan:
        parts, repeated = [], 0
        with self._store.read() as reader:
            for name, found in self._found.items():
                rows, ids = in_order(found, self._undated, self._now, self._notes)
                repeated += len(found.table()) - len(rows)
                successors = check_links(reader, name, found, ids, self._now)
                parts.append(Part(name, self._settings.get(self._named or name), rows, successors))
        return Plan(parts, self._skipped, repeated, self._notes.lines(), self._embeds)
