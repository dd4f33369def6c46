"""What a memory's wording shows, noted when it is indexed: ranking never sees the text."""

import re
from enum import IntFlag

from nearfar.text.detection import Languages
from nearfar.text.unicode import fold


class Trait(IntFlag):
    QUESTION = 1
    FIRST_PERSON = 2
    NUMBER = 4
    TIME_WORD = 8
    CHANGE = 16


# Without a question mark, a longer text is not taken for a question.
_LONGEST_BARE_QUESTION = 200
# Each but the first has a rule of its name in the language files, which one word meets.
_RULES = [(int(trait), str(trait.name).lower()) for trait in Trait if trait is not Trait.QUESTION]
_NUMBER = int(Trait.NUMBER)
_DIGIT = re.compile(r"\d")


def traits_of_token(languages: Languages, token: str) -> int:
    folded = fold(token)
    bits = _NUMBER if _DIGIT.search(folded) else 0
    for language in languages:
        for bit, rule in _RULES:
            if language.pattern(rule).search(folded):
                bits |= bit
    return bits


def is_question(languages: Languages, text: str) -> bool:
    if "?" in text or "？" in text or "؟" in text:
        return True
    if len(text) > _LONGEST_BARE_QUESTION or text.rstrip().endswith((".", "!", "！", "।")):
        return False
    folded = fold(text).strip()
    return any(language.pattern("question").search(folded) for language in languages)
