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
