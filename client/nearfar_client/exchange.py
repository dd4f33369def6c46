"""Where the service is, and one call to it: the request, its retries, and its answer or exception."""

import ipaddress
import itertools
import os
import random
import ssl
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import IO, Any, Protocol, TypeVar

import httpx
from pydantic import ValidationError

from nearfar_client.encoding import escaped, query_string
from nearfar_client.errors import (
    BY_STATUS,
    APIError,
    InvalidInputError,
    NearfarError,
    NotFoundError,
    UnavailableError,
    UnreachableError,
)
from nearfar_client.models import Answer

Model = TypeVar("Model", bound=Answer)

_CONNECT_SECONDS = 5.0
_FIRST_WAIT_SECONDS = 0.25
_LONGEST_BACKOFF_SECONDS = 8.0
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_TURNED_AWAY = (408, 429)
DEFAULT_URL = "http://127.0.0.1:8000"


class Wire(Protocol):
    """All that differs between blocking and awaiting."""

    async def send(self, request: httpx.Request, sink: IO[bytes] | None) -> httpx.Response:
        """The body of a success goes to `sink`, if there is one."""

    async def sleep(self, seconds: float) -> None: ...

    def upload(self, file: IO[bytes]) -> Iterator[bytes] | AsyncIterator[bytes]: ...


@dataclass(slots=True)
class Call:
    method: str
    path: str
    namespace: str | None = None
    body: bytes | None = None
    query: Mapping[str, Any] | None = None
    source: IO[bytes] | None = None
    sink: IO[bytes] | None = None
    # Whether carrying it out twice does no harm.
    repeatable: bool = True
    # How many times the usual timeout it may take.
    patience: int = 1


class Exchange:
    def __init__(
        self, wire: Wire, url: httpx.URL, key: str | None, timeout: float, retries: int, max_wait: float
    ) -> None:
        self.url = str(url).rstrip("/")
        self._wire, self._timeout, self._retries, self._max_wait = wire, timeout, retries, max_wait
        self._headers = {"User-Agent": "nearfar-client", **authorization(key)}

    async def ask(self, model: type[Model], call: Call) -> Model:
        response = await self.send(call)
        try:
            return model.model_validate_json(response.content)
        except ValidationError:
            raise self._not_ours(response) from None

    async def send(self, call: Call) -> httpx.Response:
        may_have_run = False
        for attempt in itertools.count():
            error: NearfarError
            try:
                response = await self._wire.send(self._request(call), call.sink)
            except httpx.RequestError as failure:
                error = self._unreachable(failure)
                error.__cause__ = failure
                may_have_run |= not isinstance(failure, _NEVER_SENT)
            else:
                if response.is_success:
                    return response
                error = self._refusal(response)
                if isinstance(error, NotFoundError) and call.method == "DELETE" and may_have_run:
                    # It was our own earlier attempt that deleted it.
                    return response
                if not isinstance(error, UnavailableError):
                    break
                may_have_run |= response.status_code not in _TURNED_AWAY
            asked = getattr(error, "retry_after", None) or 0
            if attempt >= self._retries or asked > self._max_wait or (may_have_run and not call.repeatable):
                break
            backoff = min(_FIRST_WAIT_SECONDS * 2**attempt, _LONGEST_BACKOFF_SECONDS)
            # Spread out, so that callers that were turned away together do not come back together.
            await self._wire.sleep(asked + backoff * random.uniform(0.5, 1))
        raise error

    def _request(self, call: Call) -> httpx.Request:
        headers = dict(self._headers)
        if call.namespace is not None:
            # A load balancer keeps a namespace on one replica by this.
            headers["X-Nearfar-Namespace"] = escaped(call.namespace, "namespace")
        if call.body is not None:
            headers["Content-Type"] = "application/json"
        if call.source is not None:
            headers["Content-Length"] = str(call.source.seek(0, 2))
            call.source.seek(0)
        if call.sink is not None:
            call.sink.seek(0)
            call.sink.truncate()
        query = query_string(call.query) if call.query else ""
        seconds = self._timeout * call.patience
        timeouts = {"connect": min(seconds, _CONNECT_SECONDS), "read": seconds, "write": seconds}
        try:
            return httpx.Request(
                call.method,
                f"{self.url}{call.path}?{query}" if query else self.url + call.path,
                headers=headers,
                content=call.body if call.source is None else self._wire.upload(call.source),
                extensions={"timeout": {**timeouts, "pool": seconds}},
            )
        except httpx.InvalidURL:
            raise InvalidInputError("the id, namespace or filter is too long for a URL; shorten it") from None

    def _unreachable(self, failure: httpx.RequestError) -> UnreachableError:
        cause = str(failure) or type(failure).__name__
        if isinstance(failure, _NEVER_SENT):
            return UnreachableError(
                f"cannot reach {self.url} ({cause}); start `nearfar serve`, or set NEARFAR_URL to its address"
            )
        return UnreachableError(
            f"no answer from {self.url} ({cause}), and the call may have been carried out; check the service"
        )

    def _refusal(self, response: httpx.Response) -> APIError:
        status = response.status_code
        kind = BY_STATUS.get(status, APIError)
        if (problem := _problem_in(response)) is not None:
            hint = " (set NEARFAR_API_KEY)" if status == 401 else ""
            error = kind(problem["detail"] + hint)
            error.faults = problem.get("faults", ())
        elif kind is UnavailableError or status == 413:
            error = kind(f"{self.url} answered {status} {response.reason_phrase}; check it and its proxy")
        else:
            # Never a NotFoundError: a stranger's 404 says nothing about a memory.
            return self._not_ours(response)
        error.status, error.problem = status, problem
        error.request_id = response.headers.get("x-request-id")
        error.retry_after = _seconds_until(response.headers.get("retry-after", ""))
        return error

    def _not_ours(self, response: httpx.Response) -> APIError:
        error = APIError(
            f"{self.url} gave an answer that is not nearfar's (status {response.status_code}); "
            "set NEARFAR_URL to the service's own address"
        )
        error.status = response.status_code
        return error


