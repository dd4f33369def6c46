"""An import from start to end: check all, store in batches, place by time."""

import threading
from array import array
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from app.domain.access import FULL_ACCESS, Access
from app.domain.faults import quoted
from app.errors import NearfarError, UnavailableError
from app.service.parts import Service
from app.service.scribe import Scribe
from app.service.transfer.checking import Part, check_file
from app.service.transfer.exporting import Progress, unwatched
from app.service.transfer.options import Imported, ImportOptions
from app.service.transfer.staged import Batch, batches
from app.service.transfer.storing import Stored, place, store_batch, store_settings

T = TypeVar("T")

_IDS_SHOWN = 5


@dataclass(slots=True)
class Import:
    service: Service
    options: ImportOptions
    access: Access = FULL_ACCESS
    # Do the work in a bulk worker. `checking` then has to pickle.
    bulk: bool = False
    # Keep this process's indexes in step. A command has no use for them, and its memory stays flat.
    indexed: bool = True
    checking: Progress = unwatched
    storing: Progress = unwatched
    stopping: threading.Event = field(default_factory=threading.Event)
    _report: Imported = field(default_factory=Imported)
    _differing: list[str] = field(default_factory=list)
    _done: int = 0
    _total: int = 0

    def run(self, source: Path, scratch: Path) -> Imported:
        report, staged = self._report, scratch / "staged"
        plan = self._do(partial(check_file, source, staged, self.options, self.access, self.checking))
        report.skipped, report.unchanged, report.notes = plan.skipped, plan.repeated, plan.notes
        report.namespaces = [part.namespace for part in plan.parts]
        self._total = sum(len(part.rows) for part in plan.parts)
        try:
            for part in plan.parts:
                self._store_part(staged, part)
        except NearfarError as error:
            error.args = (f"{error}; {self._done:,} of {self._total:,} memories are in, and a rerun goes on",)
            raise
        if report.kept:
            report.notes.append(
                f"stored memories that differ from the file were kept ({', '.join(self._differing)}"
                f"{', …' * (report.kept > _IDS_SHOWN)}); the option `replace` overwrites them"
            )
        if report.added and report.unchanged + report.kept + report.replaced > plan.repeated:
            report.notes.append(
                "part of the file was stored already; what was added is new, or had been deleted since"
            )
        return report

    def _store_part(self, staged: Path, part: Part) -> None:
        name = part.namespace
        if part.settings is not None:
            if not self._do(partial(store_settings, name, part.settings, self.options)):
                self._report.notes.append(
                    f"{quoted(name)} keeps its own settings; the option `replace` takes the file's"
                )
            self._refresh(name)
        imported, corrected, changed = array("q"), array("q"), False
        try:
            for batch in batches(staged, name, part.rows):
                stored = self._store_batch(batch)
                imported.extend(stored.imported)
                corrected.extend(stored.corrected)
                changed |= stored.change is not None
        except (NearfarError, OSError, KeyboardInterrupt):
            # Half an import must not hold the window either.
            with suppress(NearfarError):
                self._place(name, imported, corrected, changed)
            raise
        self._place(name, imported, corrected, changed)

    def _store_batch(self, batch: Batch) -> Stored:
        if self.stopping.is_set():
            raise UnavailableError("the service is stopping")
        keeper, report = self.service.keeper, self._report
        with keeper.writing() as token:
            stored = self._do(partial(store_batch, batch, self.options, token))
            if stored.change is not None and self.indexed:
                keeper.publish(stored.change)
        replaced = len(stored.differing) * self.options.replace
        report.added += stored.added
        report.unchanged += stored.unchanged
        report.replaced += replaced
        report.kept += len(stored.differing) - replaced
        self._differing += map(quoted, stored.differing[: _IDS_SHOWN - len(self._differing)])
        if stored.change is not None:
            self.service.metrics.rows_written.inc(stored.added + replaced)
        self._done += len(batch.rows)
        self.storing(self._done, self._total)
        return stored

    def _place(self, name: str, imported: "array[int]", corrected: "array[int]", changed: bool) -> None:
        """Also when nothing was stored: the last run may have been killed just before this step."""
        if self.options.dry_run or not imported:
            return
        # A rerun that stores nothing leaves the file's rows in the order that they have been given since.
        order = np.array(imported) if changed else np.sort(imported)
        if moved := self._do(partial(place, name, order, np.array(corrected))):
            self._report.moved += moved
            self._refresh(name)

    def _refresh(self, name: str) -> None:
        """If this fails, the next read catches up instead."""
        if self.indexed and not self.options.dry_run:
            with suppress(NearfarError):
                self.service.keeper.refresh(name)

    def _do(self, work: Callable[[Scribe], T]) -> T:
        if self.bulk:
            return self.service.bulk.run(work)
        return work(replace(self.service.scribe, for_index=self.indexed))
