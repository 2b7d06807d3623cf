"""Describe a number of blocks in the detectors' alert summaries."""

from comove_detectors.settings import HOUR, DetectorSettings
from comove_detectors.text import format_block_time


def format_length(block_count: int, settings: DetectorSettings) -> str:
    """For example "4 trading days", "14 hourly blocks" or "1 block"."""
    if settings.is_daily:
        unit = "trading day"
    else:
        unit = "hourly block" if settings.block_length == HOUR else "block"
    return f"{block_count} {unit}{'s' * (block_count != 1)}"


def format_period(block_count: int, end: int, settings: DetectorSettings) -> str:
    """Describe the blocks up to `end`. A daily period names its last trading date."""
    length = format_length(block_count, settings)
    if not settings.is_daily:
        return f"in the last {length.removeprefix('1 ')}"
    date = format_block_time(end, is_daily=True)
    return f"on {date}" if block_count == 1 else f"in the {length} to {date}"
