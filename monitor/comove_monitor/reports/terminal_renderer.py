"""Rendering of a report's summary and tables on standard output."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from comove_monitor.output.console import escape_control_characters
from comove_monitor.reports.model import Report, ReportTable
from comove_monitor.reports.table_formatting import format_table, format_title


def print_report(
    report: Report,
    *,
    max_items: int | None = None,
    show_captions: bool = False,
    width: int | None = None,
) -> None:
    """Print the text and the sections marked `show_in_terminal`, except for empty tables.

    Args:
        max_items: Limit on each table's rows and on the items of a list value.
        width: Line width. By default, tables fit the terminal and the summary is not wrapped.
    """
    console = Console(width=width, markup=False, highlight=False, emoji=False)
    findings = [f"- {finding.topic}: {finding.text}" for finding in report.findings]
    for paragraph in (*report.summary, *(("", *findings, "") if findings else ()), *report.notes):
        console.print(escape_control_characters(paragraph), soft_wrap=width is None)
    for section in report.sections:
        if not section.show_in_terminal or (section.table and not section.table.rows):
            continue
        console.print(
            f"\n{escape_control_characters(format_title(section, max_items))}", style="bold"
        )
        if section.table:
            console.print(_create_rich_table(section.table, max_items))
        if show_captions:
            console.print(escape_control_characters(section.caption), style="dim")


def _create_rich_table(table: ReportTable, max_items: int | None) -> Table:
    header, *rows = format_table(table, max_items)
    rich_table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, heading in enumerate(header):
        is_numeric = table.is_preformatted and index > 0
        rich_table.add_column(
            Text(heading),
            justify="right" if is_numeric else "left",
            no_wrap=is_numeric,
            overflow="fold",
        )
    for row in rows:
        rich_table.add_row(*(Text(escape_control_characters(value)) for value in row))
    return rich_table
