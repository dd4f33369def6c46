"""The soak's faults. Each one goes on, or is tried again, until it has been seen to hit."""

import random
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx

from benchmarks.measure import family, wait_until
from benchmarks.soak_load import Ring
from tests.support.hanging_proxy import HangingProxy
from tests.support.servers import UNPRIVILEGED, Postgres, Process, Server

PATIENCE_SECONDS = 90
_ATTEMPTS = 10


class Relay(HangingProxy):  # type: ignore[misc]
    """Goes on listening after Postgres has refused a connection."""

    def _accept(self) -> None:
        while self._listener.fileno() != -1:
            super()._accept()


@contextmanager
def no_room(process: Process) -> Iterator[None]:
    """Every write to a file fails, as on a full disk."""

    def limit(size: str) -> None:
        # Only a process's own user may change its limits. A member that has just exited is no matter.
        user = UNPRIVILEGED if isinstance(process, Postgres) else {}
        for member in family(process.pid):
            subprocess.run(
                ["prlimit", f"--pid={member.pid}", f"--fsize={size}:"], capture_output=True, **user
            )

    limit("1")
    assert re.search(r"Max file size +1 ", Path(f"/proc/{process.pid}/limits").read_text()), "prlimit failed"
    try:
        yield
    finally:
        limit("unlimited")


@dataclass
class Faults:
    postgres: Postgres
    relay: Relay
    # Reaches Postgres through the relay.
    replica: Server
    embedded: Server
    rings: Sequence[Ring]

    def by_name(self) -> dict[str, Callable[[], None]]:
        faults: dict[str, Callable[[], None]] = {}
        for store, server in (("Postgres", self.replica), ("SQLite", self.embedded)):
            faults[f"kill -9 during a batch, on {store}"] = partial(self.kill_during_batch, server)
            faults[f"kill -9 during a snapshot, on {store}"] = partial(self.kill_during_snapshot, server)
            faults[f"SIGTERM during a batch, on {store}"] = partial(self.terminate, server)
        return faults | {
            "Postgres restarts": partial(self.restart_postgres, self.postgres.stop),
            "Postgres crashes": partial(self.restart_postgres, self.postgres.kill),
            "connections to Postgres hang": self.hang,
            "full disk under Postgres": self.fill_postgres,
            "full disk under SQLite": self.fill_sqlite,
            "full disk under the snapshots": self.fill_snapshots,
        }

    def kill_during_batch(self, server: Server) -> None:
        ring = self._batches(server)
        for _ in range(_ATTEMPTS):
            before = ring.counts["unacknowledged"]
            self._await_batch(server)
            server.kill()
            time.sleep(0.2)
            was_cut = ring.counts["unacknowledged"] > before
            server.start()
            if was_cut:
                return
        raise AssertionError("no kill landed inside a batch")

    def kill_during_snapshot(self, server: Server) -> None:
        folder = Path(str(server.settings["data_dir"]), "snapshots")
        for _ in range(_ATTEMPTS):
            old, deadline = set(folder.glob("*/*.arrays")), time.monotonic() + PATIENCE_SECONDS
            while not (new := set(folder.glob("*/*.arrays")) - old):
                assert time.monotonic() < deadline, "no snapshot was saved"
                time.sleep(0.002)
            server.kill()
            manifests = "".join(path.read_text() for path in folder.glob("*/manifest.json"))
            server.start()
            if new.pop().name not in manifests:
                return
        raise AssertionError("no kill landed inside a snapshot")

    def terminate(self, server: Server) -> None:
        self._await_batch(server)
        assert server.stop() == 0, "SIGTERM did not end in a clean exit"
        server.start()

    def restart_postgres(self, stop: Callable[[], object]) -> None:
        self._await_batch(self.replica)
        with self._until_one_more("refused", self.replica):
            stop()
        self.postgres.start()

    def hang(self) -> None:
        """In the middle of a batch, which holds its namespace's lock."""
        try:
            with self._until_one_more("refused", self.replica):
                self.relay.hang_after(b"COPY ")
            time.sleep(2)
        finally:
            self.relay.mend()

    def fill_postgres(self) -> None:
        with no_room(self.postgres), self._until_one_more("refused", self.replica):
            pass
        # Postgres shuts down when it cannot write its log, and is started again by its supervisor.
        self.postgres.kill()
        self.postgres.start()

    def fill_sqlite(self) -> None:
        with no_room(self.embedded), self._until_one_more("unacknowledged", self.embedded):
            time.sleep(2)

    def fill_snapshots(self) -> None:
        def failures() -> str:
            lines = httpx.get(f"{self.replica.url}/metrics", trust_env=False, verify=False).text.splitlines()
            return next(line for line in lines if 'event="snapshot_failure"' in line)

        before = failures()
        with no_room(self.replica):
            wait_until(lambda: failures() != before, "a snapshot to fail", PATIENCE_SECONDS)

    def _batches(self, server: Server) -> Ring:
        return max((ring for ring in self.rings if server in ring.servers), key=lambda ring: ring.size)

    def _await_batch(self, server: Server) -> None:
        assert self._batches(server).writing[server].wait(PATIENCE_SECONDS), "no batch was sent"
        time.sleep(random.uniform(0.002, 0.03))

    @contextmanager
    def _until_one_more(self, outcome: str, server: Server) -> Iterator[None]:
        def count() -> int:
            return sum(ring.counts[outcome] for ring in self.rings if server in ring.servers)

        before = count()
        yield
        wait_until(lambda: count() > before, f"a call to be {outcome}", PATIENCE_SECONDS)
