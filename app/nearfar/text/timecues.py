"""Finds the stretches of past time that a query names: "last week", "in March 2023", "3日前".

A cue only nudges scores, yet a false one nudges the wrong rows, so a bare number or a bare "may" is never
one. Neither is a time to come: no memory is dated then.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import islice
from typing import Literal

from regex import Match

from nearfar.domain.moments import EARLIEST, LATEST, SECOND, to_datetime
from nearfar.text.detection import Languages
from nearfar.text.language import ENGLISH, UNKNOWN
from nearfar.text.time_rules import TimeRules, time_rules, words_in
from nearfar.text.unicode import lower, regular

MAX_CUES = 4
_MAX_MENTIONS = 16
_MAX_YEARS_BACK = 100
_DAY = timedelta(days=1)
_DAYS_IN = {"day": 1, "week": 7, "month": 30.44, "year": 365.25}

Parts = dict[str, str]  # What stood in each slot of a form.
Days = tuple[date, date]  # The first day, and the day after the last.


@dataclass(frozen=True, slots=True)
class TimeCue:
    """The words that named a time, and the range `start <= t < end` as moments."""

    text: str
    start: int
    end: int
    # Counted back from now, so the same words in an older memory meant another time.
    relative: bool
    # Set where it is all the time before or after the one that was named.
    open_end: Literal["before", "after"] | None = None
    # It starts after today, so its memories are those that point to it.
    ahead: bool = False


def find_cues(query: str, languages: Languages, *, now: int, zone: tzinfo) -> tuple[TimeCue, ...]:
    """The query's cues in order, counted from the moment `now` on the calendar of `zone`."""
    text = " ".join(lower(regular(query)).split())
    held = set(words_in(text))
    # English is read in any text: it has the dates that are all figures.
    readers = dict.fromkeys(each for each in (*languages, ENGLISH) if each is not UNKNOWN)
    mentions = [
        (found, rule.form, words)
        for words in map(time_rules, readers)
        for rule in words.rules
        if rule.needs is None or not rule.needs.isdisjoint(held)
        for found in islice(rule.pattern.finditer(text), _MAX_MENTIONS)
    ]
    # Where two readings overlap, the one that starts first wins, then the longer.
    mentions.sort(key=lambda mention: (mention[0].start(), -mention[0].end()))
    cues: list[TimeCue] = []
    read_to = 0
    for found, form, words in mentions:
        if found.start() >= read_to:
            read_to = found.end()
            if cue := _cue(found, form, words, now, zone):
                cues.append(cue)
    return tuple(dict.fromkeys(cues))[:MAX_CUES]


def _cue(found: Match[str], form: str, words: TimeRules, now: int, zone: tzinfo) -> TimeCue | None:
    try:
        today = to_datetime(now).astimezone(zone).date()
        days = _READERS[form](found.groupdict(), words, today)
        if days is None or days[0] > today:
            return None
        first, after = days
        if words.runs_to_now(found):
            after = today + _DAY
        start, end = (_midnight(day, zone) for day in (first, after))
    except (ValueError, OverflowError):  # 30 February, or off either end of the calendar.
        return None
    return TimeCue(found[0], start, end, relative=form in ("period", "ago", "trailing"))


def _midnight(day: date, zone: tzinfo) -> int:
    return min(max(round(datetime.combine(day, time(), zone).timestamp()) * SECOND, EARLIEST), LATEST)


def _months(year: int, month: int, count: int = 1) -> Days:
    first, after = (divmod(year * 12 + month - 1 + step, 12) for step in (0, count))
    return date(first[0], first[1] + 1, 1), date(after[0], after[1] + 1, 1)


def _calendar_period(unit: str, back: int, today: date) -> Days:
    if unit == "year":
        return _months(today.year - back, 1, 12)
    if unit == "month":
        return _months(today.year, today.month - back)
    if unit == "day":
        return today - back * _DAY, today - (back - 1) * _DAY
    monday = today - (today.weekday() + 7 * back) * _DAY
    return monday + (5 if unit == "weekend" else 0) * _DAY, monday + 7 * _DAY


def _period(parts: Parts, words: TimeRules, today: date) -> Days:
    return _calendar_period(*words.periods[parts["period"]], today)


def _distance(parts: Parts, words: TimeRules) -> tuple[float, float] | None:
    """A count of units in days, and how far off the speaker may be."""
    count, unit = parts["count"] or "1", _DAYS_IN[words.units[parts["unit"]]]
    if count in words.few:
        return 3 * unit, 2 * unit
    days = (int(count) if count.isdecimal() else words.counts[count]) * unit
    return (days, unit / 2) if days <= _MAX_YEARS_BACK * _DAYS_IN["year"] else None


def _ago(parts: Parts, words: TimeRules, today: date) -> Days | None:
    if not (distance := _distance(parts, words)):
        return None
    days, slack = map(int, distance)
    return today - (days + slack) * _DAY, today - (days - slack - 1) * _DAY


def _trailing(parts: Parts, words: TimeRules, today: date) -> Days | None:
    distance = _distance(parts, words)
    return (today - round(distance[0]) * _DAY, today + _DAY) if distance else None


def _weekday(parts: Parts, words: TimeRules, today: date) -> Days:
    """In the week that is named, or else the last one before today."""
    weekday = words.weekdays[parts["weekday"]]
    if parts.get("period"):
        day = _period(parts, words, today)[0] + weekday * _DAY
    else:
        day = today - ((today.weekday() - weekday) % 7 or 7) * _DAY
    return day, day + _DAY


def _named_year(parts: Parts, words: TimeRules, today: date) -> int | None:
    if parts.get("year"):
        return int(parts["year"])
    return _period(parts, words, today)[0].year if parts.get("period") else None


def _season(parts: Parts, words: TimeRules, today: date) -> Days:
    month = words.seasons[parts["season"]]
    if year := _named_year(parts, words, today):
        return _months(year, month, 3)
    recent = (_months(today.year - back, month, 3) for back in range(3))
    return next(days for days in recent if days[1] <= today)


def _date(parts: Parts, words: TimeRules, today: date) -> Days:
    """A month or a day. With no year it is the latest one that has begun."""
    month = words.months.get(parts["month"]) or int(parts["month"])
    day = int(parts.get("day") or 1)
    to_come = month >= today.month if parts.get("last") else (month, day) > (today.month, today.day)
    year = _named_year(parts, words, today) or today.year - to_come
    first = date(year, month, day)
    return (first, first + _DAY) if parts.get("day") else _months(year, month)


def _year(parts: Parts, words: TimeRules, today: date) -> Days:
    return _months(int(parts["year"]), 1, 12)


_READERS: dict[str, Callable[[Parts, TimeRules, date], Days | None]] = {
    "period": _period,
    "ago": _ago,
    "trailing": _trailing,
    "weekday": _weekday,
    "season": _season,
    "date": _date,
    "whole_year": _year,
}
