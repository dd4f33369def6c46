"""One call to an `/embeddings` endpoint: its deadline, its retries and the checking of its reply.

No message quotes the reply or the address: either may hold the key, and a reply may echo the text.
"""

import math
import random
import time
from collections.abc import Sequence
from email.utils import parsedate_to_datetime
from functools import cached_property

import httpx
import numpy as np
import orjson

from app.domain.embedded import Vector
from app.errors import ConfigurationError, EmbedderUnavailableError
from app.settings import Settings

_ATTEMPTS = 3
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_RETRY_AFTER = 300
# A wrong key or name lasts until someone mends it.
_RETRY_AFTER_MISTAKE = 30
# After a query times out, the next ones do not each wait to find out the same.
_REST_AFTER_TIMEOUT_SECONDS = 2


class BatchRefusedError(EmbedderUnavailableError):
    """The endpoint will not take this input; it may take less."""


class _PassingError(EmbedderUnavailableError):
    """Worth another attempt."""


class EndpointClient:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._url = _embeddings_url(settings.embedding_url or "")
        self._headers = {"Content-Type": "application/json"}
        if settings.embedding_api_key:
            key = settings.embedding_api_key.get_secret_value()
            if not (key.isascii() and key.isprintable()):
                raise ConfigurationError(
                    "NEARFAR_EMBEDDING_API_KEY holds a character that no key has; copy it again"
                )
            self._headers["Authorization"] = f"Bearer {key}"
        self._dimension = settings.embedding_dimension
        # Both are times on the monotonic clock.
        self._quiet_until = 0.0
        self._no_queries_until = 0.0

    def embed(self, texts: Sequence[str], *, urgent: bool) -> Vector:
        """An urgent call has a short deadline and never pauses: its recall can answer without it."""
        settings = self._settings
        seconds = settings.embedding_query_timeout_seconds if urgent else settings.embedding_timeout_seconds
        deadline = time.monotonic() + seconds
        if urgent and time.monotonic() < self._no_queries_until:
            raise EmbedderUnavailableError("the embedding endpoint timed out a moment ago; try again")
        attempt = 0
        while True:
            self._keep_quiet(0 if urgent else deadline)
            try:
                return self._read(self._post(texts, deadline), len(texts))
            except httpx.TimeoutException:
                if urgent:
                    self._no_queries_until = time.monotonic() + _REST_AFTER_TIMEOUT_SECONDS
                setting = f"NEARFAR_EMBEDDING_{'QUERY_' if urgent else ''}TIMEOUT_SECONDS"
                raise EmbedderUnavailableError(
                    f"the embedding endpoint did not answer in {seconds:g} s; try again, or raise {setting}"
                ) from None
            except _PassingError:
                pause = 0 if urgent else _FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(1, 1.5)
                attempt += 1
                if attempt == (2 if urgent else _ATTEMPTS) or time.monotonic() + pause >= deadline:
                    raise
                time.sleep(pause)

    def close(self) -> None:
        if "_http" in vars(self):
            self._http.close()

    @cached_property
    def _http(self) -> httpx.Client:
        return httpx.Client(headers=self._headers)

    def _keep_quiet(self, deadline: float) -> None:
        """Honours the last `Retry-After`: waits it out or, if that would pass the deadline, hands it on."""
        if (wait := self._quiet_until - time.monotonic()) <= 0:
            return
        if self._quiet_until >= deadline:
            seconds = math.ceil(wait)
            raise EmbedderUnavailableError(
                f"the embedding endpoint is busy; try again in {seconds} s", seconds
            )
        time.sleep(wait)

    def _post(self, texts: Sequence[str], deadline: float) -> bytes:
        request = {"model": self._settings.embedding_model, "input": texts, "encoding_format": "float"}
        asked = {"dimensions": n} if (n := self._settings.embedding_dimension) else {}
        content = orjson.dumps(request | asked)
        timeout = max(deadline - time.monotonic(), 0.001)
        try:
            with self._http.stream("POST", self._url, content=content, timeout=timeout) as response:
                self._check_status(response)
                body = bytearray()
                # httpx times each read, not the whole reply.
                for part in response.iter_bytes():
                    body += part
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("deadline passed")
                return bytes(body)
        except httpx.TimeoutException:
            raise
        except httpx.RequestError as error:
            raise _PassingError(
                f"the embedding endpoint cannot be reached ({type(error).__name__}); check that it is "
                "running at NEARFAR_EMBEDDING_URL, then try again"
            ) from None

    def _check_status(self, response: httpx.Response) -> None:
        status = response.status_code
        if response.is_success:
            return
        answered = f"the embedding endpoint answered {status}"
        if status in (408, 409, 429) or status >= 500:
            wait = _retry_after(response.headers.get("Retry-After", ""))
            self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
            raise _PassingError(f"{answered}; try again later", max(1, math.ceil(wait)))
        if status in (400, 413, 422):
            raise BatchRefusedError(
                f"{answered}; check NEARFAR_EMBEDDING_MODEL, lower NEARFAR_EMBEDDING_MAX_TOKENS to what the "
                "model reads, and set NEARFAR_EMBEDDING_DIMENSION only if it can shorten its vectors",
                _RETRY_AFTER_MISTAKE,
            )
        suspect = (
            "NEARFAR_EMBEDDING_API_KEY"
            if status in (401, 403)
            else "NEARFAR_EMBEDDING_MODEL and NEARFAR_EMBEDDING_URL, which usually ends in /v1"
        )
        raise EmbedderUnavailableError(f"{answered}; check {suspect}", _RETRY_AFTER_MISTAKE)

    def _read(self, body: bytes, count: int) -> Vector:
        try:
            items = orjson.loads(body)["data"]
            # Some servers leave out an index of 0, or all of them.
            by_index = {item.get("index", place): item["embedding"] for place, item in enumerate(items)}
            rows = np.array([by_index[index] for index in range(count)], dtype=np.float64)
            usable = len(items) == count and rows.ndim == 2 and np.abs(rows).max() < 1e15
        except (ValueError, LookupError, TypeError, AttributeError):
            usable = False
        if not usable or not rows.astype(np.float32).any(axis=1).all():
            raise EmbedderUnavailableError(
                "the embedding endpoint's reply does not hold one usable vector for each text; check that "
                "NEARFAR_EMBEDDING_URL is an OpenAI-compatible API, which usually ends in /v1"
            )
        self._dimension = self._dimension or rows.shape[1]
        if rows.shape[1] != self._dimension:
            raise EmbedderUnavailableError(
                f"the embedding endpoint sent vectors of {rows.shape[1]} numbers, not {self._dimension}; "
                "check which model it serves, and NEARFAR_EMBEDDING_DIMENSION",
                _RETRY_AFTER_MISTAKE,
            )
        return rows.astype(np.float32)


def _embeddings_url(setting: str) -> httpx.URL:
    try:
        url = httpx.URL(setting)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ConfigurationError(
            "NEARFAR_EMBEDDING_URL is not an http or https address; write it like http://localhost:11434/v1"
        )
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/embeddings") + "/embeddings")


def _retry_after(header: str) -> float:
    """Seconds, from either form of the header; 0 when it is absent or unreadable."""
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
        except ValueError:
            return 0
    return min(seconds, _LONGEST_RETRY_AFTER) if seconds > 0 else 0
