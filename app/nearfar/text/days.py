"""The days that each form for naming a time stands for, counted from a given day."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Literal, NamedTuple

from nearfar.text.time_rules import TimeRules

DAY = timedelta(days=1)
_MAX_YEARS_AWAY = 100
_DAYS_IN = {"day": 1, "week": 7, "month": 30.44, "year": 365.25}

Parts = dict[str, str]  # What stood in each slot of a form.
Days = tuple[date, date]  # The first day, and the day after the last.
Lean = Literal["past", "ahead", "nearest"]


class Standpoint(NamedTuple):
    today: date
    # Which is meant of a time that recurs: "on Friday", "in March".
    lean: Lean
    # Whether the text's language puts the day first in 3/4/2026.
    day_first: bool


def days_of(form: str, parts: Parts, words: TimeRules, at: Standpoint) -> list[Days]:
    """Its readings, the likeliest first."""
    try:
        return _READERS[form](parts, words, at)
    except (ValueError, OverflowError):  # 30 February, or off either end of the calendar.
        return []


def _day(day: date) -> Days:
    return day, day + DAY


def _months(year: int, month: int, count: int = 1) -> Days:
    first, after = (divmod(year * 12 + month - 1 + step, 12) for step in (0, count))
    return date(first[0], first[1] + 1, 1), date(after[0], after[1] + 1, 1)


def _one_of(recurrences: list[Days], parts: Parts, at: Standpoint) -> list[Days]:
    """They come in order. The one that holds today is neither the "last" nor the "next"."""
    if parts.get("last"):
        return [days for days in recurrences if days[1] <= at.today][-1:]
    if parts.get("next"):
        return [days for days in recurrences if days[0] > at.today][:1]
    begun = [days for days in recurrences if days[0] <= at.today][-1:]
    unfinished = [days for days in recurrences if days[1] > at.today][:1]
    if at.lean == "nearest":
        return sorted(begun + unfinished, key=lambda days: max(days[0] - at.today, at.today - days[1] + DAY))[
            :1
        ]
    return begun if at.lean == "past" else unfinished


def _calendar_period(unit: str, back: int, today: date) -> Days:
    if unit == "year":
        return _months(today.year - back, 1, 12)
    if unit == "month":
        return _months(today.year, today.month - back)
    if unit == "day":
        return _day(today - back * DAY)
    monday = today - (today.weekday() + 7 * back) * DAY
    return monday + (5 if unit == "weekend" else 0) * DAY, monday + 7 * DAY


def _period(parts: Parts, words: TimeRules, at: Standpoint) -> list[Days]:
    period = words.periods[parts["period"]]
    if period == ("weekend", 0):
        return _one_of([_calendar_period("weekend", back, at.today) for back in (1, 0)], parts, at)
    return [_calendar_period(*period, at.today)]


def _distances(parts: Parts, words: TimeRules) -> list[tuple[float, float]]:
    """A count of units in days, and how far off the speaker may be; nothing if it is too far."""
    count, unit = parts["count"] or "1", _DAYS_IN[words.units[parts["unit"]]]
    if count in words.few:
        return [(3 * unit, 2 * unit)]
    days = (int(count) if count.isdecimal() else words.counts[count]) * unit
    return [(days, unit / 2)] if days <= _MAX_YEARS_AWAY * _DAYS_IN["year"] else []


def _around(day: date, slack: float) -> Days:
    return day - int(slack) * DAY, day + (int(slack) + 1) * DAY


def _ago(parts: Parts, words: TimeRules, at: Standpoint) -> list[Days]:
    return [_around(at.today - int(days) * DAY, slack) for days, slack in _distances(parts, words)]


def _hence(parts: Parts, words: TimeRules, at: Standpoint) -> list[Days]:
    # "I read it in three days" says how long it took.
    distances = [] if at.lean == "past" else _distances(parts, words)
    return [_around(at.today + int(days) * DAY, slack) for days, slack in distances]


def _trailing(parts: Parts, words: TimeRules, at: Standpoint) -> list[Days]:
    return [(at.today - round(days) * DAY, at.today + DAY) for days, _ in _distances(parts, words)]


def _leading(parts: Parts, words: TimeRules, at: Standpoint) -> list[Days]:
    distances = [] if at.lean == "past" else _distances(parts, words)
    return [(at.today + DAY, at.today + (round(days) + 1) * DAY) for days, _ in distances]


def _weekdays(parts: Parts, words: TimeRules, today: date) -> list[Days]:
    """In the last week, this one and the next."""
    ahead = words.weekdays[parts["weekday"]] - today.weekday()
    return [_day(today + (ahead + week) * DAY) for week in (-7, 0, 7)]


def _weekday(parts: Parts, words: TimeRules, at: Standpoint) -> list[Days]:
    """In the week that is named, or else the last one before today."""
    if parts.get("period"):
        return _weekdays(parts, words, _period(parts, words, at)[0][0])[1:2]
    return _one_of(_weekdays(parts, words, at.today), {"last": "last"}, at)


def _any_weekday(parts: Parts, words: TimeRules, at: Standpoint) -> list[Days]:
    days = _weekdays(parts, words, at.today)
    if parts.get("next"):
        # Some mean next week's by it, and some the first to come.
        return list(dict.fromkeys((days[-1], *_one_of(days, parts, at))))
    if at.lean == "past":
        return _weekday(parts, words, at)
    return _one_of(days, parts, at._replace(lean="ahead") if parts.get("this") else at)


def _years(parts: Parts, words: TimeRules, at: Standpoint) -> list[int]:
    """The one that is named, or else those around today."""
    if year := parts.get("year"):
        return [int(year) if len(year) > 2 else 2000 + int(year)]
    if parts.get("period"):
        return [_period(parts, words, at)[0][0].year]
    return [
        year for year in range(at.today.year - 2, at.today.year + 2) if date.min.year <= year < date.max.year
    ]


def _season(parts: Parts, words: TimeRules, at: Standpoint) -> list[Days]:
    each = [_months(year, words.seasons[parts["season"]], 3) for year in _years(parts, words, at)]
    return each if len(each) == 1 else _one_of(each, parts if parts.get("next") else {"last": "last"}, at)


def _date(parts: Parts, words: TimeRules, at: Standpoint) -> list[Days]:
    """A month, or a day or a run of days in one."""
    if named := parts.get("month"):
        months = [(year, words.months.get(named) or int(named)) for year in _years(parts, words, at)]
    else:
        firsts = (_months(at.today.year, at.today.month + step)[0] for step in (-1, 0, 1))
        months = [(first.year, first.month) for first in firsts]
    each = [days for year, month in months if (days := _in_month(year, month, parts))]
    return each if len(months) == 1 else _one_of(each, parts, at)


def _in_month(year: int, month: int, parts: Parts) -> Days | None:
    try:
        first = date(year, month, int(parts.get("day") or 1))
        if not parts.get("day"):
            return _months(year, month)
        return first, max(first, first.replace(day=int(parts.get("last_day") or first.day))) + DAY
    except ValueError:
        return None


def _figures(parts: Parts, words: TimeRules, at: Standpoint) -> list[Days]:
    """A day and a month in either order. Nobody writes the month first with dots."""
    as_written, swapped = (
        _date(parts | {"day": day, "month": month}, words, at)
        for day, month in ((parts["day"], parts["month"]), (parts["month"], parts["day"]))
    )
    if at.day_first or parts["mark"] == ".":
        return as_written or swapped
    return sorted({*as_written, *swapped}, key=lambda days: abs(days[0] - at.today))


def _year(parts: Parts, words: TimeRules, at: Standpoint) -> list[Days]:
    return [_months(int(parts["year"]), 1, 12)]


_READERS: dict[str, Callable[[Parts, TimeRules, Standpoint], list[Days]]] = {
    "period": _period,
    "ago": _ago,
    "hence": _hence,
    "trailing": _trailing,
    "leading": _leading,
    "weekday": _weekday,
    "any_weekday": _any_weekday,
    "season": _season,
    "date": _date,
    "figures": _figures,
    "whole_year": _year,
}
