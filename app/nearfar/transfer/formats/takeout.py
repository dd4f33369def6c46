"""Gemini's `MyActivity.json` from Google Takeout: a record for each prompt, with its answer as HTML."""

import re

import xxhash
from inscriptis import get_text

from nearfar.transfer.formats.source import TEXTLESS, Json, Source
from nearfar.transfer.reading.layouts import Unfolded

# In other languages the title starts with other words, which stay because their end is not marked.
_PROMPTED = re.compile(r"\A\s*Prompted\s")
_CHAT = re.compile(r"gemini\.google\.com/app/(\w+)")


def conversations(record: Json, source: Source) -> list[Unfolded] | None:
    match record:
        case {"header": str(header), "title": str(title), "time": time} if (
            "safeHtmlItem" in record or "Gemini" in header or header == "Bard"
        ):
            prompt, is_prompt = _PROMPTED.subn("", source.storable(title))
        case _:
            return None
    items = record.get("safeHtmlItem")
    pages = [item.get("html") for item in items if isinstance(item, dict)] if isinstance(items, list) else []
    if not (is_prompt or pages):
        # Such as feedback, or opening the app.
        return [Unfolded(None, [TEXTLESS], {})]
    answers = [get_text(source.storable(page)).strip() for page in pages if isinstance(page, str)]
    id_ = xxhash.xxh3_64_hexdigest(ascii((time, title)).encode())
    turns = [("user", prompt), *(("model", answer) for answer in answers)]
    messages = [
        {"id": f"{id_}:{at}", "role": role, "content": text, "timestamp": time}
        for at, (role, text) in enumerate(turns)
    ]
    # Only newer exports say which chat a prompt belongs to.
    chat = _CHAT.search(str((record.get("details"), record.get("titleUrl"))))
    return [Unfolded(None, messages, {"conversation": chat[1] if chat else id_})]