def _problem_in(response: httpx.Response) -> dict[str, Any] | None:
    if not response.headers.get("content-type", "").startswith("application/problem+json"):
        return None
    try:
        problem = response.json()
    except ValueError:
        return None
    return problem if isinstance(problem, dict) and isinstance(problem.get("detail"), str) else None


def _seconds_until(retry_after: str) -> float | None:
    if retry_after.isdecimal():
        return float(retry_after)
    moment = parsedate_tz(retry_after)
    return None if moment is None else max(0.0, mktime_tz(moment) - time.time())


def service_url(given: str | None) -> httpx.URL:
    text = given if given is not None else os.environ.get("NEARFAR_URL", "").strip() or DEFAULT_URL
    try:
        url = httpx.URL(text.strip())
        usable = url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16
    except (httpx.InvalidURL, UnicodeError):
        usable = False
    # The text is not repeated, since it may hold a password.
    if not usable or url.query or url.fragment or url.userinfo:
        raise InvalidInputError(
            f"{'NEARFAR_URL' if given is None else 'url'}: should be the service's address, such as "
            f"{DEFAULT_URL}, with http:// or https:// and no password or query"
        )
    return url


def authorization(given: str | None) -> dict[str, str]:
    key = (os.environ.get("NEARFAR_API_KEY", "") if given is None else given).strip()
    if not (key.isascii() and key.isprintable()):
        raise InvalidInputError(
            f"{'NEARFAR_API_KEY' if given is None else 'api_key'}: holds characters that no key has; "
            "copy it again"
        )
    return {"Authorization": f"Bearer {key}"} if key else {}


def connection_options(url: httpx.URL, verify: ssl.SSLContext | None) -> dict[str, Any]:
    """For httpx. A proxy's loopback is not ours, and plain HTTP need not load the certificate store."""
    if verify is None and url.scheme == "http":
        verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if verify is None:
        # Made here, so that SSL_CERT_FILE counts for loopback too.
        verify = httpx.create_ssl_context()
    return {"verify": verify, "trust_env": not _is_this_machine(url.host)}


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified
