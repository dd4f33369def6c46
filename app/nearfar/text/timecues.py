"""Finds the stretches of past time that a query names: "last week", "in March 2023", "3日前".

A cue only nudges scores, yet a false one nudges the wrong rows, so a bare number or a bare "may" is never
one. Neither is a time to come: no memory is dated then.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import islice

from nearfar.domain.moments import EARLIEST, LATEST, SECOND, to_datetime
from nearfar.text import timecues_words as words
from nearfar.text.timecues_words import Unit
from nearfar.text.unicode import normalized

MAX_CUES = 4
_MAX_MENTIONS = 16
_MAX_YEARS_BACK = 100
_DAY = timedelta(days=1)

Days = tuple[date, date]  # The first day, and the day after the last.


@dataclass(frozen=True, slots=True)
class TimeCue:
    """The words that named a time, and the range `start <= t < end` as moments."""

    text: str
    start: int
    end: int
    # Counted back from now, so the same words in an older memory meant another time.
    relative: bool


def find_cues(query: str, *, now: int, zone: tzinfo) -> tuple[TimeCue, ...]:
    """The query's cues in order, counted from the moment `now` on the calendar of `zone`."""
    text = normalized("NFKC", query).casefold()
    rules = _rules_for(text)
    if not rules:
        return ()
    text = " ".join(text.replace("’", "'").split())
    # Where two readings overlap, the one that starts first wins, then the longer.
    mentions = [
        (found, read) for pattern, read in rules for found in islice(pattern.finditer(text), _MAX_MENTIONS)
    ]
    mentions.sort(key=lambda mention: (mention[0].start(), -mention[0].end()))
    cues: list[TimeCue] = []
    read_to = 0
    for found, read in mentions:
        if found.start() >= read_to:
            read_to = found.end()
            if cue := _cue(found, read, now, zone):
                cues.append(cue)
    return tuple(dict.fromkeys(cues))[:MAX_CUES]


Reader = Callable[[re.Match[str], date], Days | None]
Rule = tuple[re.Pattern[str], Reader]


def _cue(found: re.Match[str], read: Reader, now: int, zone: tzinfo) -> TimeCue | None:
    try:
        today = to_datetime(now).astimezone(zone).date()
        days = read(found, today)
        if days is None or days[0] > today:
            return None
        first, after = days
        if found.string.endswith("since ", 0, found.start()):
            after = today + _DAY
        start, end = (_midnight(day, zone) for day in (first, after))
    except (ValueError, OverflowError):  # 30 February, or off either end of the calendar.
        return None
    return TimeCue(found[0], start, end, relative=read in (_period, _ago, _trailing))


def _midnight(day: date, zone: tzinfo) -> int:
    return min(max(round(datetime.combine(day, time(), zone).timestamp()) * SECOND, EARLIEST), LATEST)


def _months(year: int, month: int, count: int = 1) -> Days:
    first, after = (divmod(year * 12 + month - 1 + step, 12) for step in (0, count))
    return date(first[0], first[1] + 1, 1), date(after[0], after[1] + 1, 1)


def _calendar_period(unit: Unit, back: int, today: date) -> Days:
    if unit == "year":
        return _months(today.year - back, 1, 12)
    if unit == "month":
        return _months(today.year, today.month - back)
    if unit == "day":
        return today - back * _DAY, today - (back - 1) * _DAY
    monday = today - (today.weekday() + 7 * back) * _DAY
    return monday + (5 if unit == "weekend" else 0) * _DAY, monday + 7 * _DAY


def _period(found: re.Match[str], today: date) -> Days:
    return _calendar_period(*words.PERIODS[found["period"]], today)


def _distance(found: re.Match[str]) -> tuple[float, float] | None:
    """A count of units in days, and how far off the speaker may be."""
    count, unit = found["count"] or "1", words.DAYS_IN[words.UNITS[found["unit"]]]
    if count in words.VAGUE_COUNTS:
        return 3 * unit, 2 * unit
    days = (int(count) if count.isdecimal() else words.COUNTS[count]) * unit
    return (days, unit / 2) if days <= _MAX_YEARS_BACK * words.DAYS_IN["year"] else None


def _ago(found: re.Match[str], today: date) -> Days | None:
    if not (distance := _distance(found)):
        return None
    days, slack = map(int, distance)
    return today - (days + slack) * _DAY, today - (days - slack - 1) * _DAY


