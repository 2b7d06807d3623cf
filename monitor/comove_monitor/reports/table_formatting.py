"""Conversion of a report table to display strings, for the HTML and terminal renderers."""

from typing import Any

from comove_monitor.reports.model import PercentColumn, ReportSection, ReportTable

MISSING_VALUE = "-"


def format_number(value: float | None, format_spec: str, scale: int = 1) -> str:
    """Format `value * scale` for a preformatted table, or return `MISSING_VALUE` for None."""
    return MISSING_VALUE if value is None else format(value * scale, format_spec)


def format_title(section: ReportSection, max_items: int | None) -> str:
    """Return the section's title, with a suffix if its table has more than `max_items` rows."""
    row_count = len(section.table.rows) if section.table else 0
    if max_items is None or row_count <= max_items:
        return section.title
    return f"{section.title} (the first {max_items} of {row_count})"


def format_table(table: ReportTable, max_items: int | None) -> list[list[str]]:
    """Return the header row and the data rows as strings, omitting empty columns.

    `max_items` limits the number of rows, and the number of items in a list value.
    """
    rows = table.rows[:max_items]
    if table.is_preformatted:
        return [list(row) for row in (table.columns, *rows)]
    columns = [
        [name.replace("_", " ").capitalize(), *values]
        for index, name in enumerate(table.columns)
        if any(values := [_format_value(row[index], name, max_items) for row in rows])
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def _format_value(value: Any, column: str, max_items: int | None) -> str:
    if isinstance(value, float):
        if isinstance(column, PercentColumn):
            return f"{value:z.1%}"
        magnitude = abs(value)
        return format(
            value, "z,.0f" if magnitude >= 1000 else "z.2f" if magnitude >= 0.1 else "z.2g"
        )
    if isinstance(value, list | tuple):
        items = value[:max_items]
        omitted_count = len(value) - len(items)
        return " ".join(map(str, items)) + (f" +{omitted_count}" if omitted_count else "")
    return "" if value is None else str(value)
