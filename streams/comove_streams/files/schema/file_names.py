"""Derive the symbol from the path of a file that has no symbol column."""

import re
from pathlib import PurePath

from comove_streams.files.sources import DATA_SUFFIXES

KRAKEN_BAR_MINUTES = (1, 5, 15, 30, 60, 240, 720, 1440)

_DATE_PATTERN = r"(19|20)\d\d([-_]\d\d([-_]\d\d)?|[01]\d[0-3]\d)"
_INTERVAL_PATTERN = r"\d+(s|m|min|h|d|w|mo)|daily|hourly"
_KRAKEN_INTERVAL_PATTERN = rf"(?<=[A-Z])_({'|'.join(map(str, KRAKEN_BAR_MINUTES))})"
# What downloads append to a symbol, as in `BTCUSDT-1h-2025-03`, `XBTUSD_60` and `IBM (1)`.
_DOWNLOAD_SUFFIX_PATTERN = re.compile(
    rf"([-_ ](trades|aggTrades|{_INTERVAL_PATTERN}|{_DATE_PATTERN}|(19|20)\d\d)"
    rf"|{_KRAKEN_INTERVAL_PATTERN}| ?\(\d+\))$"
)
_STOOQ_NAME_PATTERN = re.compile(r"(?P<ticker>[a-z0-9^-]+)_(?P<country>[a-z]{2})_[dh]")
_GENERIC_NAME_PATTERN = re.compile(
    rf"{_DATE_PATTERN}|{_INTERVAL_PATTERN}|data|prices|trades|bars|part[-_].*|0+"
)
_PARTITION_PATTERN = re.compile(r"(?i)(?:symbol|ticker)=(?P<symbol>.+)")


def get_stem(path: PurePath) -> str:
    """Return the file name without its format and compression suffixes."""
    while path.suffix.lower() in DATA_SUFFIXES:
        path = path.with_suffix("")
    return path.name


def infer_symbol_from_path(path: PurePath) -> str:
    """Return the symbol in a Hive partition, the file name or, if that is generic, a parent."""
    for part in path.parts:
        if match := _PARTITION_PATTERN.fullmatch(part):
            return match["symbol"]
    name = get_stem(path)
    if _GENERIC_NAME_PATTERN.fullmatch(name) and path.parent.name:
        return infer_symbol_from_path(path.parent)
    if match := _STOOQ_NAME_PATTERN.fullmatch(name):
        return f"{match['ticker']}.{match['country']}".upper()
    while (stripped_name := _DOWNLOAD_SUFFIX_PATTERN.sub("", name)) not in (name, ""):
        name = stripped_name
    return name
