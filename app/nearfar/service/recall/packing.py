"""Fitting results into a prompt."""

from nearfar.domain.allowance import size_of
from nearfar.domain.recall import Result

_BYTES_A_TOKEN = 4


def count_tokens(text: str) -> int:
    """An estimate that needs no model: a token for every four bytes of UTF-8, rounded up."""
    return -(-len(text.encode()) // _BYTES_A_TOKEN)


def pack(results: list[Result], max_tokens: int) -> tuple[list[Result], int]:
    """The best results that fit, in order, and their tokens. One that is too long is passed over."""
    packed, spent = [], 0
    for result in results:
        cost = count_tokens(result.text()) + sum(count_tokens(each.content) for each in result.attached())
        if spent + cost <= max_tokens:
            packed.append(result)
            spent += cost
    return packed, spent


def answer_size(results: list[Result]) -> int:
    """In characters. A turn counts once for each result that it is a neighbour of."""
    return sum(size_of((result.placed.memory, *result.attached())) for result in results)
