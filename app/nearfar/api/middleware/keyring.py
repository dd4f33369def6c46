"""A short-lived cache of keys, so that a request seldom waits for the database.

A key in use is refreshed in the background before its entry runs out. A key that is not cached is always
looked up, so a new one works at once. Waiting keys share one query, one query runs at a time, and a pause
follows a query that missed, so no number of wrong keys can load the database.
"""

import asyncio
from dataclasses import dataclass, field
from time import monotonic

from nearfar.domain.access import FULL_ACCESS, Access
from nearfar.domain.keys import TRUST_SECONDS
from nearfar.errors import UnavailableError
from nearfar.service.keys import access_by_digest, has_ever_had_a_key
from nearfar.store.database import Store

PAUSE_SECONDS = 0.05
_MOST_WAITING = 1024
# Stands for every digest while the database has never held a key.
_ANYONE = ""


@dataclass(slots=True)
class _Lookup:
    digests: set[str] = field(default_factory=set)
    done: asyncio.Event = field(default_factory=asyncio.Event)
    found: dict[str, Access] = field(default_factory=dict)
    failure: Exception | None = None


class Keyring:
    def __init__(self, store: Store, *, locked: bool) -> None:
        self._store = store
        # Whether keys are required. It stays so even if a backup from before the first key is restored.
        self.locked = locked
        # By digest: the access, and when the query that found it began.
        self._known: dict[str, tuple[Access, float]] = {}
        self._next = _Lookup()
        self._looking: asyncio.Task[None] | None = None
        self._waiting = 0
        self._not_before = 0.0

    async def access(self, digest: str | None) -> Access | None:
        """None for a key that is absent, unknown or revoked. Until `locked`, anyone has full access."""
        if self.locked and digest is None:
            return None
        entry = self._known.get(digest if self.locked and digest else _ANYONE)
        if entry is not None and (age := monotonic() - entry[1]) < TRUST_SECONDS:
            if age > TRUST_SECONDS / 2:
                self._want(digest)
            return entry[0]

        if self._waiting >= _MOST_WAITING:
            raise UnavailableError(None, "too many keys are waiting to be checked", "try again shortly")
        lookup = self._want(digest)
        self._waiting += 1
        try:
            await lookup.done.wait()
        finally:
            self._waiting -= 1
        if lookup.failure is not None:
            raise lookup.failure.with_traceback(None)
        return lookup.found.get(digest or _ANYONE) if self.locked else FULL_ACCESS

    def _want(self, digest: str | None) -> _Lookup:
        self._next.digests.add(digest or _ANYONE)
        if self._looking is None:
            self._looking = asyncio.create_task(self._look_up_all())
        return self._next

    async def _look_up_all(self) -> None:
        try:
            while self._next.digests:
                await asyncio.sleep(self._not_before - monotonic())
                lookup, self._next = self._next, _Lookup()
                try:
                    await self._look_up(lookup)
                except Exception as failure:
                    lookup.failure = failure
                if self.locked and not lookup.digests <= lookup.found.keys():
                    self._not_before = monotonic() + PAUSE_SECONDS
                lookup.done.set()
        finally:
            self._looking = None

    async def _look_up(self, lookup: _Lookup) -> None:
        began = monotonic()
        if not self.locked:
            self.locked = await asyncio.to_thread(has_ever_had_a_key, self._store)
        if self.locked:
            lookup.found = await asyncio.to_thread(access_by_digest, self._store, lookup.digests)
        else:
            lookup.found = {_ANYONE: FULL_ACCESS}
        self._known = {
            digest: entry
            for digest, entry in self._known.items()
            if began - entry[1] < TRUST_SECONDS and digest not in lookup.digests
        } | {digest: (access, began) for digest, access in lookup.found.items()}
