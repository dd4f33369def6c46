"""What `absolute` is given: the candidates, what is known of each, and what was read from the query."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nearfar.domain.listed import Mask, Scores, Slots
from nearfar.text.timecues import TimeCue
from nearfar.text.wording import Wording


@dataclass(slots=True)
class Asked:
    wording: Wording
    cues: tuple[TimeCue, ...]
    as_of: int
    # In terms, counted as a row's are; -1 when it has no text.
    length: int


@dataclass(slots=True)
class Turns:
    """The candidates' places in their conversations."""

    conversation: NDArray[np.uint64]
    opens: Mask
    # The candidate that is the turn before; -1 if none is, or one speaker said both. None if all are -1.
    before: Slots | None


@dataclass(slots=True)
class Voices:
    """Which candidates come from someone other than the query wants; None where it does not say."""

    # From none of the speakers that it names, and not from the first that it names.
    other_speaker: Mask | None = None
    not_the_subject: Mask | None = None
    # From an assistant when it asks about "me", or from anyone else when it asks what "you" said.
    other_voice: Mask | None = None


@dataclass(slots=True)
class Identifiers:
    """The share of the query's identifiers that any row holds, and that each candidate does, by rarity."""

    known: float
    held: Scores


@dataclass(slots=True)
class Candidates:
    """Distinct rows in order of slot. Each array has an entry for each, unless it says otherwise."""

    slots: Slots
    far: Mask
    votes: NDArray[np.uint8]
    # Rescaled so that unrelated texts give 0, and at least 0.
    cosine: Scores
    # BM25 over the summed idf of the query's terms.
    lexical: Scores
    # For each weighed term, its share of the query's idf. Any sum of them is exact, in whatever order.
    shares: Scores
    # By weighed term, then candidate.
    holds: Mask
    traits: NDArray[np.uint16]
    timestamp: NDArray[np.int64]
    pinned: Mask
    # In terms.
    length: Scores
    # None when no row holds an identifier of the query's.
    identifiers: Identifiers | None
    voices: Voices
    # None when no candidate is in a conversation.
    turns: Turns | None
    asked: Asked
