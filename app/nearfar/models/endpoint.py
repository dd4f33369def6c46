"""Embeds through an OpenAI-compatible `/embeddings` endpoint."""

import time
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from more_itertools import constrained_batches

from nearfar.domain.embedded import Vector
from nearfar.errors import EmbedderUnavailableError
from nearfar.models.chunking import split
from nearfar.models.endpoint_client import BatchRefusedError, EndpointClient
from nearfar.models.recipe import Recipe
from nearfar.models.text_embedder import TextEmbedder, mean_of
from nearfar.settings import Settings

# The endpoint's tokenizer is unknown. English runs to about four bytes a token, Chinese and Japanese three.
_BYTES_A_TOKEN = 3
_MAX_TOKENS = 512
# A token is at least a byte, so this stays within OpenAI's 300,000 tokens a request.
_MOST_BYTES_A_REQUEST = 300_000
# Any model reads this much, so such a text is refused for another reason than its length.
_SHORT_BYTES = 32
# Over half, so that two overlapping parts usually cover a text.
_PART_SHARE = 0.6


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
        due = time.monotonic() + self._settings.embedding_query_timeout_seconds if urgent else None
        prefix = self._recipe.query_prefix if urgent else self._recipe.passage_prefix
        return np.concatenate([self._embed_batch(batch, prefix, due)[0] for batch in batches])

    def _batches(self, texts: Sequence[str]) -> Iterator[list[str]]:
        limits = (_MOST_BYTES_A_REQUEST, self._batch_size)
        return map(list, constrained_batches(texts, *limits, lambda text: len(text.encode()), strict=False))

    def _embed_batch(self, texts: list[str], prefix: str, due: float | None) -> tuple[Vector, bool]:
        """Endpoints do not publish their limits, so a refused batch is halved and a refused text is split.

        Also says whether every text was taken whole.
        """
        try:
            return self._client.embed(texts, due=due), True
        except BatchRefusedError as refusal:
            if len(texts) == 1 and len(texts[0].removeprefix(prefix).encode()) <= _SHORT_BYTES:
                raise refusal.recast(EmbedderUnavailableError) from None
        if len(texts) == 1:
            return self._embed_in_parts(texts[0].removeprefix(prefix), prefix, due), False
        half = (len(texts) + 1) // 2
        halves = [self._embed_batch(part, prefix, due) for part in (texts[:half], texts[half:])]
        if whole := all(taken for _, taken in halves):
            # So it was their number that was refused.
            self._batch_size = min(self._batch_size, half)
        return np.concatenate([vectors for vectors, _ in halves]), whole

    def _embed_in_parts(self, text: str, prefix: str, due: float | None) -> Vector:
        """Ids, numbers and code take far more tokens than `_fit` reckons with."""
        characters = int(len(text) * _PART_SHARE)
        spans = split(text, lambda ahead, most: min(len(ahead), most), characters, characters)
        vectors, _ = self._embed_batch([prefix + text[start:end] for start, end in spans], prefix, due)
        return mean_of(vectors, spans)[None]
