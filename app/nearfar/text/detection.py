"""Tells languages apart by their scripts, their commonest words and their spelling.

It counts in whole numbers and reads only the language files, so every replica decides alike. A few words
often show no language at all; `query.py` makes up for a wrong guess.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import regex

from nearfar.text.language import ENGLISH, PERIOD_UNITS, UNKNOWN, Language, TokenCache, language, written_in
from nearfar.text.splitting import CLITIC
from nearfar.text.unicode import IDEOGRAPHIC, lower, regular

# The language of a text's Latin letters, then one for each other script in it that has any.
Languages = tuple[Language, ...]

_CHARACTERS_READ = 400
_MOST_SAMPLES = 20
_TELLTALES = frozenset(ENGLISH.words("telltales"))
_LOOKALIKES, _BORROWED = frozenset(ENGLISH.words("lookalikes")), frozenset(ENGLISH.words("borrowed"))
_ENGLISH_TOO = ENGLISH.stop_words.union(_LOOKALIKES, _BORROWED, ENGLISH.numbered("months"))
_IS_STOP_WORD = (ENGLISH.stop_words | _TELLTALES).__contains__
_BEYOND_ASCII = re.compile(r"[^\W\x00-\x7f]")
_JUST_ENGLISH = (ENGLISH,)

_ALPHABETS = (
    "Latin",
    "Cyrillic",
    "Arabic",
    "Devanagari",
    "Greek",
    "Armenian",
    "Tamil",
    "Hebrew",
    "Hangul",
    "Han",
)
_SCRIPT = regex.compile(
    "|".join(
        (r"(?P<Kana>[\p{Hiragana}\p{Katakana}]+)", *(rf"(?P<{name}>\p{{{name}}}+)" for name in _ALPHABETS))
    )
)
# Not part of a path, an address or an identifier.
_PROSE = regex.compile(r"[^\w/\\@#$<=-]*+([\p{L}\p{M}]++(?:['-][\p{L}\p{M}]++)*+)\W*+")
# Code is read as English.
_CODE = re.compile(r"[=_{]|\w[(\[]")
_LETTERS = regex.compile(
    rf"([{IDEOGRAPHIC}\p{{Hiragana}}\p{{Katakana}}]+)|(\p{{Latin}}+)|\p{{L}}[\p{{L}}\p{{M}}]*"
)

# What one of a language's commonest words counts for. A telling spelling, or a name, counts for half.
_WORD = 4
# How far a language must lead English, by how much proof it has.
_LEAD_NEEDED = (16, 7, 4, 4, 1)


class _Clue(NamedTuple):
    language: Language
    fit: int
    # The part of `fit` that English text would not show.
    proof: int


def is_english(text: str) -> bool:
    """Whether the text is mostly English, or in no language at all, such as code or figures."""
    latin = languages_of(text)[0]
    if latin not in (ENGLISH, UNKNOWN):
        return False
    if text.isascii() or not _BEYOND_ASCII.search(text, 0, 10 * _CHARACTERS_READ):
        return True
    plain = accented = foreign = 0
    for run in _LETTERS.finditer(regular(text[: 10 * _CHARACTERS_READ])):
        word = run[0]
        if run[1]:
            # Such a character says as much as three letters.
            foreign += 3 * len(word)
        elif word.isascii() or len(word) == 1 or lower(word) in _ENGLISH_TOO:
            # A lone Greek letter is mathematics.
            plain += len(word)
        elif run[2]:
            accented += len(word)
        else:
            foreign += len(word)
    # An English sentence may quote a foreign phrase. Bare keywords beside one are more likely borrowed by it.
    if latin is ENGLISH:
        return 2 * foreign <= plain + accented
    return 5 * foreign <= plain + accented and accented <= plain


def is_english_throughout(text: str) -> bool:
    """A long text may change its language on the way. It is not English if a fifth of it is not."""
    if len(text) < 2 * _CHARACTERS_READ:
        return is_english(text)
    count = min(len(text) // _CHARACTERS_READ, _MOST_SAMPLES)
    starts = (at * (len(text) - _CHARACTERS_READ) // (count - 1) for at in range(count))
    return 5 * sum(not is_english(text[start : start + _CHARACTERS_READ]) for start in starts) < count


def doubtful_words(text: str, *, expecting_others: bool = False) -> list[str]:
    """The longer words of a text that passes for English, if it does so only for want of proof."""
    head = text[:_CHARACTERS_READ]
    if _is_plainly_english(head) or _CODE.search(head):
        return []
    tokens = regular(head).split()
    fits = _tally(tokens)[0]
    english = fits.pop(ENGLISH, 0)
    lead = max(fits.values(), default=0) - english
    if lead < (0 if expecting_others else _WORD):
        return []
    return [prose[1] for prose in map(_PROSE.fullmatch, tokens) if prose and len(prose[1]) > 3]


def _is_plainly_english(head: str) -> bool:
    words = head.lower().split()
    return not _TELLTALES.isdisjoint(words) and 4 * sum(map(_IS_STOP_WORD, words)) >= len(words)


def languages_of(text: str) -> Languages:
    head = text[:_CHARACTERS_READ]
    if head.isascii() or not _BEYOND_ASCII.search(head):
        return _JUST_ENGLISH if _is_plainly_english(head) else (_of_latin(regular(head).split()),)
    head = regular(head)
    tokens = head.split()
    scripts = {run.lastgroup or "" for run in _SCRIPT.finditer(head)}
    if "Kana" in scripts:
        scripts.discard("Han")
    others = [_best_fit(written_in(script), tokens) for script in sorted(scripts - {"Latin"})]
    if "Han" in scripts:
        # With no kana, it may still be Japanese.
        others.append(language("ja"))
    if others:
        tokens = [token for token in tokens if script_of(token) == "Latin"]
    return (_of_latin(tokens), *others)


def script_of(word: str) -> str:
    """Of its first letter in a script that some language file names; empty if it has none."""
    if word.isascii():
        return "Latin"
    found = _SCRIPT.search(word)
    return (found and found.lastgroup) or ""


def _tally(tokens: list[str]) -> tuple[dict[Language, int], dict[Language, int]]:
    fits: dict[Language, int] = defaultdict(int)
    proofs: dict[Language, int] = defaultdict(int)
    # The first word's capital does not make it a name.
    for token in {*(first.lower() if first.istitle() else first for first in tokens[:1]), *tokens[1:]}:
        for each, fit, proof in _clues_of_token(token):
            fits[each] += fit
            proofs[each] += proof
    return fits, proofs


def _best_fit(rivals: Languages, tokens: list[str]) -> Language:
    return max(rivals, key=_tally(tokens)[0].__getitem__) if len(rivals) > 1 else rivals[0]


def _of_latin(tokens: list[str]) -> Language:
    """English, unless another language both fits better and shows what English would not."""
    fits, proofs = _tally(tokens)
    english, most = fits[ENGLISH], max(fits.values())
    if most > english and 8 * most >= _WORD * len(set(tokens)):
        best = max((each for each in written_in("Latin") if fits[each] == most), key=proofs.__getitem__)
        lead = most - english
        if lead >= _LEAD_NEEDED[min(proofs[best], _WORD)]:
            return best
    return ENGLISH if english else UNKNOWN


def _clues(token: str) -> tuple[_Clue, ...]:
    if not (prose := _PROSE.fullmatch(token)):
        return (_Clue(ENGLISH, _WORD // 2, 0),) if _CODE.search(token) else ()
    written, script = prose[1], script_of(prose[1])
    if written != token:
        return _clues_of_token(written)
    word, known, capital = lower(written), _known_words(script), lower(written) != written
    # "L'ami" and "est-ce" count by their parts, "don't" as it stands, and "Ana's" by the name.
    parts = [word] if word in known else re.split("['-]", CLITIC.sub("", word))
    clues = [
        _Clue(each, _WORD // 2, 0)
        if each is not ENGLISH and ("-" in word or (capital and part in each.stop_words))
        else _clue_of_word(part, each)
        for part in parts
        for each in known.get(part, ())
    ]
    if word not in _ENGLISH_TOO:
        proof = 0 if capital else 1 if word.isascii() else _WORD // 2
        clues += [_Clue(each, _WORD // 2, proof) for each, sign in _spellings(script, "signs") if sign(word)]
        if len(word) > 3 and not capital and word not in known:
            clues += [
                _Clue(each, _WORD // 2, 0) for each, ends in _spellings(script, "endings") if ends(word)
            ]
    return _shared(tuple(clues))


@lru_cache(maxsize=1024)
def _shared(clues: tuple[_Clue, ...]) -> tuple[_Clue, ...]:
    """Most words give the same few clues, which need be held only once."""
    return clues


def _clue_of_word(word: str, of: Language) -> _Clue:
    if word in _LOOKALIKES:
        return _Clue(of, _WORD if of is ENGLISH else _WORD // 2, 0)
    # Many a month is someone's name: "Marta", "Julio".
    if word in _BORROWED or (word.isascii() and word not in of.stop_words and word in of.numbered("months")):
        return _Clue(of, _WORD, 1)
    short = word.isascii() and len(word) <= 2
    return _Clue(of, _WORD, 0 if word in _ENGLISH_TOO else _WORD // 2 * (len(word) - 1) if short else _WORD)


_clues_of_token: Callable[[str], tuple[_Clue, ...]] = TokenCache(_clues, 10_000).__getitem__


@cache
def _known_words(script: str) -> dict[str, list[Language]]:
    known = defaultdict(list)
    for each in written_in(script):
        times = (
            phrase for key in (*PERIOD_UNITS, "units", "months", "weekdays") for phrase in each.numbered(key)
        )
        for word in each.stop_words | {word for phrase in times for word in phrase.split() if len(word) > 3}:
            known[word].append(each)
    return dict(known)


@cache
def _spellings(script: str, key: str) -> list[tuple[Language, Callable[[str], object]]]:
    return [(each, re.compile(each.data[key]).search) for each in written_in(script) if key in each.data]
