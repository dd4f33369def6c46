"""The default: English goes to the English model, and other text to the multilingual one."""

import logging
import math
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from nearfar.domain.embedded import Embedded, ModelIdentity, Vector
from nearfar.errors import ConfigurationError, EmbedderUnavailableError
from nearfar.models.local import LocalEmbedder
from nearfar.models.multilingual import MultilingualEmbedder
from nearfar.settings import Settings

log = logging.getLogger("nearfar.embedding")

_DIMENSION = 384
# The English model's vectors are of length 1. Length changes no cosine, and it goes wherever a vector goes,
# exports included, so it is what says which model made one.
_TURNED_LENGTH = 2
_FIRST_RETRY_SECONDS = 2
_LAST_RETRY_SECONDS = 120


def needs_second_model(text: str) -> bool:
    """Whether more than a twentieth of its first letters are outside ASCII."""
    letters = [each for each in text[:2000] if each.isalpha()] if not text.isascii() else ()
    return 20 * sum(not each.isascii() for each in letters) > len(letters)


class RoutingEmbedder:
    """It never waits for a download: a passage is then given no vector yet, and a query is refused."""

    def __init__(self, settings: Settings) -> None:
        self._english = LocalEmbedder(settings)
        self._second = MultilingualEmbedder(settings)
        self._wanted = False
        # Until then, nothing tries to load or fetch the second model.
        self._busy_until = -math.inf
        self._retry_seconds = _FIRST_RETRY_SECONDS

    @property
    def name(self) -> str:
        """The English model's, because all vectors are in its space."""
        return self._english.name

    def identify(self) -> ModelIdentity:
        return self._english.identify()

    def warm(self) -> None:
        self._english.warm()

    def close(self) -> None:
        self._english.close()
        self._second.close()

    def embed_query(self, text: str) -> Vector:
        if not needs_second_model(text):
            return self._english.embed_query(text)
        if not self._second_is_ready():
            raise EmbedderUnavailableError(
                None, "the model for other languages than English is not here yet", None
            )
        return self._second.embed_query(text)

    def embed_passages(self, texts: Sequence[str]) -> list[Embedded]:
        routes = [needs_second_model(text) for text in texts]
        english = [text for text, second in zip(texts, routes, strict=True) if not second]
        others = [text for text, second in zip(texts, routes, strict=True) if second]
        made = (iter(self._english.embed_passages(english)), iter(self._turned(others)))
        return [next(made[second]) for second in routes]

    def misread(self, text: str, embedded: Embedded) -> bool:
        """Whether the English model made these vectors, of a text that it cannot read."""
        return (
            not embedded.supplied
            and needs_second_model(text)
            and 0 < float(np.linalg.norm(embedded.vectors[0])) < (1 + _TURNED_LENGTH) / 2
        )

    def fetch_for(self, texts: Iterable[str]) -> None:
        """Waits until all of these can be embedded, or raises `ConfigurationError`."""
        if not self._second.is_loaded and any(map(needs_second_model, texts)):
            self._second.warm()

    def fetch_if_wanted(self) -> None:
        """Returns at once. Call it from one thread, and again and again: it is also what retries."""
        if self._wanted and not self._second.is_loaded and time.monotonic() >= self._busy_until:
            self._busy_until = math.inf
            # A daemon, so that the process can end in the middle of a download.
            threading.Thread(target=self._load_second, name="fetch", daemon=True).start()

    def _turned(self, texts: Sequence[str]) -> list[Embedded]:
        if not texts or not self._second_is_ready():
            return [Embedded.awaited(_DIMENSION)] * len(texts)
        made = self._second.embed_passages(texts)
        return [replace(each, vectors=each.vectors * _TURNED_LENGTH) for each in made]

    def _second_is_ready(self) -> bool:
        if not self._second.is_loaded:
            if time.monotonic() >= self._busy_until and self._second.is_on_disk():
                self._load_second()
            self._wanted = True
        return self._second.is_loaded

    def _load_second(self) -> None:
        try:
            self._second.warm()
        except (ConfigurationError, OSError) as error:
            log.warning("%s. Until then, text in those languages is found by its words alone", error)
        finally:
            self._busy_until = time.monotonic() + self._retry_seconds
            self._retry_seconds = min(2 * self._retry_seconds, _LAST_RETRY_SECONDS)
