"""What a memory's wording shows, noted when it is indexed: ranking never sees the text."""

import re
from collections.abc import Sequence
from enum import IntFlag

import numpy as np
from numpy.typing import NDArray

from nearfar.text.analysis import TokenCache


class Trait(IntFlag):
    QUESTION = 1
    FIRST_PERSON = 2
    NUMBER = 4
    TIME_WORD = 8


# A long text has every trait anyway.
_CHARACTERS_READ = 4000

_WORDS = {
    Trait.FIRST_PERSON: "i me my mine we us our",
    Trait.NUMBER: r"\d+ two three four five six seven eight nine ten eleven twelve twenty thirty forty fifty "
    "hundred thousand dozen twice half",
    Trait.TIME_WORD: "yesterday today tonight tomorrow ago last since recently morning night weeks? weekend "
    "months? years? (?:mon|tues|wednes|thurs|fri|satur|sun)day january february march april june july august "
    "september october november december",
}
_PATTERNS = [(int(trait), re.compile(words.replace(" ", "|"))) for trait, words in _WORDS.items()]
_PIECE = re.compile(r"\d+|[^\W\d_]+")


def _read_token(token: str) -> int:
    pieces = _PIECE.findall(token.lower())
    return sum(bit for bit, pattern in _PATTERNS if any(map(pattern.fullmatch, pieces)))


_traits_of_token = TokenCache(_read_token).__getitem__


def _traits(text: str) -> int:
    bits = int(Trait.QUESTION) if "?" in text or "？" in text or "؟" in text else 0
    for found in set(map(_traits_of_token, text[:_CHARACTERS_READ].split())):
        bits |= found
    return bits


def traits_of_each(texts: Sequence[str]) -> NDArray[np.uint8]:
    return np.fromiter(map(_traits, texts), np.uint8, len(texts))
