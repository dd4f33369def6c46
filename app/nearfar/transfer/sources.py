"""The files of one import: those that were named, and those inside a folder or a zip."""

import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from nearfar.domain.faults import quoted
from nearfar.errors import InvalidInputError, TooLargeError
from nearfar.transfer.options import BadRecordError
from nearfar.transfer.reading.text import Text

MARKDOWN = (".md", ".markdown")
RECORDS = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
_TOOLS_FOLDERS = ("__MACOSX", "node_modules")
# The others unpack a piece whole, however large it turns out to be.
_COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_UNREADABLE = (OSError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error)
_ENCRYPTED = 1
_OPENING = 2**16
# ChatGPT's, Telegram's and Slack's: the paths of attachments, a file of the export, and how that opens.
_EXPORTS = (
    (r"(.*/)?file[-_]", "conversations.json", rb'"mapping"'),
    (r"(.*/)?file[-_]", "conversations-000.json", rb'"mapping"'),
    (
        r"(chats/[^/]+/)?files/",
        "result.json",
        rb'"(from_id|actor_id|date_unixtime|personal_information)"|Telegram',
    ),
    (r"__uploads/|[^/]+/attachments/", "users.json", rb'"profile"'),
)
_COMMENT_OR_LAST_COMMA = re.compile(rb"(?<!:)//|/\*|,\s*[\]}]")
_TEXT_KEY = re.compile(
    rb'"(content|text|message|memory|memorie|body|conversation|mapping)s?"\s*:', re.IGNORECASE
)


class Given(NamedTuple):
    """A file, folder or zip that the caller named or sent."""

    location: Path
    # What messages call it, and the path that its notes keep. Empty when it came without a name.
    label: str = ""
    name: str = ""


@dataclass(frozen=True, slots=True)
class Source:
    label: str
    path: PurePosixPath
    size: int
    open: Callable[[], IO[bytes]]
    # The files of its folder or zip, by path. None when it was named itself.
    beside: dict[PurePosixPath, "Source"] | None = None

    @contextmanager
    def text(self, encoding: str | None) -> Iterator[Text]:
        try:
            with self.open() as file, closing(Text(file, encoding)) as text:
                yield text
        except _UNREADABLE as error:
            # Not what writing the working files raises, such as a full disk.
            if isinstance(error, OSError) and error.filename is None:
                raise
            raise BadRecordError(None, *_cannot_read(error)) from None

    def opening(self) -> bytes:
        """Empty if it cannot be read, which `text` reports."""
        with suppress(*_UNREADABLE), self.open() as file:
            return file.read(_OPENING)
        return b""

    def is_attachment(self) -> bool:
        """A file that someone sent in an exported chat."""
        return any(
            (export := (self.beside or {}).get(folder / name))
            and re.match(paths, str(self.path.relative_to(folder)))
            and re.search(mark, export.opening())
            for folder in self.path.parents
            for paths, name, mark in _EXPORTS
        )

    def is_settings(self) -> bool:
        """Of a file that is not valid JSON: it is written by hand, as tsconfig.json is, and has no text."""
        opening = self.opening() if self.path.suffix.lower() == ".json" else b""
        return bool(_COMMENT_OR_LAST_COMMA.search(opening)) and not _TEXT_KEY.search(opening)


def is_zip(location: Path) -> bool:
    with location.open("rb") as file:
        return file.read(4) in (b"PK\3\4", b"PK\5\6")


@contextmanager
def open_sources(
    given: Sequence[Given], most_unpacked: int | None
) -> Iterator[tuple[list[Source], list[str]]]:
    """The files to read, and the labels of the others. A hidden folder is one of those."""
    files: list[Source] = []
    left_out: list[str] = []
    with ExitStack() as archives:
        for each in given:
            try:
                if each.location.is_dir():
                    files += _in_folder(each, left_out)
                elif is_zip(each.location):
                    archive = archives.enter_context(_open_zip(each.location))
                    files += _in_zip(each, archive, left_out, most_unpacked)
                else:
                    files.append(_on_disk(each.location, each.label, each.name, None))
            except _UNREADABLE as error:
                where = getattr(error, "filename", None) or each.label or "body"
                raise InvalidInputError(_storable(where), *_cannot_read(error)) from None
        yield files, left_out


def _cannot_read(error: Exception) -> tuple[str, str]:
    if isinstance(error, OSError):
        return f"cannot be read ({error.strerror})", "check the path and its permissions"
    return f"the zip is damaged or cut short ({error})", "download or make it again"


def _storable(name: str) -> str:
    """The same on every system: macOS takes accents apart, and Linux allows any bytes."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(_storable(name).replace("\\", "/"))


def _is_hidden(name: str) -> bool:
    return (name.startswith(".") and name != "..") or name in _TOOLS_FOLDERS


def _may_hold_memories(path: PurePosixPath) -> bool:
    return path.suffix.lower() in MARKDOWN + RECORDS and not any(map(_is_hidden, path.parts))


def _on_disk(location: Path, label: str, name: str, beside: dict[PurePosixPath, Source] | None) -> Source:
    return Source(_storable(label), _path(name), location.stat().st_size, lambda: location.open("rb"), beside)


def _refuse(error: OSError) -> None:
    raise error


def _in_folder(given: Given, left_out: list[str]) -> list[Source]:
    files: dict[PurePosixPath, Source] = {}
    for parent, folders, names in os.walk(given.location, onerror=_refuse):
        passed = [name for name in folders if _is_hidden(name) or Path(parent, name).is_symlink()]
        folders[:] = sorted(set(folders).difference(passed))
        for name in sorted(names + passed):
            inner = (location := Path(parent, name)).relative_to(given.location)
            label = str(Path(given.label, inner))
            if _may_hold_memories(_path(name)) and location.is_file():
                source = _on_disk(location, label, Path(given.name, inner).as_posix(), files)
                files[source.path] = source
            else:
                left_out.append(_storable(label))
    return list(files.values())


def _open_zip(location: Path) -> zipfile.ZipFile:
    # Many programs write names in UTF-8 without marking them so.
    for encoding in ("utf-8", None):
        with suppress(UnicodeDecodeError):
            return zipfile.ZipFile(location, metadata_encoding=encoding)
    raise zipfile.BadZipFile("a file's name is not text")


def _in_zip(given: Given, archive: zipfile.ZipFile, left_out: list[str], most: int | None) -> list[Source]:
    """Read in place. No file yields more bytes than the zip says that it has."""
    files: list[Source] = []
    beside: dict[PurePosixPath, Source] = {}
    for member in sorted(archive.infolist(), key=lambda member: member.filename):
        path = _path(member.filename)
        label = f"{_storable(given.label)}/{path}" if given.label else str(path)
        if member.filename.endswith("/"):
            continue
        if not _may_hold_memories(path):
            left_out.append(label)
        elif member.flag_bits & _ENCRYPTED or member.compress_type not in _COMPRESSIONS:
            raise InvalidInputError(
                quoted(label), "has a password or an unusual compression", "unpack the zip and import that"
            )
        else:
            files.append(Source(label, path, member.file_size, partial(archive.open, member), beside))
            beside[path] = files[-1]
    if most is not None and (size := sum(file.size for file in files)) > most:
        raise TooLargeError(
            "body",
            f"unpacks to {size:,} bytes, over the limit of {most:,}",
            "split the zip, use `nearfar import`, or raise NEARFAR_MAX_IMPORT_BYTES",
        )
    return files
