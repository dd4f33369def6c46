"""The files of an export that hold accounts, settings and lists, and no memories."""

from pathlib import PurePosixPath
from typing import Any

from nearfar.transfer.formats.source import holds_memories

_SLACK = (
    *("users", "org_users", "channels", "groups", "dms", "mpims", "integration_logs", "canvases", "lists"),
    *("file_conversations", "huddle_transcripts", "content_flags"),
)
_CHATGPT = (
    *("user", "user_settings", "message_feedback", "model_comparisons", "shared_conversations", "sora"),
    *("shopping", "group_chats", "export_manifest", "library_files", "conversation_asset_file_names"),
)
_CLAUDE = ("users", "projects", "sessions-index")
_NAMES = {f"{stem}.json" for stem in (*_SLACK, *_CHATGPT, *_CLAUDE)}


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
            return path.name in _NAMES
    return False
