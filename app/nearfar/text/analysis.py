"""Text to terms, the same way for memories and queries. A term is known by a 64-bit hash of its spelling."""

import re
import threading
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import regex
import Stemmer
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from nearfar.text.irregular import BASE_OF
from nearfar.text.unicode import normalized

# Raise the number whenever the same text would give other terms or columns: snapshots are then rebuilt.
ANALYSIS_VERSION = f"4/{Stemmer.version()}/{unicodedata.unidata_version}"

Terms = NDArray[np.uint64]
Read = TypeVar("Read")

STOP_WORDS = frozenset(
    """a about above after again against all am an and any are as at be because been before being below
    between both but by can could did do does doing down during each few for from further had has have
    having he her here hers herself him himself his how i if in into is it its itself just me more
    most my myself no nor not now of off on once only or other our ours ourselves out over own same
    she should so some such than that the their theirs them themselves then there these they this
    those through to too under until up very was we were what when where which while who whom why will
    with would you your yours yourself yourselves aren't can't couldn't didn't doesn't don't hadn't
    hasn't haven't isn't shouldn't wasn't weren't won't wouldn't""".split()  # noqa: SIM905
)

_SINGLES = r"\p{Han}\p{Hangul}"
_UNSPACED = _SINGLES + r"\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]*+"
_PIECE = regex.compile(rf"([[{_UNSPACED}]--\p{{P}}]+)|({_WORD}(?:[-_./:@']++{_WORD})*+)", regex.V1)
_JOINER = regex.compile(r"[-_./:@]+")
_IDENTIFIER = regex.compile(r"[\d_@]|\w\.\w")
# These look like identifiers but name no one thing: "10-year-old", "100mb", "19.99", "10:30", dates, "u.s.a".
_EVERYDAY = re.compile(r"[\d:/-]+(?:\.\d+)?(?:[a-z][a-z-]*)?|(?:[a-z]\.)+[a-z]|.{,4}")
_MAY_HOLD_IDENTIFIER = re.compile(r"[\d_@]|\.\w")
_ANY_UNSPACED = regex.compile(f"[{_UNSPACED}]")
_CLITIC = regex.compile(r"'(?:s|m|d|re|ve|ll)$")
_MEANS_ALONE = regex.compile(f"[{_SINGLES}]")
# Marks are dropped only where people leave them out; in Thai, Hindi or kana they make another word.
_OPTIONAL_MARKS = regex.compile(
    r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}])\p{Mn}+|[\u00ad\ufe0f]"
)

_stemmer = Stemmer.Stemmer("english", 0)
_stemming = threading.Lock()


def fold(text: str) -> str:
    """Without case, width or accents."""
    if text.isascii():
        return text.lower()
    decomposed = normalized("NFKD", normalized("NFKD", text).casefold())
    return normalized("NFC", _OPTIONAL_MARKS.sub("", decomposed)).replace("’", "'")


def spellings(text: str) -> Iterator[str]:
    for unspaced, joined in _PIECE.findall(fold(text)):
        if unspaced:
            yield from _grams(unspaced)
            continue
        joined = _CLITIC.sub("", joined)
        words = _JOINER.split(joined)
        if len(words) > 1 and _IDENTIFIER.search(joined):
            yield joined
        for word in words:
            if word not in STOP_WORDS:
                parts = [BASE_OF.get(part, part) for part in word.split("'") if part]
                with _stemming:
                    stems = _stemmer.stemWords(parts)
                yield from stems


def _grams(run: str) -> Iterator[str]:
    """With no spaces to go by, each pair of characters is a term, and so is one that can be a word."""
    yield from [run] if len(run) == 1 else _MEANS_ALONE.findall(run)
    yield from map(str.__add__, run, run[1:])


class TokenCache(dict[str, Read]):
    """What lies between spaces recurs, so most of a text is analysed by look-up."""

    _MOST = 40_000
    _LONGEST = 24

    def __init__(self, read: Callable[[str], Read]) -> None:
        self._read = read

    def __missing__(self, token: str) -> Read:
        found = self._read(token)
        if len(token) <= self._LONGEST:
            if len(self) >= self._MOST:
                self.clear()
            self[token] = found
        return found


def _hashed(spelt: Iterable[str]) -> bytes:
    return b"".join([xxh3_64_digest(spelling.encode()) for spelling in spelt])


_terms_of_token = TokenCache(lambda token: _hashed(spellings(token))).__getitem__


def _packed(text: str) -> bytes:
    return b"".join(map(_terms_of_token, text.split()))


def terms(text: str) -> Terms:
    """In the order of the text, with repeats."""
    return np.frombuffer(_packed(text), np.uint64)


def terms_of_each(texts: Sequence[str]) -> tuple[Terms, NDArray[np.int32]]:
    """All the texts' terms end to end, and how many each has."""
    packed = [_packed(text) for text in texts]
    lengths = np.fromiter(map(len, packed), np.int32, len(packed)) // 8
    return np.frombuffer(b"".join(packed), np.uint64), lengths


def identifiers(text: str) -> Terms:
    """The distinct terms that stand for a code, a file name or an address."""
    found = [
        spelling
        for token in (text.split() if _MAY_HOLD_IDENTIFIER.search(text) else ())
        if _MAY_HOLD_IDENTIFIER.search(token)
        for spelling in _whole_identifiers(token)
    ]
    return np.frombuffer(_hashed(dict.fromkeys(found)), np.uint64)


def _whole_identifiers(token: str) -> Iterator[str]:
    for _, joined in _PIECE.findall(fold(token)):
        if _IDENTIFIER.search(joined) and not _EVERYDAY.fullmatch(whole := next(spellings(joined), "")):
            yield whole


def is_unspaced(text: str) -> bool:
    """Whether it starts in a script whose words, or their endings, are not set off by spaces."""
    return bool(_ANY_UNSPACED.match(text))
