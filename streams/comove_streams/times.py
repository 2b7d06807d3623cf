"""Parse and format timestamps and durations, which are integer nanoseconds (Unix time, UTC)."""

import re
from datetime import UTC, datetime, timedelta

from comove_streams.errors import InputError

MICROSECOND = 1_000
MILLISECOND = 1_000 * MICROSECOND
SECOND = 1_000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
# Sentinels at half the int64 range, so that adding a duration to one cannot overflow.
MIN_TIMESTAMP = -(2**62)
MAX_TIMESTAMP = 2**62

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ONE_MICROSECOND = timedelta(microseconds=1)
_DURATION_UNITS = {"y": 365 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}


def parse_duration(text: str, name: str = "a duration") -> int:
    """Parse a duration such as `90s`, `5m` or `2y`. Errors call the setting `name`."""
    match = re.fullmatch(r"(\d{1,9}) ?([ydhms])", text.strip().lower())
    if not match:
        raise InputError(f"{name} is written like 90s, 5m, 1h, 30d or 2y, not {text!r}")
    return int(match[1]) * _DURATION_UNITS[match[2]]


def parse_block_length(text: str) -> int:
    """Parse a duration and check that it is a valid block length."""
    length = parse_duration(text, "block")
    if not MINUTE <= length <= DAY or length % MINUTE:
        raise InputError(f"a block is a whole number of minutes from 1m to 1d, not {text}")
    return length


def format_duration(duration: int) -> str:
    """Format `duration` in the largest unit that divides it."""
    for suffix, unit in _DURATION_UNITS.items():
        if duration % unit == 0:
            return f"{duration // unit}{suffix}"
    return f"{duration / SECOND:g}s"


def format_time(time: int) -> str:
    """Format a timestamp as RFC 3339, truncated to the second."""
    return (_UNIX_EPOCH + timedelta(seconds=time // SECOND)).strftime("%Y-%m-%dT%H:%M:%SZ")


def datetime_to_timestamp(value: datetime) -> int:
    """Convert an aware datetime to a timestamp, with no floating-point rounding."""
    return (value - _UNIX_EPOCH) // _ONE_MICROSECOND * MICROSECOND
