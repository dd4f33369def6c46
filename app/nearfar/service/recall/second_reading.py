"""What the reranker is given to read, and its verdicts. It runs with no lock, turn or snapshot held."""

import math
import re
from time import perf_counter

from nearfar.domain.recall import Result
from nearfar.limits.jobs import checkpoint
from nearfar.models.reranker import can_read
from nearfar.service.parts import Service
from nearfar.service.recall.judging import Verdicts
from nearfar.text.excerpts import excerpt

# All in characters. The model's time grows with what it reads.
_QUERY = 300
_OF_A_TURN = 200
_OF_A_NOTE = 480
_SHORT_TURN = 40
_TURN_BEFORE = 100
_SPEAKER = 40
_QUESTION = re.compile(r"[^.!。！\n]*[?？؟]")


def read_again(service: Service, query: str, shortlisted: list[Result]) -> Verdicts | None:
    """None if the model cannot be had."""
    started = perf_counter()
    checkpoint()
    query = " ".join(query.split())
    if len(query) > _QUERY:
        # A long message asks at its beginning or at its end.
        query = f"{query[: _QUERY // 2]} {query[-_QUERY // 2 :]}"
    passages = {(each.namespace, each.placed.memory.seq): passage_of(each, query) for each in shortlisted}
    readable = [text for text in dict.fromkeys(passages.values()) if can_read(service.settings, text)]
    if not readable:
        return {}
    if (logits := service.reranker.logits(query, readable)) is None:
        return None
    service.metrics.stage["rerank"].observe(perf_counter() - started)
    service.metrics.reranked_passages.inc(len(readable))
    logit_of = dict(zip(readable, logits, strict=True))
    return {key: logit_of.get(text, math.nan) for key, text in passages.items()}


def passage_of(result: Result, query: str) -> str:
    """Its best part and its speaker, after what it replies to."""
    memory, text = result.placed.memory, result.text()
    most = _OF_A_TURN if memory.conversation and result.passage is None else _OF_A_NOTE
    passage = text[slice(*excerpt(text, query, most))]
    if memory.speaker:
        passage = f"{memory.speaker[:_SPEAKER]}: {passage}"
    if not result.before or (memory.speaker and result.before[-1].memory.speaker == memory.speaker):
        return passage
    before = result.before[-1].memory.content[-_OF_A_NOTE:]
    if questions := _QUESTION.findall(before):
        return f"{questions[-1].strip()[-_TURN_BEFORE:]} {passage}"
    return f"{before[-_TURN_BEFORE:]} {passage}" if memory.speaker and len(text) < _SHORT_TURN else passage
