"""Unicode normalisation in a time that grows only with the text."""

import unicodedata
from typing import Literal

import regex

# Normalising sorts each run of marks in quadratic time. Unicode's "stream-safe" text has at most 30 in a row.
_MARK = r"[\p{M}\uff9e\uff9f]"
_SURPLUS_MARKS = regex.compile(rf"({_MARK}{{30}}){_MARK}+")
_TOO_SHORT_TO_MATTER = 200


def normalized(form: Literal["NFC", "NFKC", "NFKD"], text: str) -> str:
    if len(text) > _TOO_SHORT_TO_MATTER and not text.isascii():
        text = _SURPLUS_MARKS.sub(r"\1", text)
    return unicodedata.normalize(form, text)
