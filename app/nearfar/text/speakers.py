"""Finds the speakers whom a query names, at a cost that does not grow with their number."""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from nearfar.text.analysis import STOP_WORDS, fold, is_unspaced

ASSISTANT_ROLES = ("assistant", "ai", "bot", "agent", "model")
_ROLES = frozenset((*ASSISTANT_ROLES, "user", "human", "system", "tool"))
# Capitalised, these are still more often the calendar's or the grammar's.
_DOUBTFUL = STOP_WORDS | {"may", "april", "june", "august"}
_SPEECH = frozenset(
    """say says said tell tells told ask asks asked answer answered reply replied mention mentioned suggest
    suggested recommend recommended write wrote explain explained""".split()  # noqa: SIM905
)
_BEFORE_A_SUBJECT = frozenset(("did", "does", "has"))
# After one of these, "bill" is a noun or a verb.
_BEFORE_A_WORD = frozenset(("a", "an", "the", "my", "our", "your", "this", "to", "i", "we", "you"))

_WORD = re.compile(r"[^\s!-,./:-@\[-^`{-~’“”、。，？！]+")
_CHARACTERS_READ = 600
_LONGEST_NAME = 3
_LONGEST_UNSPACED_NAME = 8
# A first name that more speakers share names none of them.
_MOST_NAMESAKES = 8


class Mention(NamedTuple):
    # Folded.
    name: str
    speakers: list[int]


class Names:
    """Speakers by their whole name and by its first word. One who has left stays until a compaction."""

    def __init__(self, names: dict[int, str]) -> None:
        self._speakers: dict[str, set[int]] = {}
        self._first_words: set[str] = set()
        self._any_unspaced = False
        self.add(names)

    def add(self, names: dict[int, str]) -> None:
        for code, name in names.items():
            words = _WORD.findall(fold(name))
            if not any(map(str.isalpha, "".join(words[:1]))):
                continue
            self._first_words.add(words[0])
            self._any_unspaced |= is_unspaced(words[0])
            for alias in (words[0], " ".join(words)):
                self._speakers.setdefault(alias, set()).add(code)

    def assistants(self, live: Container[int]) -> list[int]:
        return [code for role in ASSISTANT_ROLES if role in self._speakers for code in self._live(role, live)]

    def mentions(self, query: str, live: Container[int]) -> list[Mention]:
        """In the order of the query."""
        if not self._speakers:
            return []
        written = _WORD.findall(query[:_CHARACTERS_READ])
        words = list(map(fold, written))
        if not self._any_unspaced and self._first_words.isdisjoint(words):
            return []
        found = list(self._spaced(written, words))
        if self._any_unspaced:
            found += [name for word in words for name in self._unspaced(word)]
        mentions = (Mention(name, self._live(name, live)) for name in dict.fromkeys(found))
        return [mention for mention in mentions if mention.speakers]

    def _live(self, alias: str, live: Container[int]) -> list[int]:
        codes = self._speakers[alias]
        if len(codes) > _MOST_NAMESAKES**2:
            return []
        present = sorted(code for code in codes if code in live)
        return present if len(present) <= _MOST_NAMESAKES else []

    def _spaced(self, written: list[str], words: list[str]) -> Iterator[str]:
        for at, word in enumerate(words):
            if word in self._first_words:
                longer = (" ".join(words[at : at + size]) for size in range(_LONGEST_NAME, 0, -1))
                name = next(alias for alias in longer if alias in self._speakers)
                if name != word or _is_a_name_here(written, words, at):
                    yield name

    def _unspaced(self, run: str) -> Iterator[str]:
        at = 0
        while at < len(run):
            longer = (run[at : at + size] for size in range(_LONGEST_UNSPACED_NAME, 1, -1))
            name = next((alias for alias in longer if alias in self._speakers), "")
            if len(name) > 1 and is_unspaced(name):
                yield name
            at += len(name) or 1


def _is_a_name_here(written: list[str], words: list[str], at: int) -> bool:
    word, before, after = words[at], words[at - 1] if at else "", words[at + 1] if at + 1 < len(words) else ""
    capital = written[at][0].isupper()
    if word in _ROLES:
        return after in _SPEECH
    if word in _DOUBTFUL:
        return capital and (after in _SPEECH or after == "s" or before in _BEFORE_A_SUBJECT)
    return (capital and at > 0) or after in _SPEECH or (before if at else after) not in _BEFORE_A_WORD
