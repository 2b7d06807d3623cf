"""The report model that the HTML, terminal and CSV renderers share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from comove_monitor.reports.figures import Figure


class PercentColumn(str):
    """The name of a column whose values are fractions, which are displayed as percentages."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class ReportTable:
    """Rows of values under a header.

    Attributes:
        columns: The CSV column names, which users' programs depend on. Headings derive from them.
        rows: Each value is a string, a number, None, or a list or tuple of items.
        is_preformatted: `columns` and `rows` are display strings: one label per row, then numbers.
    """

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    is_preformatted: bool = False


@dataclass(frozen=True, slots=True)
class ReportSection:
    """A table, a figure or both, with a caption that explains how to read them.

    Attributes:
        name: Stem of the table's CSV file.
        show_in_terminal: Include the section in the terminal output, which has no figures.
        show_table_with_figure: Include the table in HTML even though there is a figure.
        chapter: The heading that consecutive sections share in HTML.
        is_collapsed: HTML shows only the title until the reader opens the section.
    """

    name: str
    title: str
    caption: str
    table: ReportTable | None = None
    figure: Figure | None = None
    show_in_terminal: bool = False
    show_table_with_figure: bool = False
    chapter: str = ""
    is_collapsed: bool = False


@dataclass(frozen=True, slots=True)
class Finding:
    """A result in one or two sentences. `section_name` names the section that has its figures."""

    topic: str
    text: str
    section_name: str


@dataclass(frozen=True, slots=True)
class Report:
    """The paragraphs of `summary`, then `findings`, `notes` and `sections`, in display order."""

    title: str
    summary: Sequence[str]
    sections: Sequence[ReportSection]
    findings: Sequence[Finding] = ()
    notes: Sequence[str] = ()
