"""The only place where the parts are wired together."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from nearfar.background import running
from nearfar.cache.indexes import Keeper
from nearfar.cache.lru import Residents
from nearfar.cache.upkeep import Caretaker
from nearfar.domain.embedded import ModelIdentity
from nearfar.index.snapshots import Snapshots
from nearfar.limits.workers import BulkWriters
from nearfar.logs import configure_logging
from nearfar.metrics import Metrics, w_step
from nearfar.models.factory import create_embedder
from nearfar.service.keys import register_admin_key
from nearfar.service.parts import Service
from nearfar.service.sweeper import keep_sweeping
from nearfar.service.vectors import agree_on_model
from nearfar.service.write.committer import Scribe
from nearfar.settings import Settings
from nearfar.store.database import Store


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    """With its schema up to date."""
    store = Store(settings)
    try:
        store.migrate()
        yield store
    finally:
        store.close()


@contextmanager
def open_service(settings: Settings, *, background: bool = True) -> Iterator[Service]:
    """Without `background`, upkeep happens only in `caretaker.settle()`, and nothing is swept or saved."""
    with ExitStack() as closing:
        embedder = create_embedder(settings)
        closing.callback(embedder.close)
        store = closing.enter_context(open_store(settings))
        if settings.admin_key_file:
            register_admin_key(store, settings.admin_key_file)
        model = agree_on_model(store, embedder, settings)

        metrics = Metrics()
        residents = Residents(settings.memory_budget_mb * 2**20)
        keeper = Keeper(store, model, residents, Snapshots(settings.data_dir / "snapshots"), metrics)
        caretaker = Caretaker(keeper, settings, metrics)
        bulk = BulkWriters(partial(_open_scribe, settings, model))
        closing.callback(bulk.stop)
        scribe = Scribe(store, embedder, model)
        service = Service(
            settings, settings.ranking(), store, embedder, model, metrics, keeper, caretaker, scribe, bulk
        )
        _add_gauges(service)
        if background:
            closing.callback(caretaker.close)
            closing.enter_context(running("upkeep", caretaker.run))
            closing.enter_context(running("sweep", partial(keep_sweeping, service)))
        yield service


def _open_scribe(settings: Settings, model: ModelIdentity) -> Scribe:
    """Runs in a bulk worker."""
    configure_logging(settings.log_level)
    return Scribe(Store(settings), create_embedder(settings), model)


def _add_gauges(service: Service) -> None:
    metrics, residents, caretaker = service.metrics, service.keeper.residents, service.caretaker
    metrics.of(service.ranking.fusion, w_step(service.ranking.w))
    for name, meaning, read in (
        ("index_bytes", "Estimated memory of the loaded indexes.", lambda: residents.nbytes),
        ("index_budget_bytes", "What they may take.", lambda: service.settings.memory_budget_mb * 2**20),
        ("index_namespaces", "Namespaces that are loaded.", lambda: len(residents.all())),
        ("index_rows", "Their live rows.", lambda: sum(index.rows.live for index in residents.all())),
        ("index_pending_rows", "Rows waiting for the far index.", caretaker.pending_rows),
        ("index_busy_namespaces", "Namespaces with upkeep under way.", caretaker.busy_namespaces),
    ):
        metrics.gauge(name, meaning, read)
