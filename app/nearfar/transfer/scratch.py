"""Folders for a transfer's working files: on the data disk, because /tmp is often memory."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from nearfar.errors import UnavailableError

_FOLDER = "transfers"
_LOCK = "in-use"
# An empty folder this new may be about to be locked.
_YOUNG_SECONDS = 5


@contextmanager
def scratch_folder(data_dir: Path) -> Iterator[Path]:
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (data_dir / _FOLDER).mkdir(exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=data_dir / _FOLDER, ignore_cleanup_errors=True) as folder,
            FileLock(Path(folder, _LOCK), thread_local=False),
        ):
            yield Path(folder)
    except OSError as error:
        raise UnavailableError(
            "NEARFAR_DATA_DIR",
            f"cannot keep the transfer's working files: {error.strerror}",
            "make room there, or name another folder",
            retry_after=60,
        ) from None


def clear_abandoned(data_dir: Path) -> None:
    """What a killed process left holds memories that may since have been deleted."""
    for folder in (data_dir / _FOLDER).glob("*"):
        with suppress(OSError):
            is_young = time.time() - folder.stat().st_mtime <= _YOUNG_SECONDS
            # Its owner writes into it only once it holds the lock.
            if not is_young or any(path.name != _LOCK for path in folder.iterdir()):
                with FileLock(folder / _LOCK, timeout=0):
                    pass
                # Windows would not remove the lock while it is held.
                shutil.rmtree(folder, ignore_errors=True)
