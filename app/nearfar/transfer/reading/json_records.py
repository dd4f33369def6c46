"""JSON Lines, JSON arrays and indented objects, one record at a time and each with its line."""

import json
import pickle
import re
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeGuard

from nearfar.domain.value_count import ValueCount, require_few_values
from nearfar.errors import TooLargeError
from nearfar.transfer.options import at_line
from nearfar.transfer.reading.text import Text, too_large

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
# A value that is not whole after so many characters is read in parts, if it is one of those below.
_LONG = 2**20
_RECORD = "{"
_MAY_BE_LONG = {
    **dict.fromkeys(("messages", "memories", "results", "conversations", "contents", "list"), "["),
    **dict.fromkeys(("chats", "left_chats"), "{"),
}
_DEEPEST = 8
_MOST_KEYS = 2**16
_decode = json.JSONDecoder().raw_decode


def first_character(text: Text) -> str:
    """Spaces aside; empty for a blank file."""
    first = _Scanner(text).peek()
    text.rewind()
    return first


def json_records(text: Text, scratch: Path | None = None) -> Iterator[tuple[int, Any]]:
    """With a `scratch` folder, a record's long lists of messages or memories are kept there."""
    scanner = _Scanner(text, scratch)
    while first := scanner.peek():
        if first == "[":
            yield from scanner.items()
        else:
            yield scanner.line, scanner.value(_RECORD)


class LongList:
    """An array too long to hold, such as a chat of years. It waits in the import's private folder."""

    def __init__(self, folder: Path, items: Iterable[tuple[int, Any]]) -> None:
        self._path, self._length = folder / f"list-{uuid.uuid4().hex}", 0
        with self._path.open("wb") as file:
            for line, item in items:
                try:
                    pickle.dump(item, file)
                except RecursionError:
                    raise at_line(line, "is nested too deeply", "mend it") from None
                self._length += 1

    def __iter__(self) -> Iterator[Any]:
        with self._path.open("rb") as file:
            for _ in range(self._length):
                yield pickle.load(file)


def is_list(value: Any) -> TypeGuard[Iterable[Any]]:
    return isinstance(value, list | LongList)


class _Scanner:
    def __init__(self, text: Text, scratch: Path | None = None) -> None:
        self._text, self._scratch, self._held, self._at = text, scratch, "", 0
        self.line = 1
        # The long values that are being read in parts, one inside another.
        self._depth = 0

    def items(self) -> Iterator[tuple[int, Any]]:
        for _ in self._members("array", "]"):
            yield self.line, self.value(_RECORD)

    def peek(self) -> str:
        """The next character that is not a space; empty at the end."""
        while True:
            space = _SPACE.match(self._held, self._at)
            assert space is not None
            self._move_to(space.end())
            if self._at < len(self._held) or not self._read_more():
                return self._held[self._at : self._at + 1]

    def value(self, openers: str = "", room: "_Room | None" = None) -> Any:
        """A long one that starts with one of `openers` is read in parts. What is held counts in `room`."""
        while True:
            try:
                value, end = _decode(self._held, self._at)
            except json.JSONDecodeError as error:
                at_end = error.msg.startswith("Unterminated") or error.pos >= len(self._held) - _LONGEST_TOKEN
                is_long = at_end and len(self._held) - self._at >= _LONG and self._held[self._at] in openers
                if is_long and self._scratch and self._depth < _DEEPEST:
                    return self._in_parts(self._scratch, room or _Room(self.line))
                if not (at_end and self._read_more()):
                    raise self._invalid(error, at_end) from None
            except (RecursionError, ValueError):
                raise at_line(self.line, "is nested too deeply or has an endless number", "mend it") from None
            else:
                # A number may go on in the next piece.
                near_end = end > len(self._held) - _LONGEST_TOKEN
                if near_end and isinstance(value, int | float) and self._read_more():
                    continue
                if room:
                    room.take(self._held[self._at : end])
                self._move_to(end)
                return value

    def _in_parts(self, scratch: Path, room: "_Room") -> Any:
        self._depth += 1
        is_array = self._held[self._at] == "["
        value = LongList(scratch, self.items()) if is_array else dict(self._pairs(room))
        self._depth -= 1
        return value

    def _pairs(self, room: "_Room") -> Iterator[tuple[str, Any]]:
        for count, _ in enumerate(self._members("object", "}")):
            if count == _MOST_KEYS:
                raise too_large(room.line, f"{_MOST_KEYS:,} keys")
            key = self.value(room=room)
            if not isinstance(key, str) or self.peek() != ":":
                raise at_line(
                    self.line, "is not valid JSON", "write each key in quotes, with a colon after it"
                )
            self._at += 1
            self.peek()
            yield key, self.value(_MAY_BE_LONG.get(key, ""), room)

    def _members(self, kind: str, closing: str) -> Iterator[None]:
        """Stops at the start of each, for the caller to read it."""
        self._at += 1
        while (following := self.peek()) != closing:
            if not following:
                raise at_line(
                    self.line,
                    f"the {kind} has no closing {closing}, so the file is cut short",
                    "copy it again",
                )
            yield
            if (following := self.peek()) == ",":
                self._at += 1
            elif following not in (closing, ""):
                raise at_line(self.line, "is not valid JSON", "put a comma between records")
        self._at += 1

    def _invalid(self, error: json.JSONDecodeError, at_end: bool) -> Exception:
        line = self.line + self._held.count("\n", self._at, error.pos)
        where = "" if line == self.line else f" on line {line}"
        found = "the end" if error.pos >= len(self._held) else repr(self._held[error.pos])
        fix = "mend it, or copy the file again if it is cut short" if at_end else "mend it"
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        return at_line(self.line, f"is not valid JSON ({cause}, at {found}{where})", fix)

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


class _Room:
    """The limits of a record that is read in parts. Its long lists take none of them."""

    def __init__(self, line: int) -> None:
        self.line, self._characters, self._values = line, 0, ValueCount(MAX_VALUES)

    def take(self, text: str) -> None:
        self._characters += len(text)
        if self._characters > MAX_RECORD:
            raise too_large(self.line, f"{MAX_RECORD:,} characters")
        try:
            self._values.add(text.encode())
        except TooLargeError:
            raise too_large(self.line, f"{MAX_VALUES:,} JSON values") from None
