"""Getting vectors of the one model that the database holds, from the caller or from the embedder."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from nearfar.domain.embedded import Embedded, ModelIdentity, Vector, same_model
from nearfar.domain.recall import RecallRequest
from nearfar.errors import ConfigurationError, EmbedderUnavailableError, InvalidInputError
from nearfar.models.base import Embedder
from nearfar.models.routing import RoutingEmbedder
from nearfar.settings import Settings
from nearfar.store import awaiting
from nearfar.store.database import Store


def agree_on_model(store: Store, embedder: Embedder, settings: Settings) -> ModelIdentity:
    """The database's model, which an empty database takes from the embedder. Refuses any other."""
    with store.read() as reader:
        model = reader.model()
    if model is None:
        measured = embedder.identify()
        with store.write() as writer:
            writer.adopt_model(measured)
            model = writer.model() or measured
    if not same_model(model.name, embedder.name):
        raise ConfigurationError(
            "NEARFAR_EMBEDDING_MODEL",
            f"the database holds vectors of {model.name}, but the settings name {embedder.name}",
            "restore the settings, or run `nearfar reembed` with the new ones",
        )
    return model if settings.embedding_floor is None else replace(model, floor=settings.embedding_floor)


def note_routing(store: Store, embedder: Embedder) -> None:
    """What was stored while the English model read every language is checked in the background."""
    routed = isinstance(embedder, RoutingEmbedder)
    with store.read() as reader:
        if awaiting.is_routed(reader) == routed:
            return
    with store.write() as writer:
        awaiting.set_routed(writer, routed)


def is_misread(embedder: Embedder, text: str, embedded: Embedded) -> bool:
    return isinstance(embedder, RoutingEmbedder) and embedder.misread(text, embedded)


def fetch_models(embedder: Embedder, texts: Iterable[str]) -> None:
    """For work that cannot leave a vector for later: it waits for any download that these texts need."""
    if isinstance(embedder, RoutingEmbedder):
        embedder.fetch_for(texts)


def check_ready(store: Store, model: ModelIdentity) -> None:
    with store.read() as reader:
        stored = reader.model()
    model.require(stored.name if stored else "no model")


def supplied(vector: Vector, model: ModelIdentity) -> Embedded:
    if len(vector) != model.dimension:
        raise InvalidInputError(
            "vector",
            f"has {len(vector)} values, but this service's model, {model.name}, has {model.dimension}",
            "send a vector of that model",
        )
    return Embedded(vector[None], supplied=True)


def embedded_passages(embedder: Embedder, model: ModelIdentity, texts: Sequence[str]) -> list[Embedded]:
    embedded = embedder.embed_passages(texts) if texts else []
    for each in embedded:
        _require_dimension(each.vectors, model)
    return embedded


def checked_query_vector(
    embedder: Embedder, model: ModelIdentity, request: RecallRequest, among_others: Callable[[], bool]
) -> Vector:
    if request.vector is not None:
        supplied(request.vector, model)
        return request.vector
    if isinstance(embedder, RoutingEmbedder):
        return embedder.embed_query(request.query, among_others)
    return _require_dimension(embedder.embed_query(request.query), model)


def _require_dimension(vectors: Vector, model: ModelIdentity) -> Vector:
    if vectors.shape[-1] != model.dimension:
        raise EmbedderUnavailableError(
            None,
            f"the embedder gave {vectors.shape[-1]} dimensions, but {model.name} had {model.dimension}",
            "restore the model behind that name",
        )
    return vectors
