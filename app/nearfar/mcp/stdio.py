"""MCP over stdin and stdout. The process opens the store itself, as one more replica."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, closing

from mcp.server.stdio import stdio_server

from nearfar.domain.access import FULL_ACCESS
from nearfar.domain.faults import validate
from nearfar.domain.memory import InNamespace
from nearfar.domain.moments import machine_zone
from nearfar.errors import NearfarError, UnavailableError
from nearfar.limits.jobs import Job, Quota
from nearfar.limits.scheduler import Scheduler
from nearfar.logs import configure_logging
from nearfar.mcp.server import Caller, create_server
from nearfar.service.parts import Service
from nearfar.settings import Settings

log = logging.getLogger("nearfar.mcp")

# Hosts commonly give a tool call a minute.
_PATIENCE_SECONDS = 25

OpenService = Callable[[Settings], AbstractContextManager[Service]]


class _Opening:
    """Opens the service aside, since a first start downloads the model and the handshake cannot wait."""

    def __init__(self, settings: Settings, open_service: OpenService) -> None:
        self._settings, self._open_service = settings, open_service
        self._opened = ExitStack()
        self._attempt: Future[Service] | None = None

    def start(self) -> Future[Service]:
        """After a failure it tries again, so that a host need not be restarted once the cause is gone."""
        if self._attempt is None or (self._attempt.done() and self._attempt.exception()):
            self._attempt = Future()
            # A running future cannot be cancelled by a call that gives up on it.
            self._attempt.set_running_or_notify_cancel()
            threading.Thread(target=self._open, args=[self._attempt], daemon=True).start()
        return self._attempt

    def _open(self, attempt: Future[Service]) -> None:
        try:
            with ExitStack() as stack:
                service = stack.enter_context(self._open_service(self._settings))
                service.embedder.warm()
                self._opened = stack.pop_all()
        except Exception as error:
            if isinstance(error, NearfarError):
                log.error("cannot start: %s", error)
            attempt.set_exception(error)
        else:
            log.info("serving MCP, with %s", service.store.location)
            attempt.set_result(service)

    async def service(self) -> Service:
        attempt = self.start()
        if attempt.done():
            return attempt.result()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(attempt), _PATIENCE_SECONDS)
        except TimeoutError:
            raise UnavailableError(
                None,
                "nothing was done: memory is still starting, and the first time it downloads its embedding "
                "model",
                "try again in a minute",
            ) from None

    def close(self) -> None:
        if self._attempt is not None and not self._attempt.done():
            # Python would wait for the download's threads. Nothing has been written that needs closing.
            os._exit(0)
        self._opened.close()


def serve_stdio(settings: Settings, open_service: OpenService, namespace: str | None) -> None:
    """Until stdin ends. Whoever can start this can read the database, so it asks for no key."""
    if namespace is not None:
        validate(InNamespace, {"namespace": namespace}, strict=True)
    configure_logging(settings.log_level)
    if os.environ.get("NEARFAR_URL"):
        log.warning("NEARFAR_URL is not used here; to reach that server, give the host its /mcp address")

    async def serve(opening: _Opening, scheduler: Scheduler) -> None:
        def caller_of(_: object) -> Caller:
            # One host cannot crowd itself out, so each call has the bytes to itself.
            job = Job(bytes_=Quota("bytes", settings.max_bytes_in_flight))
            return Caller(FULL_ACCESS, namespace, scheduler, opening.service, job, zone)

        server, zone = create_server(caller_of), machine_zone()
        # From here the SDK sends whatever else is printed to stderr.
        async with stdio_server() as (incoming, outgoing):
            opening.start()
            await server.run(incoming, outgoing, server.create_initialization_options())

    with closing(_Opening(settings, open_service)) as opening, closing(Scheduler(settings)) as scheduler:
        try:
            asyncio.run(serve(opening, scheduler))
        except* BrokenPipeError:
            log.info("the host has gone")
