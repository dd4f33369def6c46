"""The seam between the service and whatever reads a query together with a passage."""

from collections.abc import Sequence
from typing import Protocol

from nearfar.settings import Settings
from nearfar.text.detection import is_english


class Reranker(Protocol):
    """Every method blocks and is thread-safe."""

    def logits(self, query: str, passages: Sequence[str]) -> list[float] | None:
        """The log-odds that each passage answers the query; None while the model cannot be had."""

    def warm(self) -> None:
        """Loads the model now, downloading it on first use, or raises `ConfigurationError`."""

    def close(self) -> None: ...


class Remembering:
    """For experiments, which ask one query under many settings: it reads each of its passages once."""

    def __init__(self, reranker: Reranker) -> None:
        self._reranker, self._query = reranker, ""
        self._known: dict[str, float] = {}

    def logits(self, query: str, passages: Sequence[str]) -> list[float] | None:
        if query != self._query:
            self._query, self._known = query, {}
        if unread := [passage for passage in passages if passage not in self._known]:
            if (read := self._reranker.logits(query, unread)) is None:
                return None
            self._known.update(zip(unread, read, strict=True))
        return [self._known[passage] for passage in passages]

    def warm(self) -> None:
        self._reranker.warm()

    def close(self) -> None:
        self._reranker.close()


def create_reranker(settings: Settings) -> Reranker:
    """Loads nothing and touches no network."""
    if settings.rerank_url is None:
        from nearfar.models.rerank_local import LocalReranker

        return LocalReranker(settings)
    from nearfar.models.rerank_endpoint import EndpointReranker  # Only an endpoint needs httpx.

    return EndpointReranker(settings)


def can_read(settings: Settings, text: str) -> bool:
    languages = settings.rerank_languages or ("english" if "ms-marco" in settings.rerank_model else "all")
    return languages == "all" or is_english(text)
