"""Reading the user's files, and saying where one is wrong."""

import json
import lzma
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nearfar.errors import InvalidInputError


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


def parse_json(path: Path, text: str, first_line: int = 1, advice: str = "correct it") -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"is not JSON ({error.msg}: column {error.colno})"
        raise fault(path, first_line + error.lineno - 1, cause, advice) from None
    except (RecursionError, ValueError):
        raise fault(
            path, first_line, "is nested too deeply or holds an endless number", "correct it"
        ) from None


def json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its line's number. Blank lines are skipped."""
    advice = "write one JSON object on each line"
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            if not isinstance(record := parse_json(path, line, number, advice), dict):
                raise fault(path, number, "is not a JSON object", advice)
            yield number, record
