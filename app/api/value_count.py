"""Counts a JSON body's values as it streams.

Parsed, 32 MiB of `{},` takes a gigabyte and stops the event loop for seconds, so its size alone is no bound.
"""

from app.errors import TooLargeError

# The most that one call can need is a delete's 100,000 ids.
MAX_VALUES = 2**17


class ValueCount:
    def __init__(self) -> None:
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
        self._count += sum(map(outside_strings.count, b",:[{")) + part.count(0)
        if self._count > MAX_VALUES:
            raise TooLargeError(
                f"body: holds over {MAX_VALUES:,} JSON values, more than its fields allow; send fewer"
            )
