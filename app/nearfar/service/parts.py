"""The parts that the service's functions work with. `nearfar.startup` puts them together."""

from collections.abc import Sequence
from dataclasses import dataclass

from nearfar.cache.indexes import IndexCache
from nearfar.cache.upkeep import Upkeep
from nearfar.domain.embedded import ModelIdentity
from nearfar.domain.ranking import Ranking
from nearfar.limits.scheduler import Work
from nearfar.limits.workers import Workers
from nearfar.metrics import Metrics
from nearfar.models.base import Embedder
from nearfar.models.reranker import Reranker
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
    reranker: Reranker

    def queue_for(self, kind: Work, names: Sequence[str]) -> tuple[Work, str]:
        """A read that has to load an index waits among those that do, under that namespace's name."""
        cold = [name for name in names if not self.cache.holds(name)] if kind.endswith("read") else []
        return ("cold read", cold[0]) if cold else (kind, min(names, default=""))
