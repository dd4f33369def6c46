"""`nearfar import`."""

import argparse
import re
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from app.commands import Commands
from app.errors import InvalidInputError


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "import",
        help="read memories from a file",
        description="Store an export, JSON Lines, a JSON array, CSV or a chat log in the configured "
        "database; a server may be running or not. The file is checked first; a rerun adds no duplicates.",
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="- for standard input")
    add("-n", "--namespace", metavar="NAME", help="where they go (where the file says, else `default`)")
    add("--timezone", metavar="ZONE", help="of times with no offset, such as Asia/Tokyo; UTC when absent")
    add(
        "--time-format",
        metavar="FORMAT",
        help="of times that are not ISO 8601, such as '%%d/%%m/%%Y %%H:%%M'",
    )
    add("--undated", metavar="TIME", help="the time of records that have none; now when absent")
    add("--encoding", help="of a file that is not Unicode, such as cp1252")
    add("--replace", action="store_true", help="overwrite stored memories and settings that differ")
    add("--dry-run", action="store_true", help="check and count, and store nothing")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from pydantic import ValidationError

    from app.domain.faults import describe, quoted
    from app.embedding.patience import patiently
    from app.main import open_service
    from app.progress import progress_callback
    from app.service.transfer.importing import Import
    from app.service.transfer.options import ImportOptions
    from app.service.transfer.scratch import clear_abandoned, scratch_folder
    from app.settings import load_settings

    try:
        options = ImportOptions(**{name: getattr(arguments, name) for name in ImportOptions.model_fields})
    except ValidationError as error:
        raise InvalidInputError(describe(error, name=lambda at: _flag(at[0]))) from None
    settings = load_settings()
    with patiently(), ExitStack() as stack:
        file = sys.stdin.buffer if arguments.file == "-" else stack.enter_context(_open(arguments.file))
        service = stack.enter_context(open_service(settings, background=False))
        # Said first, for whoever expects the server at NEARFAR_URL or has forgotten NEARFAR_DATABASE_URL.
        print(f"Using {service.store.location}.", file=sys.stderr)
        clear_abandoned(settings.data_dir)
        scratch = stack.enter_context(scratch_folder(settings.data_dir))
        source = Path(arguments.file)
        # A pipe can be read only once.
        if arguments.file == "-" or not source.is_file():
            with (source := scratch / "input").open("wb") as copy:
                shutil.copyfileobj(file, copy)
        checking = stack.enter_context(progress_callback("Checking", "bytes"))
        storing = stack.enter_context(
            progress_callback("Comparing" if options.dry_run else "Storing", "memories")
        )
        job = Import(service, options, indexed=False, checking=checking, storing=storing)
        try:
            report = job.run(source, scratch)
        except InvalidInputError as error:
            raise InvalidInputError(_with_flags(str(error))) from None

    names = report.namespaces
    where = quoted(names[0]) if len(names) == 1 else f"{len(names):,} namespaces"
    counts = report.model_dump(include={"unchanged", "kept", "replaced", "skipped"})
    rest = "".join(f"; {count:,} {what}" for what, count in counts.items() if count)
    print(f"{'Would add' if options.dry_run else 'Added'} {report.added:,} memories to {where}{rest}.")
    for note in report.notes:
        print(f"Note: {_with_flags(note)}.", file=sys.stderr)


def _flag(option: object) -> str:
    return f"--{option}".replace("_", "-")


def _with_flags(message: str) -> str:
    """The service names its options as HTTP takes them."""
    return re.sub(r"(?<=the option )`(\w+)`", lambda option: _flag(option[1]), message)


def _open(name: str) -> BinaryIO:
    try:
        return Path(name).open("rb")
    except OSError as error:
        raise InvalidInputError(f"cannot read {name}: {error.strerror}; check the path") from None
