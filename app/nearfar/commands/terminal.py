"""Printing text that others wrote, so that it cannot steer the terminal or forge a line."""

import json
import re
import unicodedata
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


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Each row as a line, with every column padded and followed by a gap."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
    return [
        "".join(cell + " " * (width - width_of(cell)) + _GAP for cell, width in zip(row, widths, strict=True))
        for row in cells
    ]


def wrapped(text: str, width: int, most_lines: int) -> list[str]:
    """Broken at spaces where there are some. `textwrap` would count a wide character as one cell."""
    lines: list[str] = []
    while text and len(lines) < most_lines:
        end = min(len(text), width)
        while end > 1 and width_of(text[:end]) > width:
            end -= 1
        if end < len(text) and (space := text.rfind(" ", end // 2, end + 1)) > 0:
            end = space
        lines.append(text[:end])
        text = text[end:].lstrip()
    if text:
        lines[-1] = lines[-1][:-3] + "..."
    return lines


def settings_line(settings: Mapping[str, object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in settings.items())


def print_json(answer: "BaseModel") -> None:
    """On one line and in ASCII, which every terminal and locale takes as it is."""
    print(json.dumps(answer.model_dump(mode="json", exclude_unset=True)))
