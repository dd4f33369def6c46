"""What OpenAI-style logs hold beside plain `role` and `content` messages."""

from nearfar.transfer.formats.source import TEXTLESS, Json, Source, has_text, without


def message(record: Json, _source: Source) -> Json | None:
    match record:
        # The Responses API lists reasoning, and tools' calls and results, between the messages.
        case {"type": "reasoning", "summary": list()}:
            return TEXTLESS
        case {"type": str(type_), "call_id": _} | {"type": str(type_), "id": _, "status": _} if (
            type_.endswith(("_call", "_call_output")) and "content" not in record and not has_text(record)
        ):
            return TEXTLESS
        case {"message": {"role": _, "content": _} as inner} if "content" not in record and not has_text(
            record
        ):
            return without(record, "message") | dict(inner)
    return None
