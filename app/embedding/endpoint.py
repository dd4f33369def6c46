"""Embeds through an OpenAI-compatible `/embeddings` endpoint."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from app.domain.embedded import Vector
from app.embedding.endpoint_client import BatchRefusedError, EndpointClient
from app.embedding.recipe import Recipe
from app.embedding.text_embedder import TextEmbedder
from app.errors import EmbedderUnavailableError
from app.settings import Settings

# The endpoint's tokenizer is unknown. English runs to about four bytes a token, Chinese and Japanese three.
_BYTES_A_TOKEN = 3
_MAX_TOKENS = 512
# A token is at least a byte, so this stays within OpenAI's 300,000 tokens a request.
_MOST_BYTES_A_REQUEST = 300_000


class EndpointEmbedder(TextEmbedder):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._client = EndpointClient(settings)
        self._batch_size = settings.embedding_batch_size

    @cached_property
    def name(self) -> str:
        """Without the address, which may change while the model stays."""
        dimension = self._settings.embedding_dimension
        cut = f", {dimension} dimensions" if dimension else ""
        return f"{self._recipe.label(self._settings.embedding_model)} at an endpoint{cut}"

    def warm(self) -> None:
        pass

    def close(self) -> None:
        self._client.close()

    @cached_property
    def _recipe(self) -> Recipe:
        return Recipe(max_tokens=_MAX_TOKENS).overridden_by(self._settings)

    def _fit(self, text: str, tokens: int) -> int:
        return len(text.encode()[: tokens * _BYTES_A_TOKEN].decode(errors="ignore"))

    def _count(self, prefix: str) -> int:
        return len(prefix.encode()) // _BYTES_A_TOKEN + 2

    def _embed(self, texts: Sequence[str], *, urgent: bool) -> Vector:
        # OpenAI refuses an empty string.
        batches = self._batches([text or " " for text in texts])
        return np.concatenate([self._embed_batch(batch, urgent) for batch in batches])

    def _batches(self, texts: Sequence[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        size = 0
        for text in texts:
            length = len(text.encode())
            if batch and (len(batch) >= self._batch_size or size + length > _MOST_BYTES_A_REQUEST):
                yield batch
                batch, size = [], 0
            batch.append(text)
            size += length
        yield batch

    def _embed_batch(self, texts: list[str], urgent: bool) -> Vector:
        """Endpoints do not publish their batch limits, so a refused batch is halved."""
        try:
            return self._client.embed(texts, urgent=urgent)
        except BatchRefusedError as refusal:
            if len(texts) == 1:
                raise EmbedderUnavailableError(str(refusal), refusal.retry_after) from None
        half = (len(texts) + 1) // 2
        vectors = np.concatenate([self._embed_batch(part, urgent) for part in (texts[:half], texts[half:])])
        # Every text was accepted in the end, so it was the size that was refused.
        self._batch_size = min(self._batch_size, half)
        return vectors
