"""Latency, throughput and memory."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import psutil

from benchmarks.wire import Connection, Reply

MIB = 2**20


@dataclass(frozen=True)
class Latency:
    """In milliseconds."""

    p50: float
    p95: float
    p99: float
    worst: float
    count: int

    @classmethod
    def of(cls, replies: Iterable[Reply]) -> "Latency":
        return cls.of_times([reply.ms for reply in replies])

    @classmethod
    def of_times(cls, times: Sequence[float]) -> "Latency":
        p50, p95, p99, worst = map(float, np.percentile(times, [50, 95, 99, 100]))
        return cls(p50, p95, p99, worst, len(times))

    def cells(self) -> dict[str, float]:
        return {
            "p50 ms": self.p50,
            "p95 ms": self.p95,
            "p99 ms": self.p99,
            "worst ms": self.worst,
            "calls": self.count,
        }


def send_all(port: int, requests: Iterable[bytes]) -> list[Reply]:
    with Connection(port) as connection:
        return [connection.send(message) for message in requests]


def seconds_for(port: int, requests: Sequence[bytes], clients: int = 1) -> float:
    """Wall time to send them all, each client taking the next one as soon as it has an answer."""
    queue = iter(requests)
    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(send_all, [port] * clients, [queue] * clients))
    return time.perf_counter() - started


def family(pid: int) -> list[psutil.Process]:
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]


def resident_mib(pid: int, *, shared_once: bool = False) -> float:
    """Summed RSS of a process and its descendants; PSS with `shared_once`, for Postgres's shared buffers."""
    total = 0
    for process in family(pid):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss if shared_once else process.memory_info().rss
    return total / MIB


def has_workers(pid: int) -> bool:
    """Whether a `multiprocessing` worker runs under this process."""
    for child in family(pid)[1:]:
        with suppress(psutil.NoSuchProcess):
            if "--multiprocessing-fork" in child.cmdline():
                return True
    return False


def wait_until(done: Callable[[], object], what: str, seconds: float = 900) -> None:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:.0f} s for {what}")
        time.sleep(0.1)


def wait_until_idle(pid: int, quiet_seconds: int = 3) -> None:
    """Returns once the process and its descendants have used under 5% of a core for that long."""

    def used() -> float:
        total = 0.0
        for process in family(pid):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:2])
        return total

    quiet = 0
    while quiet < quiet_seconds:
        before = used()
        time.sleep(1)
        quiet = quiet + 1 if abs(used() - before) < 0.05 else 0


@contextmanager
def memory_samples(pid: int) -> Iterator[list[float]]:
    """A list that gains a reading of `resident_mib` five times a second."""
    samples = [resident_mib(pid)]
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            samples.append(resident_mib(pid))

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield samples
        finally:
            done.set()
        watcher.result()
