"""From a file's text to plain records, whichever program wrote it."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from app.domain.namespace import NamespaceSettings
from app.errors import InvalidInputError
from app.service.transfer.options import ImportOptions, Notes, at_line
from app.service.transfer.reading.chats import plain_conversation, plain_message
from app.service.transfer.reading.csv_records import csv_records
from app.service.transfer.reading.frame import Frame
from app.service.transfer.reading.json_records import first_character, json_records
from app.service.transfer.reading.layouts import Conversations
from app.service.transfer.reading.text import Text

# Opens another file of the same import, for the caller to close; None when there is no such file.
OpenOther = Callable[[PurePosixPath], Text | None]


class Entry(NamedTuple):
    """What should be one memory."""

    line: int
    # Counts the file's records. The messages of one conversation have the same number.
    number: int
    # Stands before a fault's cause, to say which record and which of its messages is meant.
    label: str
    raw: Any
    # Keys that it inherits: the same object for all messages of a conversation.
    shared: dict[str, Any]
    # Whose vectors it holds, if that is known.
    model: str | None = None


class Declared(NamedTuple):
    """A namespace that an export names, even if it is empty."""

    line: int
    name: str
    settings: NamespaceSettings


class Entries:
    """Serves all the files of one import."""

    def __init__(
        self, notes: Notes, open_other: OpenOther = lambda _: None, *, options: ImportOptions, scratch: Path
    ) -> None:
        """`scratch` is the import's private folder."""
        self._notes, self._open_other, self._options, self._scratch = notes, open_other, options, scratch

    def read(self, text: Text, path: PurePosixPath) -> Iterator[Entry | Declared]:
        """`path` is the file's within its folder or zip, or else its bare name."""
        if not (first := first_character(text)):
            raise InvalidInputError("the file is empty; check the command that wrote it")
        records = json_records(text) if first in "{[" else csv_records(text, self._notes)
        frame, conversations, last_line = Frame(), Conversations(), 0
        for number, (line, record) in enumerate(records):
            if frame.takes(line, record):
                if "name" in record:
                    yield Declared(line, record["name"], frame.settings[record["name"]])
                continue
            # In an array on one line, the line alone would not say which record is meant.
            which = f"record {number + 1}: " if line == last_line else ""
            last_line = line
            try:
                plain = plain_conversation(record, partial(self._notes.add, line))
                key, items, shared = conversations.unfold(plain)
                for at, item in enumerate(items):
                    label = f"{which}{key}[{at}]." if key else which
                    yield Entry(line, number, label, plain_message(item), shared, frame.model)
            except InvalidInputError as fault:
                raise at_line(line, f"{which}{fault}") from None
        frame.require_end()
