"""No model: callers bring their own vectors."""

from collections.abc import Sequence

from nearfar.domain.embedded import Embedded, ModelIdentity, Vector
from nearfar.errors import EmbedderUnavailableError, InvalidInputError


class AbsentEmbedder:
    def __init__(self, dimension: int, floor: float) -> None:
        self.name = f"none (callers' vectors of {dimension} numbers)"
        self._identity = ModelIdentity(self.name, dimension, floor)
        self._advice = (
            "vector",
            "this service embeds nothing (NEARFAR_EMBEDDING_MODEL=none)",
            f"send `vector` with {dimension} numbers",
        )

    def identify(self) -> ModelIdentity:
        return self._identity

    def warm(self) -> None:
        pass

    def embed_query(self, text: str) -> Vector:
        raise EmbedderUnavailableError(*self._advice)

    def embed_passages(self, texts: Sequence[str]) -> list[Embedded]:
        if texts:
            raise InvalidInputError(*self._advice)
        return []

    def close(self) -> None:
        pass
