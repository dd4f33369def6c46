"""What, besides the weights, decides a model's vectors."""

from dataclasses import dataclass, replace

from nearfar.settings import Settings


@dataclass(frozen=True, slots=True)
class Recipe:
    pooling: str = "mean"
    query_prefix: str = ""
    passage_prefix: str = ""
    max_tokens: int = 256

    def overridden_by(self, settings: Settings) -> "Recipe":
        return replace(
            self,
            pooling=settings.embedding_pooling or self.pooling,
            query_prefix=_prefix(settings.embedding_query_prefix, self.query_prefix),
            passage_prefix=_prefix(settings.embedding_passage_prefix, self.passage_prefix),
            max_tokens=settings.embedding_max_tokens or self.max_tokens,
        )

    def label(self, model: str) -> str:
        """The model's name with whatever is unusual about this recipe."""
        notes = [f"{self.pooling} pooling"] if self.pooling != "mean" else []
        if self.query_prefix or self.passage_prefix:
            notes.append(f"prefixes {self.query_prefix!r} and {self.passage_prefix!r}")
        return f"{model} ({', '.join(notes)})" if notes else model


def _prefix(setting: str | None, own: str) -> str:
    if setting is None:
        return own
    # Shells and .env files lose a trailing space, so it is always put back.
    return "" if setting.lower() in ("", "none") else setting.rstrip() + " "
