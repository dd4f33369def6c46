"""Counts the values in JSON text without parsing it.

Parsed, 32 MiB of `{},` takes a gigabyte and several seconds, so its size alone is no bound.
"""

from nearfar.errors import TooLargeError

# Each value, and each key, follows one of these.
_MARKS = b",:[{"
_PART_BYTES = 2**20


class ValueCount:
    """For text that comes in parts, cut anywhere."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._count = 0
        self._in_string = False
        self._open_escape = b""

    def add(self, part: bytes) -> None:
        text = (self._open_escape + part).replace(b"\\\\", b"")
        self._open_escape = b"\\" if text.endswith(b"\\") else b""
        pieces = text.replace(b'\\"', b"").split(b'"')
        outside_strings = b"".join(pieces[self._in_string :: 2])
        self._in_string ^= len(pieces) % 2 == 0
        # UTF-16 would hide where strings end, but it has a NUL beside each mark.
        self._count += sum(map(outside_strings.count, _MARKS)) + part.count(0)
        if self._count > self._most:
            raise TooLargeError(
                "body", f"is over the limit of {self._most:,} JSON values", "send fewer at a time"
            )


def require_few_values(text: bytes, most: int) -> None:
    # Counting the marks inside strings too is quicker, and nearly always settles it.
    if len(text) > most and sum(map(text.count, _MARKS)) > most:
        values = ValueCount(most)
        for start in range(0, len(text), _PART_BYTES):
            values.add(text[start : start + _PART_BYTES])
