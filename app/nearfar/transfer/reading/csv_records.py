"""A table as records. Its header says which separator it uses, and each column takes one type."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from nearfar.domain.faults import quoted
from nearfar.errors import TooLargeError
from nearfar.transfer.options import BadRecordError, NoMemoryError, Notes, at_line
from nearfar.transfer.reading.layouts import fields_among
from nearfar.transfer.reading.text import Text, too_large

# Room for the largest memory. A longer row could be millions of cells, each of which takes memory.
MAX_ROW = 2**21
# No text holds the first. It serves a lone column, in which a spreadsheet may leave commas unquoted.
_SEPARATORS = "\0,;\t|"
_HEADER_WITHIN_LINES = 20
_LONGEST_HEADER = 2**16
# Not 007, +4420 or a 16-digit card number: as numbers they would lose something.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
# Such as 1,234 or $5: what it means depends on a locale.
_FORMATTED_NUMBER = re.compile(r"\W{0,2}\d[\d\s.,'．]{0,24}\W{0,2}")
_BOOLEANS = {"true": True, "false": False}
_FLAGS = _BOOLEANS | {"yes": True, "no": False, "1": True, "0": False}


@dataclass(frozen=True, slots=True)
class _Header:
    line: int
    separator: str
    spaced: bool
    names: tuple[str, ...]


class _Lines:
    """The text from its start. One row may span many lines, which count together against the limit."""

    def __init__(self, text: Text) -> None:
        text.rewind()
        self._text = text
        self.start_row()

    def start_row(self) -> None:
        self.row_line, self._room = self._text.line, MAX_ROW

    def __iter__(self) -> Iterator[str]:
        while line := self._text.read(self._room + 1, one_line=True):
            self._room -= len(line)
            if self._room < 0:
                raise too_large(self.row_line, f"{MAX_ROW:,} characters, or has a quote that is not closed")
            yield line.removeprefix("\ufeff")

    def singly(self) -> Iterator[str]:
        """Takes each line for a row."""
        for line in self:
            self.start_row()
            yield line


def csv_records(text: Text, notes: Notes) -> Iterator[tuple[int, dict[str, Any]]]:
    csv.field_size_limit(MAX_ROW)
    header = _find_header(text)
    if header.line > 1:
        notes.add(header.line, "is the header; what stands above it was left out")
    fields = fields_among(header.names)
    readers = _metadata_readers(text, header, notes) | {
        name: _FIELD_READERS.get(field, str.strip) for name, field in fields.items()
    }
    for line, cells in _rows(text, header):
        yield (
            line,
            {
                name: readers[name](cell) if cell.strip() else None
                for name, cell in cells.items()
                if name in fields or cell.strip()
            },
        )


def is_table(text: Text) -> bool:
    """Rather than a note that holds a Markdown table, or a line that reads "Text"."""
    try:
        header = _find_header(text)
    except (BadRecordError, TooLargeError):
        return False
    is_drawn = header.separator == "|" and (header.spaced or header.names[0] == "column 1")
    return header.line == 1 or (len(header.names) > 1 and not is_drawn)


def _find_header(text: Text) -> _Header:
    """The first of the opening lines that names the most fields, `content` among them."""
    best, most = None, (0, False)
    widest: Counter[str] = Counter()
    for number, line in enumerate(islice(_Lines(text).singly(), _HEADER_WITHIN_LINES), 1):
        for separator in _SEPARATORS if len(line) <= _LONGEST_HEADER else "":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            names = tuple(cell.strip() or f"column {at}" for at, cell in enumerate(cells, 1))
            fields = fields_among(names)
            filled = sum(bool(cell.strip()) for cell in cells)
            # Under a line as wide, a lone "text" or "message" is a value, as in a column of types.
            is_row = len(fields) == 1 and 1 < filled <= widest[separator]
            widest[separator] = max(widest[separator], filled)
            if "content" in fields.values() and not is_row and (rank := (len(fields), len(names) > 1)) > most:
                best, most = _Header(number, separator, f"{separator} " in line, names), rank
    if best is None:
        raise NoMemoryError(
            None,
            "line 1: the file starts with neither JSON ({ or [) nor a CSV header with a `content` column",
            "give the column of text that name, remove any comment or code fence above the JSON, give a "
            "note a name that ends in .md, or pipe plain text into `nearfar remember --lines`",
        )
    for name, count in Counter(best.names).items():
        if count > 1:
            raise at_line(best.line, f"two columns are named {quoted(name)}", "rename one")
    return best


def _rows(text: Text, header: _Header) -> Iterator[tuple[int, dict[str, str]]]:
    lines, width = _Lines(text), len(header.names)
    for _ in islice(lines.singly(), header.line):
        pass
    try:
        for cells in csv.reader(
            lines, delimiter=header.separator, skipinitialspace=header.spaced, strict=True
        ):
            if any(map(str.strip, cells[width:])):
                raise at_line(
                    lines.row_line,
                    f"has {len(cells)} cells, but the header has {width}",
                    f"put quotes around text that holds {header.separator!r}",
                )
            # Tables joined with `cat` repeat their header.
            if any(map(str.strip, cells)) and tuple(cells) != header.names:
                yield lines.row_line, dict(zip(header.names, cells, strict=False))
            lines.start_row()
    except csv.Error as error:
        raise at_line(
            lines.row_line,
            f"is not valid CSV ({error})",
            "close each quoted cell, and double the quotes inside it",
        ) from None


def _metadata_readers(text: Text, header: _Header, notes: Notes) -> dict[str, Callable[[str], Any]]:
    """Filters compare by type, so a column is numbers or booleans only when every cell of it is."""
    fields = fields_among(header.names)
    first_lines: dict[str, dict[Callable[[str], Any], int]] = {
        name: {} for name in header.names if name not in fields
    }
    numeric = set()
    for line, cells in _rows(text, header) if first_lines else ():
        for name, written in cells.items():
            if (seen := first_lines.get(name)) is not None and (cell := written.strip()):
                reader = (
                    _number if _NUMBER.fullmatch(cell) else _flag if cell.lower() in _BOOLEANS else str.strip
                )
                if reader not in seen:
                    seen[reader] = line
                    if _FORMATTED_NUMBER.fullmatch(cell):
                        numeric.add(name)
    for name, seen in first_lines.items():
        if str.strip in seen and (len(seen) > 1 or name in numeric):
            notes.add(seen[str.strip], f"{quoted(name)} is no plain number or boolean, so its column is text")
    return {name: next(iter(seen)) if len(seen) == 1 else str.strip for name, seen in first_lines.items()}


def _number(cell: str) -> float:
    """A spreadsheet writes 12 as 12.0 or 1.2E+01 as it pleases."""
    value = float(cell)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _flag(cell: str) -> object:
    return _FLAGS.get(cell.strip().lower(), cell)


def _json_or_text(cell: str) -> object:
    """What is not JSON is left for validation to name."""
    try:
        return json.loads(cell) if cell.lstrip()[0] in "[{" else cell.strip()
    except (ValueError, RecursionError):
        return cell


_FIELD_READERS: dict[str, Callable[[str], Any]] = {
    "content": str,
    "pinned": _flag,
    "kind": lambda cell: cell.strip().lower(),
    "metadata": _json_or_text,
    "vector": _json_or_text,
}
