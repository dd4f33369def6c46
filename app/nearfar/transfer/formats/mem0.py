"""What mem0's `get_all` returns. Each user's memories get a namespace, so that they are not mixed."""

from contextlib import suppress
from datetime import date, timedelta

from nearfar.transfer.formats.source import TEXTLESS, Json, Source, has_text, holds_memories
from nearfar.transfer.reading.json_records import is_list
from nearfar.transfer.reading.layouts import Unfolded


def conversations(record: Json, source: Source) -> list[Unfolded] | None:
    if not is_list(results := record.get("results")) or holds_memories(record):
        return None
    match next(iter(results), None):
        case None | {"memory": _} | {"user_id": _}:
            if record.get("relations"):
                source.note("the graph's `relations` were left out")
            return [Unfolded("results", results, {})]
    return None


def message(record: Json, source: Source) -> Json | None:
    owners = ("user_id", "agent_id", "run_id")
    if "memory" not in record or "content" in record or not any(key in record for key in owners):
        return None
    if not record["memory"]:
        return None if has_text(record | {"memory": None}) else TEXTLESS
    added = {}
    if record.get("user_id") not in (None, "") and not source.namespace_given:
        added["namespace"] = record["user_id"]
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        # mem0 shows a memory to the end of that day in UTC.
        added["expires_at"] = f"{date.fromisoformat(record['expiration_date']) + timedelta(1)}T00:00:00Z"
    return added | record
