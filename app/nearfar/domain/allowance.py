"""Bounds the memory that an answer takes. Whoever is about to load or build a large one says so first."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar

from nearfar.domain.memory import Memory
from nearfar.errors import InvalidInputError

# Enough for the largest `limit` over the longest memories.
MAX_ANSWER_CHARACTERS = 300_000_000
# So few rows are loaded without first asking their size, which would cost a usual recall a round trip.
FEW_ROWS = 64
_OTHER_FIELDS = 300

# Counts that many bytes as held by the current request, or refuses. The HTTP server sets it.
hold_bytes: ContextVar[Callable[[int], None] | None] = ContextVar("hold_bytes", default=None)


def reserve(characters: int) -> None:
    """`characters` is the total so far, so a second call replaces the first."""
    if characters > MAX_ANSWER_CHARACTERS:
        raise InvalidInputError(
            f"limit: with its neighbors and history, the answer would be over the limit of "
            f"{MAX_ANSWER_CHARACTERS:,} characters; ask for fewer"
        )
    if (hold := hold_bytes.get()) is not None:
        hold(characters)


def size_of(memories: Iterable[Memory]) -> int:
    return sum(len(memory.content) + len(memory.metadata) + _OTHER_FIELDS for memory in memories)
