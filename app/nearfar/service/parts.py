"""The parts that the service's functions work with. `nearfar.startup` puts them together."""

from dataclasses import dataclass

from nearfar.cache.indexes import IndexCache
from nearfar.cache.upkeep import Upkeep
from nearfar.domain.embedded import ModelIdentity
from nearfar.domain.ranking import Ranking
from nearfar.limits.workers import Workers
from nearfar.metrics import Metrics
from nearfar.models.base import Embedder
from nearfar.service.write.committer import Committer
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
    cache: IndexCache
    upkeep: Upkeep
    committer: Committer
    workers: Workers[Committer]
