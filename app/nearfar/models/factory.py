"""Chooses the embedder that the settings ask for."""

from nearfar.errors import ConfigurationError
from nearfar.models.absent import AbsentEmbedder
from nearfar.models.base import Embedder
from nearfar.models.local import LocalEmbedder
from nearfar.models.routing import RoutingEmbedder
from nearfar.settings import Settings


def create_embedder(settings: Settings) -> Embedder:
    """Loads nothing and touches no network."""
    if settings.embedding_model.lower() == "none":
        _refuse_unused(settings, "NEARFAR_EMBEDDING_MODEL=none", "url")
        if settings.embedding_dimension is None:
            raise ConfigurationError(
                None,
                "NEARFAR_EMBEDDING_MODEL=none needs NEARFAR_EMBEDDING_DIMENSION",
                "set it to the length of the vectors that callers will send",
            )
        return AbsentEmbedder(settings.embedding_dimension, settings.embedding_floor or 0.0)
    if settings.embedding_url is None:
        return LocalEmbedder(settings) if _chooses_a_model(settings) else RoutingEmbedder(settings)
    _refuse_unused(settings, "NEARFAR_EMBEDDING_URL", "file", "pooling")
    if "embedding_model" not in settings.model_fields_set:
        raise ConfigurationError(
            None,
            "NEARFAR_EMBEDDING_URL needs NEARFAR_EMBEDDING_MODEL",
            "set it to the endpoint's name for the model, such as text-embedding-3-small or nomic-embed-text",
        )
    from nearfar.models.endpoint import EndpointEmbedder  # Only an endpoint needs httpx.

    return EndpointEmbedder(settings)


def _chooses_a_model(settings: Settings) -> bool:
    """The second model is aligned with the default one as it comes, and with no other use of it."""
    changes = ("file", "pooling", "query_prefix", "passage_prefix")
    return "embedding_model" in settings.model_fields_set or any(
        getattr(settings, f"embedding_{name}") for name in changes
    )


def _refuse_unused(settings: Settings, chosen: str, *names: str) -> None:
    for name in names:
        if getattr(settings, f"embedding_{name}") is not None:
            raise ConfigurationError(
                None, f"NEARFAR_EMBEDDING_{name.upper()} does not go with {chosen}", "unset one"
            )
