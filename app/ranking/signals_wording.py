"""What an English query's wording says about the answer that it wants. Other queries say nothing here."""

import re
from dataclasses import dataclass
from typing import Literal

_CHARACTERS_READ = 1000

# These frame a question; its answer has no reason to repeat them.
_FRAMING = re.compile(
    r"\b(?:how (?:many|much|long|often)|(?:what|which) (?:kind|type|sort)s? of|in total|remind me|tell me)\b",
    re.I,
)
_WHEN = re.compile(
    r"(?:^|[,.?!] )when\b|\bhow long\b|\b(?:what|which) (?:year|month|day|date|time)\b"
    r"|\bmany (?:days|weeks|months|years)\b"
)
_EARLIER = re.compile(r"\b(?:first|original(?:ly)?|initial(?:ly)?|previous(?:ly)?|earlier|former|used to)\b")
_PRESENT = re.compile(
    r"\b(?:current(?:ly)?|now(?:adays)?|latest|most recent(?:ly)?|so far|still|these days)\b"
)
_YOU_SPOKE = re.compile(
    r"\b(?:did you|you(?: had| have|'ve)? (?:\w+[^\We]ed|said|told|gave|wrote|made)"
    r"|your (?:\w+ )?(?:advice|answer|reply|suggestion|recommendation)s?)\b"
)
# Either side of the dialogue may hold the answer to these.
_WE_SPOKE = re.compile(
    r"\b(?:our (?:\w+ )?(?:chat|conversation|discussion)|we (?:\w+[^\We]ed|spoke)|did we"
    r"|how (?:do|can|to) i|(?:should|can|could) i)\b"
)
_MYSELF = re.compile(r"\b(?:i|my)\b")


@dataclass(frozen=True, slots=True)
class Wording:
    asks_when: bool
    # How much better a later statement is: 0 if it asks how things used to be, 2 if how they are now, else 1.
    wants_latest: int
    # Whose words it is after, going by its pronouns.
    voice: Literal["asker", "assistant"] | None


def read_wording(query: str) -> Wording:
    text = query[:_CHARACTERS_READ].lower().replace("’", "'")
    voice: Literal["asker", "assistant"] | None = None
    if "you" in text and _YOU_SPOKE.search(text):
        voice = "assistant"
    elif _MYSELF.search(text) and not _WE_SPOKE.search(text):
        voice = "asker"
    wants_latest = 0 if _EARLIER.search(text) else 2 if _PRESENT.search(text) else 1
    return Wording(bool(_WHEN.search(text)), wants_latest, voice)


def without_framing(query: str) -> str:
    return _FRAMING.sub(" ", query)
