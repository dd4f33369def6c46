"""Printing text that others wrote, so that it cannot steer the terminal or forge a line."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import BaseModel

# Control characters, line separators, and the marks that reverse the text after them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_GAP = "  "


def printable(text: str) -> str:
    """One line, with escapes spelt out as Python does."""
    return _UNSAFE.sub(lambda found: repr(found[0])[1:-1], text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    # Its tables are slow to import.
    import wcwidth

    return wcwidth.width(text)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Each row as a line, with every column padded and followed by a gap."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    return [
        "".join(cell + " " * (width - _width(cell)) + _GAP for cell, width in zip(row, widths, strict=True))
        for row in cells
    ]


def wrapped(text: str, width: int, most_lines: int) -> list[str]:
    """`textwrap` would count a wide character as one cell."""
    import wcwidth

    # No line holds nearly this many characters to a cell, and a memory may be very long.
    shown = text[: 8 * width * most_lines]
    return wcwidth.wrap(shown, width, max_lines=most_lines, placeholder="...", break_on_hyphens=False)


def settings_line(settings: Mapping[str, object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in settings.items())


def print_json(answer: "BaseModel") -> None:
    """On one line and in ASCII, which every terminal and locale takes as it is."""
    print(json.dumps(answer.model_dump(mode="json", exclude_unset=True)))
