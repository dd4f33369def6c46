"""Which of a file's keys or columns are a memory's fields."""

import re
from functools import lru_cache

from app.domain.memory import Draft

# Other programs' names, best first. One counts only in a record that lacks ours.
_ALIASES = {
    "content": ("text", "message", "memory", "body"),
    "timestamp": ("created_at", "create_time", "datetime", "date", "time", "ts"),
    "speaker": ("role", "author", "sender"),
    "conversation": ("conversation_id", "session_id", "thread_id", "chat_id"),
}
_OURS = (*Draft.model_fields, "namespace", "superseded_by", "position")


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


@lru_cache(maxsize=64)
def fields_among(keys: tuple[str, ...]) -> dict[str, str]:
    """The field that each key stands for, whatever its case and spacing. The rest are left out."""
    spelt = {_plain(key): key for key in reversed(keys)}
    found = {}
    for field in _OURS:
        spellings = (spelt.get(_plain(name)) for name in (field, *_ALIASES.get(field, ())))
        if key := field if field in keys else next(filter(None, spellings), None):
            found[key] = field
    return found


def is_alias(key: str, field: str) -> bool:
    return key != field and key != "role" and _plain(key) not in (_plain(field), "role")
