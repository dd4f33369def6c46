"""The background thread that makes forgetting final: in the database, in memory and in snapshots."""

import threading
import time
from dataclasses import replace

from nearfar.background import surviving
from nearfar.domain import moments
from nearfar.domain.namespace import Head
from nearfar.index.snapshots import Manifest
from nearfar.index.upkeep import erasure_due
from nearfar.service.parts import Service
from nearfar.service.write.forget import forget_expired
from nearfar.transfer.scratch import clear_abandoned

# An index or snapshot that is further behind than this is rebuilt instead of caught up.
COMMITS_KEPT = 30 * moments.DAY


def sweep(service: Service) -> None:
    """A step or a namespace that fails holds up no other."""
    for step in (_sweep_transfers, _sweep_expired, _sweep_store, _sweep_snapshots, _sweep_indexes):
        with surviving("the sweep"):
            step(service)


def _sweep_transfers(service: Service) -> None:
    clear_abandoned(service.settings.data_dir)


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


def _sweep_indexes(service: Service) -> None:
    """Another replica may have deleted what an idle index here still holds."""
    keeper, now = service.keeper, moments.now()
    names = [index.head.name for index in keeper.residents.all()]
    with service.store.read() as reader:
        tokens = reader.tokens(names)
    for name in names:
        if (index := keeper.residents.peek(name)) is None:
            continue
        if tokens.get(name) != index.head.token or index.rows.next_expiry <= now:
            with surviving("catching an idle index up"):
                keeper.refresh(name)
        if erasure_due(index, service.caretaker.policy(index)):
            keeper.changed.add(name)


def _sweep_snapshots(service: Service) -> None:
    """Another replica may have deleted what a snapshot here still holds."""
    keeper = service.keeper
    for manifest in keeper.snapshots.manifests():
        name = manifest.namespace
        with service.store.read() as reader:
            head = reader.head(name)
        if head is None:
            keeper.forget(name)
        elif head.id != manifest.commit["id"]:
            # Of a deleted namespace whose name has been used again.
            keeper.snapshots.remove(name)
        elif keeper.residents.peek(name) is None and _erasure_due(service, manifest, head):
            keeper.snapshots.remove(name)


def _erasure_due(service: Service, manifest: Manifest, head: Head) -> bool:
    if time.time() - (manifest.stale_since or manifest.saved_at) <= service.settings.erase_within_seconds / 2:
        return False
    if manifest.stale_since is not None or head.last_edit > manifest.commit["version"]:
        return True
    if head.token == manifest.commit["token"]:
        return False
    # Only rows were added since, unless the history is another: a restored backup reuses every number.
    with service.store.snapshot() as reader:
        return reader.touched_between(replace(head, **manifest.commit), head) != []  # type: ignore[arg-type]


def keep_sweeping(service: Service, stopping: threading.Event) -> None:
    period = service.settings.sweep_seconds
    due = time.monotonic() + period
    while not stopping.wait(min(period, 1.0)):
        service.bulk.stop(only_if_idle=True)
        if time.monotonic() >= due:
            sweep(service)
            due = time.monotonic() + period
