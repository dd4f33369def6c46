"""What an import tells its caller about the file."""

from collections import Counter

from app.errors import InvalidInputError

_MOST_NOTES = 50


class BadRecordError(InvalidInputError):
    pass


def at_line(line: int, cause: object) -> BadRecordError:
    return BadRecordError(f"line {line}: {cause}")


class Notes:
    """Each remark once, with how often it applied and where first."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_line: dict[str, int] = {}

    def add(self, line: int, remark: str, times: int = 1) -> None:
        if remark not in self._counts and len(self._counts) >= _MOST_NOTES:
            remark = "there is more of this kind than can be listed"
        self._counts[remark] += times
        self._first_line.setdefault(remark, line)

    def lines(self) -> list[str]:
        return [
            f"line {self._first_line[remark]}{f' and {count - 1:,} more' * (count > 1)}: {remark}"
            for remark, count in self._counts.items()
        ]
