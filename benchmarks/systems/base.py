"""What the comparison needs of a system."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack

from benchmarks.data import Batch, Query
from benchmarks.measure import resident_mib, wait_until_idle
from benchmarks.wire import Connection, Reply
from tests.support.servers import Postgres, Process

LIMIT = 10


class System(ABC):
    """Started by its constructor, and stopped when the `ExitStack` given to that closes."""

    name: str
    note: str
    # How many of the timed queries it gets: fewer for a system that would take minutes over them all.
    share = 1.0
    database: Postgres | None = None

    def __init__(self, stack: ExitStack, server: Process) -> None:
        self.server = stack.enter_context(server)
        self.port = server.port
        self.http = stack.enter_context(Connection(self.port))

    @abstractmethod
    def writes(self, batches: Iterable[Batch]) -> list[bytes]:
        """The requests that store these rows."""

    @abstractmethod
    def finish_index(self) -> None:
        """Returns when the index holds every row written."""

    @abstractmethod
    def search(self, query: Query) -> bytes:
        """The request for the best `LIMIT` rows, with their ids, text and metadata."""

    def ids(self, reply: Reply) -> list[str]:
        return [result["id"] for result in reply.json()["results"]]

    @abstractmethod
    def nearest(self, query: Query) -> list[str] | None:
        """The best `LIMIT` ids by vector alone; None where that cannot be asked."""

    def idle(self) -> None:
        wait_until_idle(self.server.pid)

    def memory(self) -> dict[str, float]:
        figures = {"server MiB": resident_mib(self.server.pid)}
        if self.database:
            figures["Postgres MiB"] = resident_mib(self.database.pid, shared_once=True)
        return figures
