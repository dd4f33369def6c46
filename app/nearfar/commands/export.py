"""`nearfar export`."""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from nearfar.commands import Commands, utf8_text
from nearfar.commands.signals import cleaning_up_when_terminated
from nearfar.errors import InvalidInputError


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "export",
        help="write memories to a file",
        description="Write memories as JSON Lines, with their history, vectors and settings, as of one "
        "moment. It reads the configured database; a server may be running or not.",
    )
    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="standard output when absent")
    parser.add_argument(
        "-n", "--namespace", type=utf8_text, metavar="NAME", help="only this one; all when absent"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from nearfar.progress import progress_callback
    from nearfar.service.keys import has_live_key
    from nearfar.settings import load_settings
    from nearfar.startup import open_store
    from nearfar.transfer.exporting import export

    with cleaning_up_when_terminated(), open_store(load_settings()) as store:
        try:
            with _output(arguments.file) as out, progress_callback("Exporting", "memories") as show:
                count = export(store, arguments.namespace, out, show)
        except OSError as error:
            where = "standard output" if arguments.file == "-" else arguments.file
            raise InvalidInputError(
                None, f"cannot write to {where}: {error.strerror}", "the export is not complete"
            ) from None
        print(f"Exported {count:,} memories from {store.location}.", file=sys.stderr)
        if arguments.namespace is None and has_live_key(store):
            print("Note: keys are not exported, so a new database needs new ones.", file=sys.stderr)


@contextmanager
def _output(name: str) -> Iterator[BinaryIO]:
    """A file appears only once it is whole, so a failed export leaves the last one as it was."""
    path = Path(name)
    if name == "-" or (path.exists() and not path.is_file()):
        with open(sys.stdout.fileno() if name == "-" else path, "wb", closefd=name != "-") as out:
            yield out
        return
    path = path.resolve()
    descriptor, partial = tempfile.mkstemp(".partial", path.name + ".", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as out:
            yield out
            out.flush()
            os.fsync(descriptor)
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)
