"""JSON Lines, JSON arrays and indented objects, one record at a time and each with its line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from app.domain.value_count import require_few_values
from app.errors import TooLargeError
from app.service.transfer.options import at_line
from app.service.transfer.reading.text import Text, too_large

MAX_RECORD = 32 * 2**20
# Parsed, a tiny value takes twenty times its text, so a record's length alone does not bound the memory.
MAX_VALUES = 2**21
_PIECE = 2**18
# A piece is parsed before its values are counted.
_LARGEST_PIECE = 2**21
# Files joined with `cat` keep their byte-order marks.
_SPACE = re.compile(r"[\s\ufeff]*")
# A fault this near the end of what has been read may be only a word or an escape cut in two.
_LONGEST_TOKEN = 12
_decode = json.JSONDecoder().raw_decode


def first_character(text: Text) -> str:
    """Spaces aside; empty for a blank file."""
    first = _Scanner(text).peek()
    text.rewind()
    return first


def json_records(text: Text) -> Iterator[tuple[int, Any]]:
    scanner = _Scanner(text)
    while first := scanner.peek():
        if first == "[":
            yield from _items(scanner)
        else:
            yield scanner.line, scanner.value()


def _items(scanner: "_Scanner") -> Iterator[tuple[int, Any]]:
    scanner.step()
    while (following := scanner.peek()) != "]":
        if not following:
            raise at_line(scanner.line, "the array has no closing ], so the file is cut short; copy it again")
        yield scanner.line, scanner.value()
        if (following := scanner.peek()) == ",":
            scanner.step()
        elif following not in ("]", ""):
            raise at_line(scanner.line, "is not valid JSON; put a comma between records")
    scanner.step()


class _Scanner:
    def __init__(self, text: Text) -> None:
        self._text, self._held, self._at = text, "", 0
        self.line = 1

    def peek(self) -> str:
        """The next character that is not a space; empty at the end."""
        while True:
            space = _SPACE.match(self._held, self._at)
            assert space is not None
            self._move_to(space.end())
            if self._at < len(self._held) or not self._read_more():
                return self._held[self._at : self._at + 1]

    def step(self) -> None:
        self._at += 1

    def value(self) -> Any:
        while True:
            try:
                value, end = _decode(self._held, self._at)
            except json.JSONDecodeError as error:
                at_end = error.msg.startswith("Unterminated") or error.pos >= len(self._held) - _LONGEST_TOKEN
                if not (at_end and self._read_more()):
                    raise self._invalid(error, at_end) from None
            except (RecursionError, ValueError):
                raise at_line(self.line, "is nested too deeply or has an endless number; mend it") from None
            else:
                self._move_to(end)
                return value

    def _invalid(self, error: json.JSONDecodeError, at_end: bool) -> Exception:
        line = self.line + self._held.count("\n", self._at, error.pos)
        where = "" if line == self.line else f" on line {line}"
        found = "the end" if error.pos >= len(self._held) else repr(self._held[error.pos])
        fix = "mend it, or copy the file again if it is cut short" if at_end else "mend it"
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        return at_line(self.line, f"is not valid JSON ({cause}, at {found}{where}); {fix}")

    def _move_to(self, at: int) -> None:
        self.line += self._held.count("\n", self._at, at)
        self._at = at

    def _read_more(self) -> bool:
        """What is held is the start of one record. It grows by doubling, so it is parsed only a few times."""
        held = len(self._held) - self._at
        if held >= MAX_RECORD:
            raise too_large(self.line, f"{MAX_RECORD:,} characters")
        try:
            require_few_values(self._held[self._at :].encode(), MAX_VALUES)
        except TooLargeError:
            raise too_large(self.line, f"{MAX_VALUES:,} JSON values") from None
        if not (piece := self._text.read(min(max(_PIECE, held), _LARGEST_PIECE, MAX_RECORD - held))):
            return False
        self._held, self._at = self._held[self._at :] + piece, 0
        return True
