"""A language's forms for naming a time, compiled from the `[time]` table of its file."""

from collections.abc import Iterable
from functools import cache, cached_property

import regex

from nearfar.text.language import PERIOD_UNITS, Language, any_of
from nearfar.text.unicode import unmarked

FORMS = ("period", "ago", "trailing", "weekday", "season", "date", "whole_year")
# For a language that writes the day before the month. `<within>` comes before a month or a year alone.
_USUAL_FORMS = {
    "period": "<period>",
    "date": [
        r"<day>(?:\.|er|º)? (?:de )?<month>(?: (?:de )?<year>)?",
        "<month> (?:de )?<year>",
        "<within><month>",
    ],
    "whole_year": r"<within><year>(?![-/.,]\d)",
}
_UNITS = ("day", "week", "month", "year")
_SLOT = regex.compile(r"(?<!\?P)<([a-z_]+)>")
_WORD = regex.compile(r"[\p{L}\p{M}]+|\d+")
_YEARS = [str(year) for year in range(1900, 2100)]
_NO_NUMERAL_BEFORE = r"(?<![\d.,一二三四五六七八九十百千万億])"


class Rule:
    def __init__(self, form: str, source: str, needs: frozenset[str] | None) -> None:
        self.form = form
        self._source = source
        # A text without one of these words cannot match, so most queries try no pattern at all.
        self.needs = needs

    @cached_property
    def pattern(self) -> regex.Pattern[str]:
        return regex.compile(self._source)


class TimeRules:
    def __init__(self, language: Language) -> None:
        self._language = language
        # A calendar period, and how many of them back it lies.
        self.periods = {
            phrase: (unit, back) for unit in PERIOD_UNITS for phrase, back in self._numbered(unit).items()
        }
        self.units = {word: _UNITS[place] for word, place in self._numbered("units").items()}
        self.counts = {word: place + 1 for word, place in self._numbered("counts").items()}
        self.few = self._numbered("few")
        self.months = {word: place + 1 for word, place in self._numbered("months").items()}
        self.weekdays = self._numbered("weekdays")
        # The month in which each begins, in the northern hemisphere.
        self.seasons = {word: 3 * place + 3 for word, place in self._numbered("seasons").items()}

        table = _USUAL_FORMS | language.data["time"]
        before, _, after = table.get("since", "(?!)").partition("<cue>")
        self._since = regex.compile(rf"(?<=\b{before})" if before else ""), regex.compile(after)
        self.rules = [
            self._rule(form, template)
            for form in FORMS
            for template in ([table[form]] if isinstance(table.get(form), str) else table.get(form, ()))
        ]

    def runs_to_now(self, cue: regex.Match[str]) -> bool:
        before, after = self._since
        return bool(before.match(cue.string, cue.start()) and after.match(cue.string, cue.end()))

    def _numbered(self, key: str) -> dict[str, int]:
        """With and without accents."""
        written = self._language.numbered(key)
        return {unmarked(phrase): place for phrase, place in written.items()} | written

    def _rule(self, form: str, template: str) -> Rule:
        source = _SLOT.sub(lambda slot: self._slots[slot[1]], template)
        if not self._language.spaced:
            return Rule(form, source, None)
        vocabularies: dict[str, Iterable[str]] = {
            "period": self.periods,
            "unit": self.units,
            "weekday": self.weekdays,
            "season": self.seasons,
            "month": self.months,
            "year": _YEARS,
        }
        phrases = next(words for slot, words in vocabularies.items() if f"<{slot}>" in template)
        needs = frozenset(words_in(phrase)[-1] for phrase in phrases)
        # A form that runs a suffix into its word is tried on every text.
        return Rule(form, rf"\b{source}\b", None if "<unit>(?:" in template else needs)

    @cached_property
    def _slots(self) -> dict[str, str]:
        def periods_of(wanted: str) -> str:
            return any_of(phrase for phrase, (unit, _) in self.periods.items() if unit == wanted)

        alone = r"(?<!\d[.,])" if self._language.spaced else _NO_NUMERAL_BEFORE
        return {
            "period": f"(?P<period>{any_of(self.periods)})",
            "which_week": f"(?P<period>{periods_of('week')})",
            "which_year": f"(?P<period>{periods_of('year')})",
            "count": rf"{alone}(?P<count>\d{{1,4}}|{any_of((*self.counts, *self.few))})",
            "unit": f"(?P<unit>{any_of(self.units)})",
            "weekday": f"(?P<weekday>{any_of(self.weekdays)})",
            "season": f"(?P<season>{any_of(self.seasons)})",
            "month": f"(?P<month>{any_of(self.months)})",
            "month_number": r"(?<!\d)(?P<month>\d\d?)",
            "day": r"(?P<day>\d\d?)",
            "year": rf"{alone}(?P<year>(?:19|20)\d\d)",
            "within": rf"(?<=\b(?:{self._language.data['time'].get('within', '(?!)')}) )",
        }


def words_in(text: str) -> list[str]:
    return _WORD.findall(text)


time_rules = cache(TimeRules)
