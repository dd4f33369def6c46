"""Errors as RFC 9457 problem documents."""

from http import HTTPStatus

import orjson
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from nearfar.domain.faults import quoted
from nearfar.errors import (
    ConfigurationError,
    MalformedError,
    NearfarError,
    TooSlowError,
    UnauthenticatedError,
    UnavailableError,
)

MEDIA_TYPE = "application/problem+json"


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    document = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return Response(orjson.dumps(document), status, headers, MEDIA_TYPE)


def problem_for(error: NearfarError) -> Response:
    headers = {}
    if isinstance(error, UnavailableError | ConfigurationError):
        headers["Retry-After"] = str(error.retry_after)
    elif isinstance(error, UnauthenticatedError):
        headers["WWW-Authenticate"] = "Bearer"
    elif isinstance(error, TooSlowError):
        headers["Connection"] = "close"
    return problem(error.status, str(error), headers)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(NearfarError)
    async def ours(request: Request, error: NearfarError) -> Response:
        return problem_for(error)

    @app.exception_handler(ClientDisconnect)
    async def cut_short(request: Request, error: ClientDisconnect) -> Response:
        return problem_for(MalformedError("body: the connection closed before it ended; send it again"))

    @app.exception_handler(HTTPException)
    async def routing(request: Request, error: HTTPException) -> Response:
        call = f"{request.method} {quoted(request.scope['path'])}"
        detail = (
            f"{call} is not a call of this service; see /docs"
            if error.status_code in (404, 405)
            else error.detail
        )
        return problem(error.status_code, detail, dict(error.headers or {}))
