"""Large batches are parsed, embedded, analysed and committed in other processes.

In a thread that work would hold the GIL, and every recall would queue for it dozens of times.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, wait
from contextlib import nullcontext
from functools import cache
from typing import TypeVar

from nearfar.errors import UnavailableError
from nearfar.logs import request_id
from nearfar.models.patience import Pause, patiently
from nearfar.service.write.committer import Scribe

T = TypeVar("T")

# A body larger than this is worth handing to another process.
BULK_BYTES = 128 * 1024
# How a supervisor asks the process to stop.
if sys.platform == "win32":
    STOP_SIGNAL = signal.SIGBREAK
else:
    STOP_SIGNAL = signal.SIGTERM
_WORKERS = 2
_IDLE_SECONDS = 15
_WATCH_SECONDS = 0.2


class BulkWriters:
    """Started on first use and stopped when idle, so that they hold no memory at rest."""

    def __init__(self, open_scribe: Callable[[], Scribe]) -> None:
        self._open_scribe = open_scribe
        self._lock = threading.Lock()
        self._pool: ProcessPoolExecutor | None = None
        self._running = 0
        self._last_used = 0.0
        # Once written to, it ends every worker's wait. An Event would hang if a waiting worker were killed.
        self._stop_heard, self._stop_said = multiprocessing.Pipe(duplex=False)

    def run(self, work: Callable[[Scribe], T], patient_until: threading.Event | None = None) -> T:
        """`work` must pickle, and so must what it returns. Given an event, it waits for a busy embedder."""
        with self._lock:
            if self._pool is None:
                context = multiprocessing.get_context("spawn")
                given = (self._open_scribe, self._stop_heard.poll)
                self._pool = ProcessPoolExecutor(_WORKERS, context, _start_worker, given)
            pool = self._pool
            self._running += 1
        try:
            outcome = pool.submit(_run_in_worker, work, request_id.get(), patient_until is not None)
            while patient_until and not wait([outcome], _WATCH_SECONDS).done:
                if patient_until.is_set():
                    self._stop_said.send(None)
                    break
            return outcome.result()
        except BrokenExecutor:
            with self._lock:
                if self._pool is pool:
                    self._pool = None
            raise UnavailableError("the process that stores batches stopped; send the batch again") from None
        finally:
            with self._lock:
                self._running -= 1
                self._last_used = time.monotonic()

    def stop(self, *, only_if_idle: bool = False) -> None:
        with self._lock:
            if only_if_idle and (self._running or time.monotonic() - self._last_used < _IDLE_SECONDS):
                return
            pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown()


_worker_scribe: Callable[[], Scribe]
_worker_pause: Pause


def _start_worker(open_scribe: Callable[[], Scribe], pause: Pause) -> None:
    global _worker_scribe, _worker_pause
    _worker_scribe, _worker_pause = cache(open_scribe), pause
    # A signal to the whole process group must not cut short a write that the server is waiting to answer.
    for stop in (signal.SIGINT, STOP_SIGNAL):
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run_in_worker(work: Callable[[Scribe], T], request: str | None, patient: bool) -> T:
    request_id.set(request)
    with patiently(_worker_pause) if patient else nullcontext():
        return work(_worker_scribe())
