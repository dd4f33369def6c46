"""An array too long to hold, such as a chat of years. It waits in the import's private folder."""

import pickle
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeGuard

from nearfar.transfer.options import at_line


class LongList:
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
