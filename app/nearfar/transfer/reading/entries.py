"""From a file's text to plain records, whichever program wrote it."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from nearfar.errors import InvalidInputError, TooLargeError
from nearfar.transfer.formats.known import file_reader, is_companion, plain_message, unfolded
from nearfar.transfer.formats.slack import names_of
from nearfar.transfer.formats.source import Rewrite, Source
from nearfar.transfer.options import BadRecordError, ImportOptions, Notes
from nearfar.transfer.reading.csv_records import csv_records
from nearfar.transfer.reading.frame import Declared, Frame
from nearfar.transfer.reading.json_records import first_character, json_records
from nearfar.transfer.reading.layouts import Conversations
from nearfar.transfer.reading.text import Text

# Opens another file of the same import, for the caller to close; None when there is no such file.
OpenOther = Callable[[PurePosixPath], Text | None]


class Entry(NamedTuple):
    """What should be one memory, unless `raw` is a namespace that an export has `Declared`."""

    line: int
    # Counts the file's records. The messages of one conversation have the same number.
    number: int
    # Which record of its line it is, if the line holds several.
    label: str
    raw: Any
    # Keys that it inherits: the same object for all messages of a conversation.
    shared: dict[str, Any]
    # Whose vectors it holds, if that is known.
    model: str | None = None
    # Which of its record's messages it is, such as `messages[2]`.
    item: str = ""


class Entries:
    """Serves all the files of one import."""

    def __init__(
        self, notes: Notes, open_other: OpenOther = lambda _: None, *, options: ImportOptions, scratch: Path
    ) -> None:
        """`scratch` is the import's private folder."""
        self._notes, self._open_other, self._options, self._scratch = notes, open_other, options, scratch
        self._users_in = lru_cache(maxsize=4)(self._read_users)
        self._met: set[int] = set()
        self._conversations = Conversations()

    def read(self, text: Text, path: PurePosixPath) -> Iterator[Entry]:
        """`path` is the file's within its folder or zip, or else its bare name."""
        looked_ahead = False

        def from_start() -> Iterator[tuple[int, Any]]:
            nonlocal looked_ahead
            looked_ahead = True
            text.rewind()
            return json_records(text, self._scratch)

        given = self._options.namespace is not None
        self._conversations.start_file()
        source = Source(path, self._notes, from_start, self._users_in, given, self._met, self._conversations)
        if first_character(text) not in "{[":
            yield from _entries(csv_records(text, self._notes), None, source)
            return
        records = json_records(text, self._scratch)
        if not (opening := next(records, None)):
            return
        try:
            if is_companion(path, opening[1]):
                self._notes.add(1, "a file that holds no messages, such as a list of users, was passed over")
                return
            rewrite = file_reader(opening[1], source)
        except BadRecordError:
            raise
        except InvalidInputError as fault:
            raise fault.at(f"line {opening[0]}") from None
        yield from _entries(from_start() if looked_ahead else chain([opening], records), rewrite, source)

    def _read_users(self, path: PurePosixPath) -> dict[str, str]:
        if (text := self._open_other(path)) is None:
            return {}
        try:
            return names_of(user for _, user in json_records(text))
        except (InvalidInputError, TooLargeError) as fault:
            raise fault.recast(InvalidInputError).at(str(path)) from None
        finally:
            text.close()


def _entries(records: Iterator[tuple[int, Any]], rewrite: Rewrite | None, source: Source) -> Iterator[Entry]:
    frame, last_line = Frame(), 0
    for number, (line, record) in enumerate(records):
        if taken := frame.take(line, record):
            if isinstance(taken, Declared):
                yield Entry(line, number, "", taken, {})
            continue
        # In an array on one line, the line alone would not say which record is meant.
        which = f"record {number + 1}" if line == last_line else ""
        source.line = last_line = line
        try:
            for key, items, shared in unfolded(rewrite(record) if rewrite else record, source):
                for at, item in enumerate(items):
                    message = plain_message(item, source)
                    yield Entry(
                        line, number, which, message, shared, frame.model, f"{key}[{at}]" if key else ""
                    )
        except InvalidInputError as fault:
            raise fault.at(f"line {line}", which) from None
    frame.require_end()
