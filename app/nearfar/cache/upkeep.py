"""The background thread that does the indexes' upkeep and saves their snapshots."""

import logging
import threading
import time
from collections.abc import Generator

from nearfar.cache.indexes import Keeper
from nearfar.index import upkeep
from nearfar.index.namespace import NamespaceIndex
from nearfar.index.upkeep import Pace, Policy
from nearfar.limits.machine import CORES
from nearfar.metrics import Metrics
from nearfar.service.allocator import return_free_memory
from nearfar.settings import Settings

log = logging.getLogger("nearfar.upkeep")

_TICK_SECONDS = 0.2
# A smaller namespace is rebuilt from the store about as fast as a snapshot would load.
SNAPSHOT_FROM_ROWS = 1000
# A snapshot waits until this share of the rows has changed, and then for a lull in the changes.
_SNAPSHOT_SHARE = 0.05
_LULL_SECONDS = 2.0
_LONGEST_WAIT_FOR_A_LULL = 300.0
_CORES = min(CORES, 8)
_ALONE = Pace(threads=_CORES, slice_nodes=64 * _CORES)
_BESIDE_WRITES = Pace(threads=max(1, _CORES // 2), slice_nodes=32 * _CORES)
_BESIDE_RECALLS = Pace(threads=1, slice_nodes=4)


class Caretaker:
    def __init__(self, keeper: Keeper, settings: Settings, metrics: Metrics) -> None:
        self._keeper, self._settings, self._metrics = keeper, settings, metrics
        # Held for each step, so that `settle` can take over from the thread.
        self._working = threading.Lock()
        self._jobs: dict[str, tuple[NamespaceIndex, Generator[None]]] = {}
        # By namespace: when a snapshot first became due, and when it last changed.
        self._unsaved: dict[str, tuple[float, float]] = {}

    def run(self, stopping: threading.Event) -> None:
        busy, last_busy = False, None
        while not stopping.wait(0 if busy else _TICK_SECONDS):
            if busy or self._keeper.changed or self._unsaved:
                last_busy = time.monotonic()
            elif last_busy is not None and time.monotonic() - last_busy > _LULL_SECONDS:
                last_busy = None
                return_free_memory()
            busy = self._step()
            with self._working:
                self._save_after_a_lull()

    def close(self) -> None:
        """Saves what has changed, so that the next start is quick."""
        with self._working:
            for _, job in self._jobs.values():
                job.close()
            for index in self._keeper.residents.all():
                # A small one has no snapshot, unless it has shrunk.
                if index.unsaved and (index.rows.live >= SNAPSHOT_FROM_ROWS or index.stale_since):
                    self._save(index)

    def settle(self) -> None:
        """Does all the upkeep that is due, now, in the caller's thread."""
        while self._step():
            pass

    def busy_namespaces(self) -> int:
        return len(self._busy())

    def pending_rows(self) -> int:
        """Only a namespace with upkeep to come has any, so the idle ones cost nothing."""
        return sum(map(self.pending, filter(None, map(self._keeper.residents.peek, self._busy()))))

    def policy(self, index: NamespaceIndex) -> Policy:
        settings = self._settings
        window = index.head.settings.window or settings.window
        return Policy(window, settings.full_scan_threshold, settings.erase_within_seconds, self._pace)

    def pending(self, index: NamespaceIndex) -> int:
        with index.lock.reading():
            return upkeep.pending(index, self.policy(index))

    def _busy(self) -> set[str]:
        return self._keeper.changed | set(self._jobs)

    def _pace(self) -> Pace:
        now = time.monotonic()
        if now - self._keeper.last_search < 1:
            return _BESIDE_RECALLS
        return _BESIDE_WRITES if now - self._keeper.last_write < 1 else _ALONE

    def _step(self) -> bool:
        """One step for each namespace that has work; whether any is left."""
        with self._working:
            for name in self._keeper.changed - self._jobs.keys():
                self._keeper.changed.discard(name)
                if (index := self._keeper.residents.peek(name)) is not None:
                    self._jobs[name] = (index, self._tend(index))
            for name, (index, job) in list(self._jobs.items()):
                try:
                    if self._keeper.residents.peek(name) is not index or next(job, False) is False:
                        del self._jobs[name]
                except Exception:
                    log.exception(
                        "the upkeep of namespace #%d failed; its index will be loaded again", index.head.id
                    )
                    self._keeper.residents.drop(name)
                    del self._jobs[name]
            return bool(self._jobs)

    def _tend(self, index: NamespaceIndex) -> Generator[None]:
        for event in upkeep.steps(index, lambda: self.policy(index)):
            if event is not None:
                self._metrics.index_events[event].inc()
            # What was just erased from memory must leave the disk too, even if nothing can take its place.
            if event == "erasure" and not self._save(index):
                self._keeper.snapshots.remove(index.head.name)
            self._keeper.residents.weigh(index)
            yield None
        name, now = index.head.name, time.monotonic()
        if index.unsaved >= max(SNAPSHOT_FROM_ROWS, _SNAPSHOT_SHARE * index.rows.count):
            self._unsaved[name] = (self._unsaved.get(name, (now, now))[0], now)

    def _save_after_a_lull(self) -> None:
        now = time.monotonic()
        for name, (due, changed) in list(self._unsaved.items()):
            if name not in self._jobs and (
                now - changed > _LULL_SECONDS or now - due > _LONGEST_WAIT_FOR_A_LULL
            ):
                del self._unsaved[name]
                if (index := self._keeper.residents.peek(name)) is not None:
                    self._save(index)

    def _save(self, index: NamespaceIndex) -> bool:
        if index.rows.live < SNAPSHOT_FROM_ROWS:
            self._keeper.snapshots.remove(index.head.name)
            return False
        try:
            saved = self._keeper.snapshots.save(index)
        except Exception as error:
            log.warning("could not save a snapshot of namespace #%d: %r", index.head.id, error)
            self._metrics.index_events["snapshot_failure"].inc()
            return False
        self._metrics.index_events["snapshot"].inc(saved)
        return saved
