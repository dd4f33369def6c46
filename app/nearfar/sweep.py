"""The background thread that makes forgetting final: in the database, in memory and in snapshots."""

import threading
import time
from functools import partial

from nearfar.background import surviving
from nearfar.domain import moments
from nearfar.service.parts import Service
from nearfar.service.write.forget import forget_expired
from nearfar.transfer.scratch import clear_abandoned

# An index or snapshot that is further behind than this is rebuilt instead of caught up.
COMMITS_KEPT = 30 * moments.DAY


def sweep(service: Service) -> None:
    """A step or a namespace that fails holds up no other."""
    for step in (
        partial(clear_abandoned, service.settings.data_dir),
        partial(_sweep_expired, service),
        partial(_sweep_store, service),
        service.upkeep.sweep_snapshots,
        service.cache.sweep,
    ):
        with surviving("the sweep"):
            step()


def _sweep_expired(service: Service) -> None:
    with service.store.read() as reader:
        names = reader.namespaces_with_expired_rows(moments.now())
    for name in names:
        with surviving("erasing a namespace's expired memories"):
            forget_expired(service, name)


def _sweep_store(service: Service) -> None:
    with service.store.write() as writer:
        writer.forget_commits(before=moments.now() - COMMITS_KEPT)
    service.store.erase_leftovers()


def keep_sweeping(service: Service, stopping: threading.Event) -> None:
    clear_abandoned(service.settings.data_dir)
    period = service.settings.sweep_seconds
    due = time.monotonic() + period
    while not stopping.wait(min(period, 1.0)):
        service.workers.stop(only_if_idle=True)
        if time.monotonic() >= due:
            sweep(service)
            due = time.monotonic() + period
