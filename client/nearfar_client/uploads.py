"""A file or a folder as the body of an import."""

import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_READ = (".md", ".markdown", ".json", ".jsonl", ".ndjson", ".csv", ".tsv")


@contextmanager
def upload(path: Path) -> Iterator[tuple[BinaryIO, str | None]]:
    """The body and its name. Paths are those of `nearfar import`, so a note is the same to both."""
    path = Path(os.path.abspath(path))  # noqa: PTH100
    if not path.is_dir():
        with path.open("rb") as file:
            yield file, _text("/".join(path.parts[1:][-2:]))
        return
    with tempfile.TemporaryFile() as packed:
        with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
            _pack(path, archive)
        yield packed, None


def _pack(folder: Path, archive: zipfile.ZipFile) -> None:
    """What the server would leave out goes as a name alone, for it to count."""
    waiting = [folder]
    while waiting:
        for path in waiting.pop().iterdir():
            name = _text(Path(folder.name.lstrip("."), path.relative_to(folder)).as_posix())
            is_hidden = path.name.startswith(".") or path.name in ("__MACOSX", "node_modules")
            if path.is_dir() and not (is_hidden or path.is_symlink()):
                waiting.append(path)
            elif path.is_file() and path.suffix.lower() in _READ and not is_hidden:
                archive.write(path, name)
            else:
                archive.writestr(name, b"")


def _text(name: str) -> str:
    return name.encode(errors="replace").decode()
