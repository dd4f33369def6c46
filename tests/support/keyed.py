"""Keys for tests."""

from nearfar.domain.keys import KeyRequest
from nearfar.service.keys import create_key

ADMIN = "an-admin-key-made-for-the-tests-only"


def admin_key_file(folder):
    file = folder / "admin.key"
    file.write_text(ADMIN + "\n")
    return file


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def make_key(running, *grants, **fields):
    """Its id and its secret."""
    key, secret = create_key(running.service.store, KeyRequest(grants=list(grants), **fields))
    return key.id, secret