def _trailing(found: re.Match[str], today: date) -> Days | None:
    distance = _distance(found)
    return (today - round(distance[0]) * _DAY, today + _DAY) if distance else None


def _last_weekday(found: re.Match[str], today: date) -> Days:
    day = today - ((today.weekday() - words.WEEKDAYS[found["weekday"]]) % 7 or 7) * _DAY
    return day, day + _DAY


def _weekday_of_week(found: re.Match[str], today: date) -> Days:
    day = _period(found, today)[0] + words.WEEKDAYS[found["weekday"]] * _DAY
    return day, day + _DAY


def _season(found: re.Match[str], today: date) -> Days:
    month = words.SEASONS[found["season"]]
    if year := found.groupdict().get("year"):
        return _months(int(year), month, 3)
    recent = (_months(today.year - back, month, 3) for back in range(3))
    return next(days for days in recent if days[1] <= today)


def _date(found: re.Match[str], today: date) -> Days:
    """A month or a day. With no year it is the latest one that has begun."""
    parts = found.groupdict()
    month = words.MONTHS.get(parts["month"]) or int(parts["month"])
    day = int(parts.get("day") or 1)
    if parts.get("year"):
        year = int(parts["year"])
    elif parts.get("period"):
        year = _period(found, today)[0].year
    elif parts.get("last"):
        year = today.year - (month >= today.month)
    else:
        year = today.year - ((month, day) > (today.month, today.day))
    first = date(year, month, day)
    return (first, first + _DAY) if parts.get("day") else _months(year, month)


def _year(found: re.Match[str], today: date) -> Days:
    return _months(int(found["year"]), 1, 12)


def _any(options: Iterable[str]) -> str:
    return "|".join(
        re.escape(option) for option in sorted(options, key=lambda option: (-len(option), option))
    )


def _is_spaced(word: str) -> bool:
    return word < "\u3000"


def _named(name: str, options: Iterable[str], *, spaced: bool, also: str = "") -> str:
    return f"(?P<{name}>{also}{_any(word for word in options if _is_spaced(word) == spaced)})"


def _periods_of(unit: Unit, *, spaced: bool) -> str:
    return _named(
        "period", (word for word, period in words.PERIODS.items() if period[0] == unit), spaced=spaced
    )


_ALL_COUNTS = (*words.COUNTS, *words.VAGUE_COUNTS)
_COUNT = _named("count", _ALL_COUNTS, spaced=True, also=r"(?<!\d[.,])\d{1,4}|")
_UNIT = _named("unit", words.UNITS, spaced=True)
_MONTH = _named("month", words.MONTHS, spaced=True)
_SEASON = _named("season", words.SEASONS, spaced=True)
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_ORDINAL = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_OF_YEAR = rf"(?:(?:, ?| of | )(?:{_YEAR}|{_periods_of('year', spaced=True)}))"
# "The last week of June" and "last weekend before the move" do not count from now.
_FROM_NOW = r"(?! (?:of|before|prior)\b)"
# "In 2000 words" counts something.
_NOT_A_QUANTITY = r"(?![.,]\d| (?!(?:was|is|has|does|as|vs)\b)[a-z]+s\b)"
_AFTER_PREPOSITION = "(?:(?<=\\bin )|(?<=\\bduring )|(?<=\\bsince )|(?<=\\bof )|(?<=\\bfrom ){more})"
_BEFORE_MONTH = _AFTER_PREPOSITION.format(more=r"|(?<=\bearly )|(?<=\blate )|(?<=\bmid[ -])")

