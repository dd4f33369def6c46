"""The parts that the service's functions work with. `nearfar.startup` puts them together."""

from dataclasses import dataclass

from nearfar.cache.indexes import Keeper
from nearfar.cache.upkeep import Caretaker
from nearfar.domain.embedded import ModelIdentity
from nearfar.domain.ranking import Ranking
from nearfar.limits.workers import BulkWriters
from nearfar.metrics import Metrics
from nearfar.models.base import Embedder
from nearfar.service.write.committer import Scribe
from nearfar.settings import Settings
from nearfar.store.database import Store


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
