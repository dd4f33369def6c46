"""Slack's export: a folder for each channel, with a file for each day, beside `users.json`."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any

from nearfar.transfer.formats.source import (
    TEXTLESS,
    Json,
    Rewrite,
    Source,
    chat_fields,
    id_as_written,
    lacks_other_text,
    scalars,
    without,
)
from nearfar.transfer.reading.json_records import is_list

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_TIME = re.compile(r"\d{10}\.\d{6}")
# Slack escapes only these three characters, so any other `<` starts a mention or a link.
_MARKUP = re.compile(r"<([@#!]|(?=[a-z]+:))([^<>|]+)(?:\|([^<>]*))?>")
_ESCAPES = (("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&"))


def reader(first: Any, source: Source) -> Rewrite | None:
    """Someone may be mentioned before the message that gives their name, so names are gathered first."""
    if not _is_message(next(iter(_messages_in(first)), None)):
        return None
    names = {
        each["user"]: name
        for _, record in source.records()
        for each in _messages_in(record)
        if _is_message(each) and isinstance(each.get("user"), str)
        if (name := _name(each.get("user_profile")))
    }
    folder = source.path.parent
    names |= source.users_in(folder.parent / "users.json") or source.users_in(folder / "users.json")
    channel = folder.name if _DAY.fullmatch(source.path.stem) else ""
    return partial(_record, names=names, channel=channel, source=source)


def message(
    record: Any, source: Source, names: dict[str, str] | None = None, channel: str = ""
) -> Json | None:
    if not _is_message(record):
        return None
    if not isinstance(text := record.get("text"), str) or not text.strip():
        return TEXTLESS
    names, user = names or {}, record.get("user")
    plain = _MARKUP.sub(partial(_unmarked, names), text)
    for escape, character in _ESCAPES:
        plain = plain.replace(escape, character)
    speaker = names.get(str(user)) or _name(record.get("user_profile")) or record.get("username")
    turn = {
        "role": source.storable(speaker or _name(record.get("bot_profile")) or user or record.get("bot_id")),
        "content": source.storable(plain),
    }
    fields = chat_fields(record)
    made = {"id": id_as_written(fields.get("conversation"), user, text, record.get("ts"))}
    return made | {"conversation": channel or None} | fields | turn


def names_of(users: Iterable[Any]) -> dict[str, str]:
    return {
        str(user.get("id")): name
        for user in users
        if isinstance(user, dict) and (name := _name(user.get("profile")) or _name(user))
    }


def _record(record: Any, names: dict[str, str], channel: str, source: Source) -> Any:
    if not (isinstance(record, dict) and is_list(record.get("messages"))):
        return message(record, source, names, channel) or record
    # The answer of the Web API's `conversations.history`.
    messages = (message(each, source, names, channel) or each for each in record["messages"])
    return scalars(without(record, "ok", "has_more")) | {"messages": messages}


def _messages_in(record: Any) -> Iterable[Any]:
    return record["messages"] if isinstance(record, dict) and is_list(record.get("messages")) else [record]


def _is_message(record: Any) -> bool:
    match record:
        case {"content": _} | {"role": _}:
            return False
        # An edit or a reply is announced with a copy of the message.
        case {"type": "message", "user": str(), "text": _} | {"subtype": _, "ts": _, "message": dict()}:
            return True
        case {"type": _, "user": str(), "ts": str(time)} if _TIME.fullmatch(time):
            return lacks_other_text(record)
        case {"type": "message", "ts": _}:
            return lacks_other_text(record)
    return False


def _name(profile: Any) -> str | None:
    names = map(profile.get, ("real_name", "display_name", "name")) if isinstance(profile, dict) else ()
    return next((name for name in names if name and isinstance(name, str)), None)


def _unmarked(names: dict[str, str], markup: re.Match[str]) -> str:
    sign, target, label = markup.groups()
    if sign == "!":
        # A group, a date, or everyone in the channel.
        return label or f"@{target}"
    if sign:
        return f"{sign}{names.get(target) or label or target}"
    address = target.removeprefix("mailto:").removeprefix("tel:")
    return f"{label} ({address})" if label and label not in (address, address.partition("//")[2]) else address
