"""Rendering of report tables as CSV files."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from comove_monitor.output.files import escape_formula, open_output


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write numbers at full precision, join list values with spaces, and escape formulas."""
    with open_output(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_encode_value, columns))
        writer.writerows(map(_encode_value, row) for row in rows)


def _encode_value(value: Any) -> Any:
    if isinstance(value, float | int):
        return value
    if isinstance(value, list | tuple):
        return escape_formula(" ".join(map(str, value)))
    return escape_formula(value) if isinstance(value, str) else value
