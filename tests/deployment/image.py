"""Runs the Dockerfile's steps with no Docker engine. A folder stands for each stage's file system."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from string import Template
from typing import Any

from tests.deployment.programs import ROOT, run

# The top-level folders that the Dockerfile makes.
_OURS = ("/opt/nearfar", "/build", "/data", "/secrets")


def instructions() -> list[tuple[str, str]]:
    text = re.sub(r"^\s*#.*\n", "", (ROOT / "Dockerfile").read_text(), flags=re.MULTILINE)
    lines = text.replace("\\\n", " ").splitlines()
    return [(line.split()[0], line.split(maxsplit=1)[1]) for line in lines if line.strip()]


def is_ignored(path: str) -> bool:
    """The last rule of .dockerignore that matches the path or a folder above it decides."""
    parts, ignored = path.split("/"), False
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        pattern = line.removeprefix("!")
        if pattern.startswith("**/"):
            matches = any(fnmatchcase(part, pattern[3:]) for part in parts)
        else:
            wanted = pattern.split("/")
            matches = len(wanted) <= len(parts) and all(map(fnmatchcase, parts, wanted))
        if matches and not line.startswith("#"):
            ignored = not line.startswith("!")
    return ignored


def _context() -> Iterator[Path]:
    for top in ROOT.iterdir():
        if not top.name.startswith("."):
            paths = (path for path in (top, *top.rglob("*")) if path.is_file())
            yield from (path for path in paths if not is_ignored(path.relative_to(ROOT).as_posix()))


def relocate(text: str, places: Mapping[str, Path]) -> str:
    """Replaces each absolute path that starts with one of `places`."""
    starts = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    return re.sub(rf"(?<![\w./-])({starts})(?![\w.-])", lambda found: str(places[found[1]]), text)


@dataclass
class Image:
    root: Path
    # Whether to run as the image's user, which only root can.
    switch_user: bool
    path: str
    env: dict[str, str] = field(default_factory=dict)
    workdir: str = "/"
    user: str = ""
    commands: dict[str, list[str]] = field(default_factory=dict)

    @property
    def places(self) -> dict[str, Path]:
        return {folder: self.root / folder[1:] for folder in _OURS}

    def at(self, path: str) -> Path:
        return self.root / Path(self.workdir, path).relative_to("/")

    def as_user(self) -> dict[str, Any]:
        user, group = map(int, self.user.split(":"))
        return {"user": user, "group": group, "extra_groups": []} if self.switch_user else {}

    def step(self, word: str, rest: str, context: Path, stages: Mapping[str, Path]) -> None:
        match word:
            case "ENV":
                for name, value in (pair.split("=", 1) for pair in shlex.split(rest)):
                    self.env[name] = Template(value).substitute(PATH=self.path)
            case "WORKDIR":
                self.workdir = rest
                self.at(".").mkdir(parents=True, exist_ok=True)
            case "COPY":
                *sources, target = rest.split()
                if sources[0].startswith("--from="):
                    context = stages[sources.pop(0).removeprefix("--from=")]
                self.at(target).mkdir(parents=True, exist_ok=True)
                for source in (context / source.lstrip("/") for source in sources):
                    if source.is_dir():
                        shutil.copytree(source, self.at(target), symlinks=True, dirs_exist_ok=True)
                    else:
                        shutil.copy(source, self.at(target))
            case "RUN":
                if not self.switch_user:
                    rest = re.sub(r"-o \d+ -g \d+", "", rest)
                own = {name: relocate(value, self.places) for name, value in self.env.items()}
                env = {**os.environ, "PATH": self.path, **own}
                run("sh", "-c", relocate(rest, self.places), cwd=self.at("."), env=env)
            case "USER":
                self.user = rest
            case "ENTRYPOINT" | "CMD" | "HEALTHCHECK":
                self.commands[word] = json.loads(rest[rest.index("[") :])
            case _:
                assert word in ("EXPOSE", "VOLUME"), f"teach this file {word}"


def build(folder: Path, *, base: Path, ready_made: Mapping[str, Path], switch_user: bool) -> Image:
    """`base` is a Python installation that stands for the base images. `ready_made` stages are not run."""
    context, root, stages = folder / "context", folder / "root", dict(ready_made)
    for path in _context():
        (context / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, context / path.relative_to(ROOT))
    name = ""
    for word, rest in instructions():
        if word == "FROM":
            # Every stage is built at one path, since a virtual environment cannot be moved.
            if root.exists():
                stages.setdefault(name, root.rename(folder / name))
            root.mkdir()
            name = rest.partition(" AS ")[2]
            image = Image(root, switch_user, f"{base}/bin:/usr/local/bin:/usr/bin:/bin")
        elif name not in ready_made:
            image.step(word, rest, context, stages)
    for stage in stages.keys() - ready_made.keys():
        shutil.rmtree(stages[stage])
    shutil.rmtree(context)
    return image
