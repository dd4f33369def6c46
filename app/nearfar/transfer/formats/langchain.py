"""LangChain's messages, as `dumpd`, `messages_to_dict` and `model_dump` write them."""

from nearfar.transfer.formats.source import Json, Source, has_content, without
from nearfar.transfer.reading.layouts import Unfolded


def conversations(record: Json, source: Source) -> list[Unfolded] | None:
    match record:
        case {"lc": _, "kwargs": {"messages": list(messages)}}:
            return [source.conversations.chat(messages, {})]
    return None


def message(record: Json, _source: Source) -> Json | None:
    match record:
        case {"lc": _, "id": [*_, str(class_name)], "kwargs": {"content": _} as inner}:
            return {"role": _role(class_name)} | dict(inner)
        case {"type": str(type_), "content": _, "additional_kwargs": _}:
            return {"role": _role(type_)} | record
        case {"type": role, "data": {"content": _} as inner} if not has_content(record):
            return {"role": role} | without(record, "data") | dict(inner)
    return None


def _role(name: str) -> str:
    return name.removesuffix("Chunk").removesuffix("Message").lower()
