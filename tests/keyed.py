"""Keys for tests."""

from app.domain.keys import KeyRequest
from app.service.keys import create_key


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def make_key(running, *grants, **fields):
    """Its id and its secret."""
    key, secret = create_key(running.service.store, KeyRequest(grants=list(grants), **fields))
    return key.id, secret
