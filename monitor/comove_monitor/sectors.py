"""Read the user's sector labels from the file given by `--sectors`."""

from pathlib import Path

from comove_streams.errors import InputError
from comove_streams.symbols import normalize_symbol
lazy from comove_streams.files.symbol_table import read_symbol_table

SECTOR_COLUMNS = ("sector", "gics sector", "industry", "category", "group")


def read_sector_labels(path: Path) -> dict[str, str]:
    """Map each normalized symbol to its sector. A sector's first spelling is used throughout."""
    labels: dict[str, str] = {}
    spellings: dict[str, str] = {}
    table = read_symbol_table(path, SECTOR_COLUMNS, "give one row per symbol")
    for line_number, symbol, value, _ in table.rows:
        if symbol and value:
            sector = spellings.setdefault(value.casefold(), value)
            if (previous := labels.setdefault(normalize_symbol(symbol), sector)) != sector:
                raise InputError(
                    f"{path}: line {line_number} assigns {symbol} to {sector}, but an earlier "
                    f"line assigns it to {previous}; remove one of them"
                )
    return labels
