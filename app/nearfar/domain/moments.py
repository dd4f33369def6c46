"""Time. Inside the service a moment is an integer of microseconds since the epoch, in UTC."""

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from datetime import time as time_of_day
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from nearfar.errors import BadValueError

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# Where clocks go back at midnight, the last hour comes twice.
_DAYS_END = time_of_day.max.replace(fold=1)
# Fewer digits would be ambiguous: 20260301 is an ISO 8601 date.
_EPOCH_TEXT = re.compile(r"0|-?[0-9]{9,}(\.[0-9]+)?")
_FORMS = "should be ISO 8601, such as 2026-03-01T16:00:00Z, or epoch seconds"


def now() -> int:
    return time.time_ns() // 1000


class NoTimeError(BadValueError):
    """The value has none of the forms of a time."""


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def to_datetime(moment: int) -> datetime:
    return _EPOCH + timedelta(microseconds=moment)


EARLIEST = from_datetime(datetime.min.replace(tzinfo=UTC))
LATEST = from_datetime(datetime.max.replace(tzinfo=UTC))


def to_text(moment: int, zone: tzinfo = UTC) -> str:
    shown = to_datetime(moment)
    # The calendar's first and last hours do not exist in every zone.
    with suppress(OverflowError):
        shown = shown.astimezone(zone)
    return shown.isoformat().replace("+00:00", "Z")


def parse(value: object, zone: tzinfo = UTC) -> datetime:
    """An aware time from ISO 8601 or epoch seconds; one with no offset is taken to be in `zone`."""
    if isinstance(value, str):
        text = value.strip().upper()
        try:
            value = float(text) if _EPOCH_TEXT.fullmatch(text) else datetime.fromisoformat(text)
        except ValueError:
            raise NoTimeError(None, _FORMS, None) from None
    if isinstance(value, datetime):
        moment = value if value.tzinfo else value.replace(tzinfo=zone)
        if not EARLIEST <= from_datetime(moment) <= LATEST:
            raise BadValueError(None, "should lie in the years 1 to 9999, in UTC", None)
        return moment
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise NoTimeError(None, _FORMS, None)
    try:
        return _EPOCH + timedelta(seconds=value)
    except (OverflowError, ValueError):
        raise BadValueError(
            None, "should lie in the years 1 to 9999", "send epoch seconds, not milliseconds"
        ) from None


def parse_local(value: object) -> date:
    """As it was written, for when its zone is known: a bare date, or a time that may have no offset."""
    moment = parse(value)
    # `fromisoformat` would read the epoch seconds 1701010100 as 1701-01-01.
    if not isinstance(value, str) or _EPOCH_TEXT.fullmatch(text := value.strip().upper()):
        return moment
    try:
        return date.fromisoformat(text)
    except ValueError:
        return datetime.fromisoformat(text)


def place(local: date, zone: tzinfo, *, last: bool = False) -> int:
    """The moment that it means in `zone`. A bare date is its day's first, or its `last`."""
    if not isinstance(local, datetime):
        local = datetime.combine(local, _DAYS_END if last else time_of_day.min)
    moment = from_datetime(local if local.tzinfo else local.replace(tzinfo=zone))
    return min(max(moment, EARLIEST), LATEST)


def machine_zone() -> tzinfo:
    import tzlocal

    try:
        return tzlocal.get_localzone()
    except (ZoneInfoNotFoundError, ValueError):
        # TZ may hold a rule, such as JST-9, in place of a name.
        return datetime.now(UTC).astimezone().tzinfo or UTC


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise BadValueError(None, "should be an IANA time zone, such as Asia/Tokyo or UTC", None) from None
