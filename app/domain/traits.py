"""What a memory's wording shows, noted when it is indexed: ranking never sees the text."""

from enum import IntFlag


class Trait(IntFlag):
    QUESTION = 1
    FIRST_PERSON = 2
    NUMBER = 4
    TIME_WORD = 8
    # These two are not stored: they change with the rows around it.
    TURN = 16
    OPENING = 32
