"""Splits a long text into overlapping spans that a model can read whole."""

import re
from collections.abc import Callable

Span = tuple[int, int]
# How many leading characters of a text fit into so many tokens.
Fit = Callable[[str, int], int]

# Only this much text is looked at for each token of a chunk, which keeps the work linear.
_MOST_CHARACTERS_A_TOKEN = 8
_OVERLAP = 0.2
_SENTENCE_BREAK = re.compile(r"[.!?…؟।][\"'”’)]?\s+|[。！？]+[」』]?|\n+")
_WORD_BREAK = re.compile(r"\s+|[、，]")


def split(text: str, fit: Fit, max_tokens: int, chunk_tokens: int) -> list[Span]:
    """One span if the text fits `max_tokens`, else spans of up to `chunk_tokens` that cover all of it."""
    if _furthest_end(text, 0, fit, max_tokens) == len(text):
        return [(0, len(text))]
    spans = []
    start = 0
    while (limit := _furthest_end(text, start, fit, chunk_tokens)) < len(text):
        end = max(_breaks(text, (start + limit + 1) // 2, limit), default=limit)
        spans.append((start, end))
        overlap_from = end - int((end - start) * _OVERLAP)
        start = min(_breaks(text, overlap_from, end - 1), default=overlap_from)
    return [*spans, (start, len(text))]


def _furthest_end(text: str, start: int, fit: Fit, tokens: int) -> int:
    ahead = text[start : start + tokens * _MOST_CHARACTERS_A_TOKEN]
    return start + max(1, fit(ahead, tokens)) if ahead else start


def _breaks(text: str, low: int, high: int) -> list[int]:
    """Where sentences start within the range or, if none does, where words do."""
    for pattern in (_SENTENCE_BREAK, _WORD_BREAK):
        if found := [match.end() for match in pattern.finditer(text, low, high)]:
            return found
    return []
