"""The parts that the service's functions work with. `app.main` puts them together."""

from dataclasses import dataclass

from app.domain.embedded import ModelIdentity
from app.domain.ranking import Ranking
from app.embedding.base import Embedder
from app.metrics import Metrics
from app.service.bulk import BulkWriters
from app.service.caretaker import Caretaker
from app.service.keeper import Keeper
from app.service.scribe import Scribe
from app.settings import Settings
from app.store.database import Store


@dataclass(frozen=True, slots=True)
class Service:
    settings: Settings
    # The environment's ranking settings.
    ranking: Ranking
    store: Store
    embedder: Embedder
    model: ModelIdentity
    metrics: Metrics
    keeper: Keeper
    caretaker: Caretaker
    scribe: Scribe
    bulk: BulkWriters
