"""A converted model's table of words, which stays on disk.

It is four fifths of a multilingual model. Mapped, nearly all of it soon counts towards each process's memory.
"""

import threading
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# The graph's input that takes the rows.
WORD_ROWS = "word_rows"


def table_beside(graph: Path) -> Path:
    return graph.with_name(f"{graph.name}_data_words")


class WordTable:
    def __init__(self, graph: Path, width: int) -> None:
        self._file, self._width = table_beside(graph).open("rb", buffering=0), width
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def rows(self, ids: Sequence[int]) -> NDArray[np.int8]:
        read = {}
        with self._lock:
            for id_ in set(ids):
                self._file.seek(id_ * self._width)
                read[id_] = self._file.read(self._width)
        return np.frombuffer(b"".join(read[id_] for id_ in ids), np.int8).reshape(1, len(ids), self._width)
