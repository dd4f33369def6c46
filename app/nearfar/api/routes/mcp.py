"""MCP at `/mcp`. It keeps no sessions, so any replica answers any request.

The SDK is slow to import and large, so it is loaded by the first request that needs it.
"""

import asyncio
import importlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearfar.api.inputs import access_of, path_name, read_body, scheduler_of, service_of
from nearfar.service.parts import Service

if TYPE_CHECKING:
    from nearfar.mcp.server import Caller, Context


class _Transport:
    """The SDK's session manager, which must be entered and left by one task."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._started: asyncio.Future[ASGIApp] = asyncio.Future()
        self._task: asyncio.Task[None] | None = None

    async def get(self) -> ASGIApp:
        self._task = self._task or asyncio.create_task(self._run())
        return await asyncio.shield(self._started)

    async def _run(self) -> None:
        try:
            # In a thread, so that other calls are answered meanwhile.
            await asyncio.to_thread(importlib.import_module, "nearfar.mcp.server")
            from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

            from nearfar.mcp.server import create_server

            # With no security settings it leaves Host and Origin alone: the guard has checked them.
            manager = StreamableHTTPSessionManager(
                create_server(_caller_of),
                stateless=True,
                json_response=True,
                max_request_body_size=self._most_bytes,
            )
        except Exception as error:
            self._started.set_exception(error)
            return
        async with manager.run():
            self._started.set_result(manager.handle_request)
            await asyncio.Future()

    async def stop(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])


def _caller_of(context: "Context") -> "Caller":
    from nearfar.mcp.server import Caller

    request = context.request
    assert isinstance(request, Request)

    async def service() -> Service:
        return service_of(request)

    return Caller(
        access_of(request),
        request.path_params.get("namespace"),
        scheduler_of(request),
        service,
        request.scope["job"],
    )


class _Delegated(Response):
    """Lets the SDK answer, handing it the body that has been read under our limits."""

    def __init__(self, answer: ASGIApp, body: bytes) -> None:
        super().__init__()
        self._answer = answer
        self._unread: list[Message] = [{"type": "http.request", "body": body}]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def replay() -> Message:
            return self._unread.pop() if self._unread else await receive()

        await self._answer(scope, replay, send)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.mcp = _Transport(app.state.service.settings.max_body_bytes)
    yield
    await app.state.mcp.stop()


router = APIRouter(lifespan=_lifespan, include_in_schema=False)


@router.post("/mcp")
@router.post("/mcp/{namespace:name}")
async def mcp(request: Request) -> Response:
    if request.path_params:
        access_of(request).require(path_name(request, "namespace"))
    body = await read_body(request)
    return _Delegated(await request.app.state.mcp.get(), body)
