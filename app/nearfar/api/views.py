"""The domain's nouns as JSON."""

from collections.abc import Iterable
from typing import Any

import orjson
from fastapi import Response

from nearfar.domain.memory import Memory, Placed
from nearfar.domain.moments import to_datetime
from nearfar.domain.recall import Answer, Explanation, Result, Scored
from nearfar.service.namespaces import Summary
from nearfar.service.recall.context import Context

Json = dict[str, Any]


def json_response(value: Json, status: int = 200) -> Response:
    return Response(orjson.dumps(value, option=orjson.OPT_UTC_Z), status, media_type="application/json")


def memory_view(namespace: str, memory: Memory, position: int | None) -> Json:
    return {
        "namespace": namespace,
        "id": memory.id,
        "content": memory.content,
        "timestamp": to_datetime(memory.timestamp),
        # Stored as JSON text, and passed through as it is.
        "metadata": orjson.Fragment(memory.metadata),
        "conversation": memory.conversation,
        "speaker": memory.speaker,
        "kind": memory.kind,
        "pinned": memory.pinned,
        "supersedes": memory.supersedes,
        "superseded_by": memory.superseded_by,
        "expires_at": None if memory.expires_at is None else to_datetime(memory.expires_at),
        "position": position,
    }


def placed_view(namespace: str, placed: Placed) -> Json:
    view = memory_view(namespace, placed.memory, placed.position)
    if placed.history is not None:
        view["history"] = [memory_view(namespace, older, None) for older in placed.history]
    return view


def summary_view(summary: Summary) -> Json:
    settings = summary.settings.model_dump(exclude_none=True)
    return {
        "name": summary.name,
        "memories": summary.memories,
        "pending": summary.pending,
        "settings": settings,
    }


def answer_view(answer: Answer, *, neighbors: bool) -> Json:
    settings = {name: vars(ranking) for name, ranking in answer.settings.items()}
    view = {
        "results": [_result_view(result, neighbors) for result in answer.results],
        "recall_id": answer.recall_id,
        "pushed_out": answer.pushed_out,
        "settings": next(iter(settings.values())),
        "degraded": answer.degraded,
    }
    if len(settings) > 1:
        view["settings_by_namespace"] = settings
    if answer.tokens is not None:
        view["tokens"] = answer.tokens
    if answer.explanation is not None:
        view["explain"] = _explanation_view(answer.explanation, several=len(settings) > 1)
    return view


def context_view(context: Context) -> Json:
    view = answer_view(context.answer, neighbors=True)
    return {
        "text": context.text,
        **view,
        "tokens": context.tokens,
        "unknown_words": context.answer.unknown_words,
    }


def _result_view(result: Result, neighbors: bool) -> Json:
    view = placed_view(result.namespace, result.placed)
    view["score"] = result.score
    if result.confidence is not None:
        view["confidence"] = result.confidence
    view["votes"] = result.votes
    if result.passage is not None:
        view["content"] = result.text()
        view["passage"] = {"start": result.passage[0], "end": result.passage[1]}
    if neighbors:
        view["neighbors"] = {
            "before": [placed_view(result.namespace, turn) for turn in result.before],
            "after": [placed_view(result.namespace, turn) for turn in result.after],
        }
    if result.parts is not None:
        view["explain"] = result.parts
    return view


def _explanation_view(explanation: Explanation, *, several: bool) -> Json:
    def listed(rows: Iterable[Scored]) -> list[Json]:
        return [
            {"id": row.id, "score": row.score} | ({"namespace": row.namespace} if several else {})
            for row in rows
        ]

    return {
        "lists": {arm: listed(rows) for arm, rows in explanation.lists.items()},
        "window_only": listed(explanation.window_only),
        "pushed_out": explanation.pushed_out,
        "displacers": explanation.displacers,
        **explanation.cues,
    }
