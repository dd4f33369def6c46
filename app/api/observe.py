"""Times and counts every request, and turns a fault of ours into a plain 500."""

import logging
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import problem
from app.metrics import Metrics

log = logging.getLogger("nearfar.http")


class Observe:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = perf_counter(), 0

        async def send_and_note(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_and_note)
        except Exception:
            log.exception("a request failed")
            if status:
                raise
            await problem(500, "the service failed; its log has the cause")(scope, receive, send_and_note)
        finally:
            route = getattr(scope.get("route"), "name", "other")
            self._metrics.request_seconds.labels(route).observe(perf_counter() - started)
            if status >= 400:
                self._metrics.errors.labels(status).inc()
        return None
