"""Reads files as an import does, without storing them."""

import io
import json
import tempfile
from pathlib import Path, PurePosixPath

from nearfar.domain.embedded import ModelIdentity
from nearfar.transfer.options import ImportOptions, Notes
from nearfar.transfer.reading.entries import Entries
from nearfar.transfer.reading.records import Checker
from nearfar.transfer.reading.text import Text

NOON = 1_767_268_800
WHEN = "2026-01-01T12:00:00Z"
ASKED, ANSWERED = "Which tea keeps?", "Oolong does."


def entries(files):
    """`files` is one file's content, or that of each path. What is not text is written as JSON."""
    files = {"file.json": files} if isinstance(files, str | list) else files

    def opened(path):
        if (body := files.get(str(path))) is None:
            return None
        return Text(io.BytesIO((body if isinstance(body, str) else json.dumps(body)).encode()), None)

    with tempfile.TemporaryDirectory() as scratch:
        reader = Entries(Notes(), opened, options=ImportOptions(), scratch=Path(scratch))
        return [entry for path in files for entry in reader.read(opened(path), PurePosixPath(path))]


def memories(files):
    checker = Checker(ImportOptions(), ModelIdentity("any", 2), True, Notes())
    return [each.draft for each in map(checker.check, entries(files)) if each]


def turns(files):
    return [(memory.speaker, memory.content) for memory in memories(files)]
