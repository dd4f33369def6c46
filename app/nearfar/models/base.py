"""The seam between the service and whatever makes vectors."""

from collections.abc import Sequence
from typing import Protocol

from nearfar.domain.embedded import Embedded, ModelIdentity, Vector


class Embedder(Protocol):
    """Every method blocks and is thread-safe. An outage raises `EmbedderUnavailableError`."""

    @property
    def name(self) -> str:
        """Says which vectors these are, without loading the model. Compare names with `same_model`."""

    def identify(self) -> ModelIdentity:
        """Runs the model to measure its dimension and floor."""

    def warm(self) -> None:
        """Loads the model now, downloading it on first use, or raises `ConfigurationError`."""

    def embed_query(self, text: str) -> Vector: ...

    def embed_passages(self, texts: Sequence[str]) -> list[Embedded]: ...

    def close(self) -> None: ...
