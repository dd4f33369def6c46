"""Cuts text into units, whatever its language: words, parts of codes, pairs of characters, symbols."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import regex

from nearfar.text.language import ENGLISH
from nearfar.text.unicode import IDEOGRAPHIC, UNSPACED, lower, unmarked


class Unit(NamedTuple):
    # In lower case.
    text: str
    # A word is stemmed, or dropped as a stop word. Anything else stands as it is.
    is_word: bool = False
    # One that only repeats others in another form does not add to a memory's length.
    counted: bool = True
    # The rest matter in a query. What it weighs beside a plain word:
    weight: float = 1
    # A query does not ask for it unless some memory holds it.
    optional: bool = False
    # The word that it is a part of, which will do in its place.
    whole: str = ""
    # It names one thing: a code, a file or an address.
    identifier: bool = False


_LETTERS = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]*+"
_GROUPED_NUMBER = r"(?<![\d,.])\d{1,3}(?:[,']\d\d(?=,))*+(?:[,']\d{3})++(?!\d|,\d)"
_PIECE = regex.compile(
    rf"(?P<run>[[{UNSPACED}]--\p{{P}}]+)"
    rf"|(?P<joined>{_LETTERS}(?:[-_./\\:@']++{_LETTERS})*+)(?P<sign>(?:\+\+(?!\p{{L}})|[+#](?![\w+#])))?"
    r"|(?P<symbol>\p{Regional_Indicator}{2}|[\p{Extended_Pictographic}\p{Sc}--[$©®]])",
    regex.V1,
)
# What most tokens are, and they need none of the rules below.
PLAIN_WORD = re.compile(r"[(\"]?([A-Za-z][a-z]*)[.,;:!?)\"]*")
_GROUPED = re.compile(r"\d[,']\d{3}")
_THOUSANDS = regex.compile(_GROUPED_NUMBER)
CLITIC = re.compile(rf"'(?:{'|'.join(ENGLISH.words('clitics'))})$", re.IGNORECASE)
_VERSION_MARK = re.compile(r"\b[vV](?=\d+\.\d)")
_JOINER = re.compile(r"[-_./:@]+")
_SEPARATOR = re.compile(r"[./:@]+")
# Between the words of one name, but not between figures: "1-2" is not 12.
_WITHIN_NAME = re.compile(r"(?<![\d_-])[-_]+|[-_](?!\d)")
_CODE_LIKE = re.compile(r"[\d_@]|\w\.\w")
# These look like identifiers but name no one thing: "10-year-old", "100mb", "19.99", "10:30", dates, "u.s.a".
_EVERYDAY = re.compile(r"[\d:/-]+(?:\.\d+)?(?:[a-z][a-z-]*)?|(?:[a-z]\.)+[a-z]|.{,4}")
_HASH = re.compile(r"(?=\d*[a-f])(?=[a-f]*\d)[\da-f]{7,}")
_SHORT_HASH = 7
_DOTTED_THOUSANDS = re.compile(r"[1-9]\d{,2}(?:\.\d{3})+")
_RELEASE = re.compile(r"(\d+\.\d+)\.\d+")
_ORDINAL = re.compile(r"(\d+)(?:st|nd|rd|th|s)")
_HUMP = regex.compile(r"\d+|\p{Lu}{2,}s?(?!\p{Ll})|\p{Lu}?[^\d\p{Lu}]+|\p{Lu}")
_MEANS_ALONE = regex.compile(f"[{IDEOGRAPHIC}]")
# With more, it is a random string.
_MOST_HUMPS = 8
_MOST_TAILS = 3
# A word in an unspaced script makes several units, and more of them if its characters stand for sounds.
_IDEOGRAPH_WEIGHT = 0.6
_SOUND_WEIGHT = 0.3


def pieces(token: str) -> Iterator[regex.Match[str]]:
    """Runs of unspaced script, words with whatever joins them, and symbols. `token` must be regular."""
    if _GROUPED.search(token):
        token = _THOUSANDS.sub(lambda number: number[0].replace(",", "").replace("'", ""), token)
    return _PIECE.finditer(token)


def units(found: Iterable[regex.Match[str]]) -> Iterator[Unit]:
    for piece in found:
        if run := piece["run"]:
            yield from _of_run(run)
        elif piece["symbol"]:
            yield Unit(piece[0])
        elif piece["sign"] and piece["joined"].isalpha() and len(piece["joined"]) == 1:
            yield Unit(lower(piece[0]))
        else:
            yield from _of_joined(piece["joined"])
            if piece["sign"]:
                # "Disney+", or the end of "C/C++".
                yield _alias(lower(_JOINER.split(piece["joined"])[-1] + piece["sign"]), weight=1)


def grams(run: str) -> tuple[list[str], Iterator[str]]:
    """With no spaces to go by, each character that can be a word is a unit, and so is each pair."""
    run = unmarked(run)
    return [run] if len(run) == 1 else _MEANS_ALONE.findall(run), map(str.__add__, run, run[1:])


def _of_run(run: str) -> Iterator[Unit]:
    for gram in chain(*grams(run)):
        ideographs = len(_MEANS_ALONE.findall(gram))
        if ideographs == len(gram):
            yield Unit(gram, weight=_IDEOGRAPH_WEIGHT)
        else:
            # A pair of both kinds is mostly a word's edge and a particle, which an answer need not share.
            yield Unit(gram, weight=_SOUND_WEIGHT, optional=ideographs > 0)


def _alias(text: str, weight: float = 0.5) -> Unit:
    return Unit(text, is_word=text.isalpha(), counted=False, weight=weight, optional=True)


def _of_joined(written: str) -> Iterator[Unit]:
    """A path, an address or a name such as `user_profile.py`: whole, by its ends, and word by word."""
    written = _VERSION_MARK.sub("", CLITIC.sub("", written)).replace("\\", "/")
    words = _JOINER.split(written)
    if len(words) == 1:
        yield from _of_word(written, alone=True)
        return
    joined = lower(written)
    whole = _WITHIN_NAME.sub("", joined)
    if _CODE_LIKE.search(joined):
        yield Unit(whole, is_word=whole.isalpha(), identifier=not _EVERYDAY.fullmatch(joined))
    elif whole.isalpha():
        yield _alias(whole)
    yield from map(_alias, dict.fromkeys(_shorter_forms(joined, whole)))
    for word in words:
        for unit in _of_word(word, alone=False):
            yield unit._replace(whole=whole) if whole.isalpha() and not unit.whole else unit


def _shorter_forms(joined: str, whole: str) -> Iterator[str]:
    if _DOTTED_THOUSANDS.fullmatch(whole):
        yield whole.replace(".", "")
    elif release := _RELEASE.fullmatch(whole):
        yield release[1]
    elif len(names := _SEPARATOR.split(joined)) > 1:
        steps = re.split("[/@:]+", whole)
        tails = ("/".join(steps[start:]) for start in range(max(1, len(steps) - _MOST_TAILS), len(steps)))
        yield from (tail for tail in tails if _SEPARATOR.search(tail))
        # The file of "session.py:42".
        yield from (step for step in steps[:-1] if "." in step)
        yield from (_WITHIN_NAME.sub("", name) for name in names if "_" in name or "-" in name)


def _of_word(written: str, *, alone: bool) -> Iterator[Unit]:
    """A word, and its parts if capitals or figures divide it: `maxRetryBudget`, "32GB"."""
    word = lower(written)
    if "'" in word:
        if word not in ENGLISH.stop_words:
            for part in filter(None, written.split("'")):
                yield from _of_word(part, alone=False)
    elif word.isdecimal() or (word.isalpha() and written[1:] == word[1:]):
        yield Unit(word, is_word=not word.isdecimal())
    elif _HASH.fullmatch(word):
        # Commits are named by any length of their hash.
        yield Unit(word[:_SHORT_HASH], identifier=alone)
        if len(word) > _SHORT_HASH:
            yield _alias(word, weight=1)
    else:
        ordinal = _ORDINAL.fullmatch(word)
        parts = [ordinal[1]] if ordinal else list(map(lower, _HUMP.findall(written)))
        has_figure = any(map(str.isdecimal, parts))
        is_code = has_figure or len(parts) > 2 or (written[:2].islower() and len(parts) > 1)
        identifier = alone and is_code and not _EVERYDAY.fullmatch(word)
        if parts == [word] or len(parts) > (3 if has_figure else _MOST_HUMPS):
            yield Unit(word, is_word=not has_figure, identifier=identifier)
            return
        yield Unit(word, is_word=not has_figure, weight=0.5, optional=True, identifier=identifier)
        for part in parts:
            yield Unit(part, not part.isdecimal(), counted=False, weight=1 / len(parts), whole=word)
