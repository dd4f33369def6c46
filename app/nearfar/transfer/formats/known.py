"""Tries each format in turn. What none recognises is checked like any other record."""

from collections.abc import Iterable
from typing import Any

from nearfar.transfer.formats import (
    chatgpt,
    claude,
    claude_code,
    codex,
    gemini,
    langchain,
    mem0,
    openai,
    sharegpt,
    slack,
    takeout,
    telegram,
)
from nearfar.transfer.formats.source import Rewrite, Source
from nearfar.transfer.reading.layouts import Unfolded

_TEXTS = ("content", "memory")
_FILES = (claude_code.reader, codex.reader, slack.reader)
_CONVERSATIONS = (
    chatgpt.conversations,
    claude.conversations,
    telegram.conversations,
    sharegpt.conversations,
    langchain.conversations,
    gemini.conversations,
    takeout.conversations,
    mem0.conversations,
)
_MESSAGES = (
    telegram.message,
    slack.message,
    openai.message,
    langchain.message,
    gemini.message,
    sharegpt.message,
    mem0.message,
)


def file_reader(first: Any, source: Source) -> Rewrite | None:
    return next(filter(None, (reader(first, source) for reader in _FILES)), None)


def unfolded(record: Any, source: Source) -> Iterable[Unfolded]:
    if isinstance(record, dict) and "content" not in record:
        for conversations in _CONVERSATIONS:
            if (found := conversations(record, source)) is not None:
                return found
    return [source.conversations.unfold(record)]


def plain_message(item: Any, source: Source) -> Any:
    if isinstance(item, str):
        return {"content": item}
    # Most records are plain already, and this is asked of every one.
    if isinstance(item, dict) and ("content" not in item or "type" in item):
        for message in _MESSAGES:
            if plain := message(item, source):
                return plain | {key: source.storable(plain[key]) for key in _TEXTS if key in plain}
    return item
