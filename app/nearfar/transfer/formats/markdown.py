"""A Markdown note, cut at its headings."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import yaml
from markdown_it import MarkdownIt
from mdit_py_plugins.front_matter import front_matter_plugin

from nearfar.domain import moments
from nearfar.domain.fields import MAX_JSON_BYTES
from nearfar.errors import TooLargeError
from nearfar.transfer.options import Notes
from nearfar.transfer.reading.csv_records import is_table
from nearfar.transfer.reading.text import Text

MAX_NOTE = 2**22
# Parsed, an empty line takes a hundred times its text.
MAX_LINES = 200_000
_OPENING = 2**16
_SIGNS = re.compile(r"\A\s*---[ \t]*\n|^#{1,6}[ \t]+\S|\S[ \t]*\n(===+|---+)[ \t]*$", re.MULTILINE)
# Not `[link](…)`, `[[link]]` or `[![badge]`.
_JSON = re.compile(r'[\s\ufeff]*(\{|\[\s*[\]{"])')
_DAY = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)")
_LONGEST_HEADING = 500


class _Heading(NamedTuple):
    level: int
    text: str
    # Its lines, counted from 0.
    start: int
    end: int


def looks_like_markdown(text: Text) -> bool:
    """For a file whose name does not say."""
    opening = text.read(_OPENING)
    found = bool(_SIGNS.search(opening)) and not _JSON.match(opening) and not is_table(text)
    text.rewind()
    return found


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark").enable("table").disable("inline").use(front_matter_plugin)


def sections(text: Text, path: PurePosixPath, notes: Notes) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each with its line. It starts with the headings above its own, so that it can be understood alone."""
    whole = text.read(MAX_NOTE + 1).removeprefix("\ufeff")
    if text.read(1) or len(whole) > MAX_NOTE or whole.count("\n") > MAX_LINES:
        raise TooLargeError(
            None, f"the note is over the limit of {MAX_NOTE:,} characters or {MAX_LINES:,} lines", "split it"
        )
    # Front matter counts only on the first line.
    blank_lines = whole[: len(whole) - len(whole.lstrip())].count("\n")
    lines = [line.rstrip() for line in whole.split("\n")[blank_lines:]]
    tokens = _parser().parse("\n".join(lines))
    properties: dict[str, Any] = {}
    start = 0
    if tokens and tokens[0].type == "front_matter" and tokens[0].map:
        if (read := _properties(tokens[0].content)) is None:
            notes.add(1, "what stands between the first two --- is not plain YAML, and was kept as text")
        else:
            properties, start = read, tokens[0].map[1]
    headings = [
        _Heading(int(token.tag[1]), " ".join(tokens[at + 1].content.split())[:_LONGEST_HEADING], *token.map)
        for at, token in enumerate(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    shared = properties | _naming(properties, headings, path)
    dated = _time(properties, path)

    above: list[_Heading] = []
    cuts = [_Heading(0, "", start, start), *headings, _Heading(0, "", len(lines), len(lines))]
    for heading, following in pairwise(cuts):
        above = [each for each in (*above, heading) if each is heading or 0 < each.level < heading.level]
        body = "\n".join(lines[heading.end : following.start]).strip("\n")
        # A heading with nothing of its own lives on in the sections under it.
        if body or (heading.text and following.level <= heading.level):
            trail = "\n".join(f"{'#' * each.level} {each.text}" for each in above if each.text)
            metadata = shared | ({"heading": heading.text} if heading.text else {})
            content = "\n\n".join(filter(None, (trail, body)))
            yield blank_lines + heading.start + 1, {"content": content, "metadata": metadata, **dated}


def _properties(front_matter: str) -> dict[str, Any] | None:
    """Values stay text, as YAML would make 02134 a number and `no` false. Aliases could multiply them."""
    if len(front_matter) > MAX_JSON_BYTES // 4:
        return None
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(front_matter)):
            return None
        properties = yaml.load(front_matter, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        return None
    return {} if properties is None else properties if isinstance(properties, dict) else None


def _naming(properties: dict[str, Any], headings: list[_Heading], path: PurePosixPath) -> dict[str, str]:
    first = headings[0].text if headings and headings[0].level == 1 else ""
    title = properties.get("title")
    naming = {"title": (isinstance(title, str) and title) or first or path.stem}
    return naming | {"path": str(path) if path.name else ""}


def _time(properties: dict[str, Any], path: PurePosixPath) -> dict[str, str]:
    for written in (properties.get("date"), properties.get("created"), *_DAY.findall(path.name)):
        if isinstance(written, str) and _DAY.match(written):
            with suppress(ValueError):
                moments.parse(written)
                return {"timestamp": written}
    return {}
