"""Making, finding and revoking keys. These need the store alone, so they work with no model and no server."""

import logging
import re
import time
from collections.abc import Collection
from pathlib import Path

from nearfar.domain import moments
from nearfar.domain.access import Access
from nearfar.domain.keys import TRUST_SECONDS, Key, KeyRequest, digest_of, id_of, new_secret
from nearfar.errors import ConfigurationError, NotFoundError
from nearfar.store import keys as stored
from nearfar.store.database import Store

log = logging.getLogger("nearfar.keys")

_SHORTEST_SECRET = 24
_SECRET = re.compile(rf"[!-~]{{{_SHORTEST_SECRET},512}}")


def create_key(store: Store, asked: KeyRequest) -> tuple[Key, str]:
    """The key and its secret. Once the first one is returned, no server answers without a key."""
    secret = new_secret()
    grants = tuple(each.grant() for each in asked.grants)
    key = Key(digest_of(secret.encode()), asked.name, asked.admin, grants, moments.now())
    with store.write() as writer:
        is_first = not stored.any_key(writer, live=False)
        stored.add_key(writer, key)
    log.info("key %s was created", key.id)
    if is_first:
        _outwait_the_servers()
    return key, secret


def revoke_key(store: Store, id_: str) -> None:
    """Once it returns, no server accepts the key."""
    with store.write() as writer:
        if not (id_.isascii() and stored.mark_revoked(writer, id_, moments.now())):
            # The message leaves out what was sent, which may be the key itself.
            raise NotFoundError("id", "no key has this id", "list the keys to see their ids")
    log.info("key %s was revoked", id_)
    _outwait_the_servers()


def _outwait_the_servers() -> None:
    """Until what any server has cached about keys has run out."""
    time.sleep(TRUST_SECONDS)


def list_keys(store: Store) -> list[Key]:
    """Oldest first, the revoked ones included."""
    with store.read() as reader:
        return stored.all_keys(reader)


def has_live_key(store: Store) -> bool:
    with store.read() as reader:
        return stored.any_key(reader, live=True)


def has_ever_had_a_key(store: Store) -> bool:
    with store.read() as reader:
        return stored.any_key(reader, live=False)


def access_by_digest(store: Store, digests: Collection[str]) -> dict[str, Access]:
    """Unknown and revoked keys are left out."""
    with store.read() as reader:
        keys = stored.keys_by_id(reader, [id_of(digest) for digest in digests])
    return {key.digest: key.access() for key in keys if key.revoked_at is None}


def register_admin_key(store: Store, file: Path) -> None:
    """Safe at every start, and from several replicas at once. A revoked key stays revoked."""
    key = Key(digest_of(_read_secret(file)), "NEARFAR_ADMIN_KEY_FILE", True, (), moments.now())
    with store.write() as writer:
        stored.add_key(writer, key)
        [found] = stored.keys_by_id(writer, [key.id])
    if found.revoked_at is not None:
        log.warning("NEARFAR_ADMIN_KEY_FILE holds key %s, which is revoked; put a new one there", key.id)
    elif not found.admin:
        raise ConfigurationError(
            "NEARFAR_ADMIN_KEY_FILE", f"{file} holds key {key.id}, which is not an admin key", "use a new one"
        )


def _read_secret(file: Path) -> bytes:
    try:
        secret = file.expanduser().read_text("utf-8-sig").strip()
    except OSError as error:
        raise ConfigurationError(
            "NEARFAR_ADMIN_KEY_FILE",
            f"cannot read the file: {error.strerror}",
            "give the path of a file that holds the key, not the key itself",
        ) from None
    except UnicodeDecodeError:
        raise ConfigurationError(
            "NEARFAR_ADMIN_KEY_FILE", f"{file} is not UTF-8", "save it as UTF-8"
        ) from None
    if not _SECRET.fullmatch(secret):
        raise ConfigurationError(
            "NEARFAR_ADMIN_KEY_FILE",
            f"{file} should hold only the key: {_SHORTEST_SECRET} to 512 ASCII characters with no space",
            "`openssl rand -hex 32` makes one",
        )
    return secret.encode()
