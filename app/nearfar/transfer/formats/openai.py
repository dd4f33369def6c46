"""What OpenAI-style logs hold beside plain `role` and `content` messages."""

from nearfar.transfer.formats.source import TEXTLESS, Json, Source, has_content, without


def message(record: Json, _source: Source) -> Json | None:
    match record:
        # The Responses API lists reasoning, and tools' calls and results, between the messages.
        case {"type": "reasoning", "summary": list()}:
            return TEXTLESS
        case {"type": str(type_), "call_id": _} | {"type": str(type_), "id": _, "status": _} if (
            type_.endswith(("_call", "_call_output")) and not has_content(record)
        ):
            return TEXTLESS
        case {"message": {"role": _, "content": _} as inner} if not has_content(record):
            return without(record, "message") | dict(inner)
    return None
