"""Chat programs' own exports, recognised by their structure and rewritten as `role`/`content` messages.

Whatever is not recognised comes back as it was, to be checked like any other record.
"""

from collections.abc import Callable
from typing import Any

from app.service.transfer.reading.layouts import fields_among

Json = dict[str, Any]


def plain_conversation(record: Any, note: Callable[[str], None]) -> Any:
    """Of an assistant's export it keeps only what stays the same in the next, so that one adds its tail."""
    match record:
        case {"content": _}:
            return record
        case {"mapping": dict(nodes), "current_node": _}:  # ChatGPT
            branch = _branch(nodes, record["current_node"])
            if len(branch) < len(nodes):
                note("answers that were regenerated or edited away were left out")
            messages = _tree_messages(branch, record.get("create_time"))
            id_ = record.get("conversation_id") or record.get("id")
            return {"conversation": id_, "title": record.get("title"), "messages": messages}
        case {"chat_messages": list(turns), "uuid": id_}:  # Claude
            return {"conversation": id_, "title": record.get("name"), "messages": list(map(_turn, turns))}
        case {"conversations": [{"from": _, "value": _}, *_] as turns}:  # ShareGPT
            return _without(record, "conversations") | {"messages": turns}
    return record


def plain_message(message: Any) -> Any:
    match message:
        case {"content": _}:
            return message
        case {"type": "message" | "service", "text": text} if "role" not in message:  # Slack, Telegram
            if who := next(
                (key for key in ("from", "actor", "user") if isinstance(message.get(key), str)), None
            ):
                return _without(message, who, "text") | {"role": message[who], "content": _joined(text)}
        case dict() if _has_text(message):
            return message
        case {"message": {"role": _, "content": _} as inner}:  # An agent's log
            return _without(message, "message") | dict(inner)
        case {"type": role, "data": {"content": _} as inner}:  # LangChain
            return {"role": role} | _without(message, "data") | dict(inner)
        case {"role": _, "parts": list(parts)}:  # Gemini
            return _without(message, "parts") | {"content": parts}
        case {"from": role, "value": content}:  # ShareGPT
            return _without(message, "from", "value") | {"role": role, "content": content}
    return message


def _has_text(message: Json) -> bool:
    fields = fields_among(tuple(message))
    return any(field == "content" and isinstance(message[key], str) for key, field in fields.items())


def _branch(nodes: Json, last: Any) -> list[Json]:
    """From the root to `last`, the node that was on screen; to the final node if there is no such one."""
    at = last if isinstance(last, str) and last in nodes else next(reversed(nodes), None)
    branch: dict[str, Json] = {}
    while isinstance(at, str) and at not in branch and isinstance(node := nodes.get(at), dict):
        branch[at] = node
        at = node.get("parent")
    return list(reversed(branch.values()))


def _tree_messages(branch: list[Json], time: Any) -> list[Any]:
    """Those that the user never saw, such as tool calls and reasoning, get no content, and so are skipped."""
    messages = []
    for node in branch:
        match message := node.get("message"):
            case None:
                continue
            case {"metadata": {"is_visually_hidden_from_conversation": True}}:
                messages.append({"role": "hidden", "content": None})
            case {"author": {"role": role}, "content": dict(content)}:
                seen = role in ("user", "assistant") and message.get("recipient") in (None, "all")
                time = message.get("create_time") or time
                messages.append(
                    {"role": role, "content": content.get("parts") if seen else None, "timestamp": time}
                )
            case _:
                messages.append(message)
    return messages


def _turn(turn: Any) -> Any:
    """Its `content` has reasoning and tool calls between the text; older exports have only `text`."""
    match turn:
        case {"sender": role, "content": [_, *_] as parts}:
            text = [part for part in parts if isinstance(part, dict) and part.get("type") == "text"]
        case {"sender": role, "text": text}:
            pass
        case _:
            return turn
    return {"role": role, "content": text, "timestamp": turn.get("created_at")}


def _joined(text: Any) -> Any:
    """A message with links or bold words is a list of pieces of one line."""
    if not isinstance(text, list):
        return text
    return "".join(str(piece.get("text", "") if isinstance(piece, dict) else piece) for piece in text)


def _without(record: Json, *keys: str) -> Json:
    return {key: value for key, value in record.items() if key not in keys}
