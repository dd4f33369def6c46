"""Reading the user's files, and saying where one is wrong."""

import io
import lzma
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nearfar.errors import InvalidInputError, NearfarError
from nearfar.transfer.options import at_line
from nearfar.transfer.reading.json_records import json_records
from nearfar.transfer.reading.text import Text


def place(path: Path, line: int | None) -> str:
    return str(path) if line is None else f"{path}, line {line}"


def fault(
    path: Path, line: int | None, cause: str, fix: str | None, field: str | None = None
) -> InvalidInputError:
    return InvalidInputError(field, cause, fix).at(place(path, line))


def read_text(path: Path) -> str:
    """UTF-8, through xz if the name ends so, with every line ending as a line feed."""
    try:
        with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8-sig") as file:
            text: str = file.read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise fault(path, line, "is not UTF-8 text", "save the file as UTF-8") from None
    except (lzma.LZMAError, EOFError):
        raise fault(path, None, "is not a whole xz file", "compress or download it again") from None
    except OSError as error:
        raise fault(path, None, f"cannot be read ({error.strerror})", "check the path") from None
    return text


def json_objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Those of JSON Lines or of an array, each with its line's number."""
    text = Text(io.BytesIO(read_text(path).encode()), "utf-8")
    try:
        for line, record in json_records(text):
            if not isinstance(record, dict):
                raise at_line(line, "is not a JSON object", "write one JSON object on each line")
            yield line, record
    except NearfarError as error:
        error.places = [", ".join([str(path), *error.places])]
        raise
