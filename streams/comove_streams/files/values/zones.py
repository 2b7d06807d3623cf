"""Resolve the names and abbreviations of time zones."""

import zoneinfo
from datetime import datetime
from functools import cache

# Each abbreviation of these zones is unique among financial centers. CST and IST are not.
_DEFAULT_ZONES = (
    *("America/New_York", "America/Los_Angeles", "Europe/London", "Europe/Berlin"),
    *("Europe/Athens", "Europe/Moscow", "Asia/Tokyo", "Asia/Seoul", "Asia/Hong_Kong"),
    "Australia/Sydney",
)


def resolve_zone_name(name: str, timezone: str | None = None) -> str | None:
    """Return the IANA zone for `name`, such as `US/Eastern` or `EDT`, or None if it is unknown.

    `timezone` takes precedence for an abbreviation that it uses.
    """
    name = name.upper()
    if name in ("UTC", "GMT"):
        return "UTC"
    for zone in (_get_zones_by_name().get((timezone or "").upper()), *_DEFAULT_ZONES):
        if zone and name in _get_abbreviations(zone):
            return zone
    return _get_zones_by_name().get(name)


@cache
def _get_zones_by_name() -> dict[str, str]:
    return {zone.upper(): zone for zone in zoneinfo.available_timezones()}


@cache
def _get_abbreviations(zone: str) -> set[str]:
    """Return the abbreviations for winter and summer, and the generic one: EST, EDT and ET."""
    info = zoneinfo.ZoneInfo(zone)
    names = {datetime(2020, month, 1, tzinfo=info).strftime("%Z") for month in (1, 7)}
    return names | {name.replace("DT", "T") for name in names}
