"""What an English query's wording says about the answer that it wants. Other queries say nothing here."""

import re
from dataclasses import dataclass
from typing import Literal

_CHARACTERS_READ = 1000

# These frame a question; its answer has no reason to repeat them.
_FRAMING = re.compile(
    r"\b(?:how (?:many|much|long|often)|(?:what|which) (?:kind|type|sort)s? of|remind me|tell me)\b"
)
_WHEN = re.compile(
    r"(?:^|[,.?!] )when\b|\bhow long\b|\b(?:what|which) (?:year|month|day|date|time)\b"
    r"|\bmany (?:days|weeks|months|years)\b"
)
# Not a leading "was", which starts German questions.
_HAPPENED = re.compile(r"\b(?:did|were|had)\b| was\b")
_EARLIER = re.compile(r"\b(?:first|original(?:ly)?|initial(?:ly)?|previous(?:ly)?|earlier|former|used to)\b")
_PRESENT = re.compile(
    r"\b(?:current(?:ly)?|now(?:adays)?|latest|most recent(?:ly)?|so far|still|these days)\b"
)
_YOU_SPOKE = re.compile(
    r"\b(?:did you|you(?: had| have|'ve)? (?:\w+[^\We]ed|said|told|gave|wrote|made)"
    r"|your (?:\w+ )?(?:advice|answer|reply|suggestion|recommendation)s?)\b"
)
# A question about "us", or one that asks for advice, may be answered by either side.
_EITHER_VOICE = re.compile(r"\b(?:we|our|how (?:do|can|to) i|(?:should|can|could) i)\b")
_MYSELF = re.compile(r"\b(?:i|my)\b")


@dataclass(frozen=True, slots=True)
class Wording:
    asks_when: bool
    asks_what_happened: bool
    # Whether it asks in so many words how things used to be, or how they are now.
    tense: Literal["past", "present"] | None


def read_wording(query: str) -> Wording:
    text = _plain(query)
    return Wording(
        asks_when=bool(_WHEN.search(text)),
        asks_what_happened=bool(_HAPPENED.search(text)),
        tense="past" if _EARLIER.search(text) else "present" if _PRESENT.search(text) else None,
    )


def voice_asked_for(query: str) -> Literal["asker", "assistant"] | None:
    """Whose words it is after, going by its pronouns."""
    text = _plain(query)
    if "you" in text and _YOU_SPOKE.search(text):
        return "assistant"
    return "asker" if _MYSELF.search(text) and not _EITHER_VOICE.search(text) else None


def framing(query: str) -> list[str]:
    return _FRAMING.findall(_plain(query))


def _plain(query: str) -> str:
    return query[:_CHARACTERS_READ].lower().replace("’", "'")
