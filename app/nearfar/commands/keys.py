"""`nearfar keys`."""

import argparse
import sys
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from nearfar.commands import Commands
from nearfar.commands.terminal import aligned
from nearfar.errors import InvalidInputError

if TYPE_CHECKING:
    from nearfar.domain.keys import Key
    from nearfar.store.database import Store


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "keys",
        help="create, list and revoke keys",
        description="Manage keys in the database that the settings name. No server need be running.",
    )
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    creating = actions.add_parser(
        "create",
        help="make a key and print it",
        description="Make a key and print it, this once. From the first key on, every call needs one.",
    )
    creating.add_argument("--name", default="", help="a note of who holds it")
    creating.add_argument("--admin", action="store_true", help="may manage keys and write every namespace")
    for access, meaning in (("read", "read"), ("write", "write and read")):
        creating.add_argument(
            f"--{access}",
            action="append",
            default=[],
            metavar="NAMESPACE|'PREFIX*'",
            help=f"may {meaning} this namespace, or all with this prefix; may be repeated",
        )
    creating.set_defaults(run=create)

    actions.add_parser("list", help="show every key's id, name and grants").set_defaults(run=show)

    revoking = actions.add_parser("revoke", help="stop a key from working")
    revoking.add_argument("id", help="as `nearfar keys list` shows it")
    revoking.set_defaults(run=revoke)


def create(arguments: argparse.Namespace) -> None:
    from pydantic import ValidationError

    from nearfar.domain.faults import explained
    from nearfar.domain.keys import KeyRequest
    from nearfar.service.keys import create_key

    grants = [
        {"access": access} | ({"prefix": pattern[:-1]} if pattern.endswith("*") else {"namespace": pattern})
        for access in ("read", "write")
        for pattern in getattr(arguments, access)
    ]
    if arguments.admin == bool(grants):
        raise InvalidInputError(
            None,
            "say what the key may do: either --admin, or --read and --write (--write '*' is every namespace)",
            None,
        )
    try:
        asked = KeyRequest.model_validate(
            {"name": arguments.name, "admin": arguments.admin, "grants": grants}
        )
    except ValidationError as error:
        raise explained(error, name=lambda at: "--name" if "name" in at else "--read, --write") from None
    with _store() as store:
        key, secret = create_key(store, asked)
    print(secret)
    print(
        f"Created key {key.id} in {store.location}. It is not shown again.\n"
        "Every call needs a key: give it as NEARFAR_API_KEY, or send `Authorization: Bearer <key>`.",
        file=sys.stderr,
    )


def show(arguments: argparse.Namespace) -> None:
    from nearfar.service.keys import list_keys

    with _store() as store:
        rows = [_row(key) for key in list_keys(store)]
    if not rows:
        print(f"{store.location} holds no keys, so the service answers on loopback only.", file=sys.stderr)
        return
    for line in aligned([("ID", "CREATED", "STATE", "NAME", "MAY"), *rows]):
        print(line.rstrip())


def _row(key: "Key") -> tuple[str, ...]:
    from nearfar.domain.moments import to_datetime

    grants = (
        f"{'write' if grant.write else 'read'} {grant.namespace!r}{'*' * grant.prefix}"
        for grant in key.grants
    )
    return (
        key.id,
        f"{to_datetime(key.created_at):%Y-%m-%dT%H:%MZ}",
        "live" if key.revoked_at is None else "revoked",
        key.name,
        "admin" if key.admin else ", ".join(grants),
    )


def revoke(arguments: argparse.Namespace) -> None:
    from nearfar.service.keys import has_live_key, revoke_key

    with _store() as store:
        revoke_key(store, arguments.id)
        print(f"Revoked key {arguments.id}.")
        if not has_live_key(store):
            print("No live key is left: every call is refused until you create one.", file=sys.stderr)


def _store() -> "AbstractContextManager[Store]":
    from nearfar.settings import load_settings
    from nearfar.startup import open_store

    return open_store(load_settings())
