"""Tries each format in turn. What none recognises is checked like any other record."""

from collections.abc import Iterable
from pathlib import PurePosixPath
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
from nearfar.transfer.formats.source import Rewrite, Source, holds_memories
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
# The files of an export that hold accounts, settings and lists, and no memories.
_SLACK = (
    *("users", "org_users", "channels", "groups", "dms", "mpims", "integration_logs", "canvases", "lists"),
    *("file_conversations", "huddle_transcripts", "content_flags"),
)
_CHATGPT = (
    *("user", "user_settings", "message_feedback", "model_comparisons", "shared_conversations", "sora"),
    *("shopping", "group_chats", "export_manifest", "library_files", "conversation_asset_file_names"),
)
_CLAUDE = ("users", "projects", "sessions-index")
_COMPANIONS = {f"{stem}.json" for stem in (*_SLACK, *_CHATGPT, *_CLAUDE)}


def is_companion(path: PurePosixPath, first: Any) -> bool:
    """A file of the user's own may have such a name, so its first record has to agree."""
    match first:
        case {"rating": _, "conversation_id": _} if path.name == "message_feedback.json":
            return True
        case dict() if holds_memories(first) or first.keys() & {"content", "results"}:
            return False
        # Claude's projects and its own summaries, and the label of a subagent's transcript.
        case {"prompt_template": _, "docs": _} | {"conversations_memory": _} | {"agentType": _}:
            return True
        case dict():
            return path.name in _COMPANIONS
    return False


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
