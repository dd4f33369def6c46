"""Characters made alike, in a time that grows only with the text."""

import unicodedata
from typing import Literal

import regex

# Scripts whose words, or their endings, are not set off by spaces. In the first, a character can be a word.
IDEOGRAPHIC = r"\p{Han}\p{Hangul}"
UNSPACED = IDEOGRAPHIC + r"\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_ANY_UNSPACED = regex.compile(f"[{UNSPACED}]")

# Normalising sorts each run of marks in quadratic time. Unicode's "stream-safe" text has at most 30 in a row.
_MARK = r"[\p{M}\uff9e\uff9f]"
_SURPLUS_MARKS = regex.compile(rf"({_MARK}{{30}}){_MARK}+")
_TOO_SHORT_TO_MATTER = 200

# Soft hyphens, joiners, marks of direction, variation selectors and Arabic's stretching stroke.
_INVISIBLE = regex.compile(r"[\u00ad\u200d-\u200f\u2060\u0640\ufe00-\ufe0f\ufeff]+")
# Signs that would be spelt out and run into the word before: two Arabic blessings, and "TM".
_ORNAMENTS = regex.compile("[\ufdfa\ufdfb™]+")
_FOREIGN_DIGIT = regex.compile(r"[^\D0-9]")
# Marks are dropped only where people leave them out; in Thai, Hindi or kana they make another word.
_OPTIONAL_MARKS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}])\p{Mn}+")
# Letters that have no mark to drop but are typed as others, and katakana as hiragana.
_TYPED_AS = (
    str.maketrans("øłđðħıςىیکة", "olddhiσييكه")
    | str.maketrans({"æ": "ae", "œ": "oe", "þ": "th", "ß": "ss"})
    | {katakana: katakana - ord("ァ") + ord("ぁ") for katakana in range(ord("ァ"), ord("ヶ") + 1)}
)


def normalized(form: Literal["NFC", "NFKC", "NFKD"], text: str) -> str:
    if len(text) > _TOO_SHORT_TO_MATTER and not text.isascii():
        text = _SURPLUS_MARKS.sub(r"\1", text)
    return unicodedata.normalize(form, text)


def regular(text: str) -> str:
    """With one width, one apostrophe and one set of digits, and nothing invisible."""
    if text.isascii():
        return text
    text = normalized("NFKC", _ORNAMENTS.sub(" ", _INVISIBLE.sub("", text))).replace("’", "'")
    return _FOREIGN_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], 0)), text)


def lower(text: str) -> str:
    """Turkish's dotted capital becomes a plain "i"."""
    return text.lower().replace("i\u0307", "i")


def unmarked(text: str) -> str:
    """Lower-case text as it is typed in haste: without accents, and in one kind of kana."""
    if text.isascii():
        return text
    return normalized("NFC", _OPTIONAL_MARKS.sub("", normalized("NFKD", text))).translate(_TYPED_AS)


def fold(text: str) -> str:
    """Without case, width or accents."""
    return text.lower() if text.isascii() else unmarked(lower(regular(text)))


def is_unspaced(text: str) -> bool:
    """Whether it starts in such a script."""
    return not text.isascii() and bool(_ANY_UNSPACED.match(text))
