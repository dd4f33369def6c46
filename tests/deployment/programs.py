"""Programs that conda-forge does not have, and a process for any command."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from tests.support.servers import AS_ROOT, NOBODY, TOOLS, Process

ROOT = Path(__file__).parents[2]


def run(*command: str | Path, **options: Any) -> str:
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return str(done.stdout)


def debian_program(name: str, package: str) -> list[str]:
    """The command for the installed program, or else for a copy that is unpacked without root."""
    if installed := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin"):
        return [installed]
    if not shutil.which("apt-get"):
        raise RuntimeError(f"{name} is not on PATH: install your system's {package} package")
    prefix = TOOLS / f"debian-{package}"
    TOOLS.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / ".installed").exists():
            _unpack(package, prefix)
            (prefix / ".installed").touch()
    libraries = ":".join(map(str, [*prefix.glob("usr/lib/*-linux-gnu"), *prefix.glob("lib/*-linux-gnu")]))
    return ["env", f"LD_LIBRARY_PATH={libraries}", str(next(prefix.glob(f"usr/*bin/{name}")))]


def _unpack(package: str, prefix: Path) -> None:
    """With the shared libraries that this machine lacks. apt gets package lists of its own."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "lists" / "partial").mkdir(parents=True)
        apt = ["apt-get", "-o", f"Dir::State::lists={folder}/lists", "-o", f"Dir::Cache={folder}"]
        run(*apt, "update")
        plan = run(*apt, "install", "--simulate", "--no-install-recommends", package).splitlines()
        libraries = [line.split()[1] for line in plan if line.startswith("Inst lib")]
        run(*apt, "download", package, *libraries, cwd=folder)
        for archive in Path(folder).glob("*.deb"):
            run("dpkg-deb", "--extract", archive, prefix)


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def hand_over(folder: Path) -> None:
    """To the user that `UNPRIVILEGED` runs a program as."""
    (folder / "log").touch()
    if AS_ROOT:
        for path in (folder, *folder.rglob("*")):
            os.chown(path, NOBODY, NOBODY)


class Command(Process):
    def __init__(self, command: Sequence[str | Path], ready: Callable[[], bool], **options: Any) -> None:
        super().__init__()
        self.command, self.ready, self.options = command, ready, options

    def start(self) -> None:
        self.launch(self.command, self.ready, **self.options)
