"""What a memory's wording shows, noted when it is indexed: ranking never sees the text."""

from enum import IntFlag


class Trait(IntFlag):
    QUESTION = 1
    FIRST_PERSON = 2
    NUMBER = 4
    TIME_WORD = 8