_COUNTED_BACK: list[tuple[str, Reader]] = [
    (rf"{_named('period', words.PERIODS, spaced=True)}\b{_FROM_NOW}", _period),
    (rf"{_COUNT} {_UNIT} ago", _ago),
    (rf"(?:vor|hace|il y a) {_COUNT} {_UNIT}", _ago),
    (
        rf"(?:past|(?:the )?last(?= \S+ (?:of )?\S+s\b)|the last) (?:{_COUNT} )?{_UNIT}\b{_FROM_NOW}",
        _trailing,
    ),
    (rf"(?:last|past|on) {_named('weekday', words.WEEKDAYS, spaced=True)}\b{_FROM_NOW}", _last_weekday),
    (rf"(?:last|past) {_SEASON}\b{_FROM_NOW}", _season),
]
_DATES: list[tuple[str, Reader]] = [
    (rf"{_SEASON} (?:of )?{_YEAR}", _season),
    (rf"{_YEAR}[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?:t\d\d)?", _date),
    (rf"{_MONTH}\.? {_ORDINAL}{_OF_YEAR}", _date),
    (rf"{_ORDINAL} (?:of )?{_MONTH}{_OF_YEAR}", _date),
    (rf"(?:(?<=\bon )|(?<=\bsince )|(?!may \d+\b)){_MONTH}\.? {_ORDINAL}", _date),
    (rf"(?:(?<=\bon )|(?<=\bsince )|(?!\d+ may\b)){_ORDINAL} (?:of )?{_MONTH}", _date),
    (rf"{_MONTH}{_OF_YEAR}", _date),
    # A short form alone is as likely a name: "from Jan".
    (rf"(?:{_BEFORE_MONTH}|(?P<last>last ))(?=\w{{4}}|may){_MONTH}(?!'s| \d\d?(?!\d))", _date),
    (rf"{_AFTER_PREPOSITION.format(more='')}{_YEAR}\b(?![-/]\d){_NOT_A_QUANTITY}", _year),
]

_NO_NUMERAL_BEFORE = r"(?<![\d.,一二三四五六七八九十百千万億])"
_UNSPACED_COUNT = _NO_NUMERAL_BEFORE + _named("count", _ALL_COUNTS, spaced=False, also=r"\d{1,4}|")
_UNSPACED_DISTANCE = rf"{_UNSPACED_COUNT} ?{_named('unit', words.UNITS, spaced=False)}"
_UNSPACED_YEAR = rf"{_NO_NUMERAL_BEFORE}{_YEAR}[年년](?![前間]| ?전)"
_UNSPACED_WEEKDAY = _named("weekday", words.WEEKDAYS, spaced=False)

_UNSPACED: list[tuple[str, Reader]] = [
    (_named("period", words.PERIODS, spaced=False), _period),
    (rf"{_UNSPACED_DISTANCE}(?:ほど|くらい|ぐらい)? ?(?:前(?![半後])|전)", _ago),
    (rf"(?:過去|过去|最近|直近|この|ここ|지난|최근) ?{_UNSPACED_DISTANCE}", _trailing),
    (rf"{_periods_of('week', spaced=False)}の?{_UNSPACED_WEEKDAY}曜日?", _weekday_of_week),
    (
        rf"(?:(?:{_UNSPACED_YEAR}|{_periods_of('year', spaced=False)})[の ]?)?"
        r"(?<!\d)(?P<month>\d\d?)[月월](?: ?(?P<day>\d\d?)[日号일])?",
        _date,
    ),
    (_UNSPACED_YEAR, _year),
]

_COUNTED_BACK_RULES, _DATE_RULES = (
    [(re.compile(rf"\b{pattern}\b"), read) for pattern, read in rules] for rules in (_COUNTED_BACK, _DATES)
)
_UNSPACED_RULES = [(re.compile(pattern), read) for pattern, read in _UNSPACED]

_WORD = re.compile(r"[a-zà-ÿ]+|\d+")
_MARKERS = frozenset(("this", "last", "past", "ago", "vor", "hace", "il"))
_COUNTING_WORDS = (_MARKERS | words.WEEKDAYS.keys()).union(
    max(parts, key=len)
    for parts in map(_WORD.findall, filter(_is_spaced, words.PERIODS))
    if _MARKERS.isdisjoint(parts)
)
_DATE_WORDS = frozenset((*words.MONTHS, *map(str, range(1900, 2100))))
_UNSPACED_WORD = re.compile(
    _any(word for word in (*words.PERIODS, *words.UNITS, "月", "월") if not _is_spaced(word))
)


def _rules_for(text: str) -> list[Rule]:
    """Every cue holds one of a few words, so most queries are done after one pass over theirs."""
    held, rules = _WORD.findall(text), []
    if not _COUNTING_WORDS.isdisjoint(held):
        rules += _COUNTED_BACK_RULES
    if not _DATE_WORDS.isdisjoint(held):
        rules += _DATE_RULES
    if not text.isascii() and _UNSPACED_WORD.search(text):
        rules += _UNSPACED_RULES
    return rules
