"""Rendering of a report as one self-contained HTML file that needs no network."""

import json
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from itertools import groupby
from operator import attrgetter

from plotly.offline import get_plotlyjs

from comove_monitor.reports.figures import DARK_COLORS, Figure
from comove_monitor.reports.model import Finding, Report, ReportSection
from comove_monitor.reports.table_formatting import format_table, format_title

# A shorter value is never wrapped, so that a date or a number is not split.
MIN_WRAPPED_LENGTH = 26


def render_html(report: Report, max_items: int | None = None) -> str:
    """Return the HTML document. `max_items` limits each table's rows and each list value."""
    style, script = (files().joinpath(f"report.{suffix}").read_text() for suffix in ("css", "js"))
    title = escape(report.title)
    parts = [f"<p>{escape(paragraph)}</p>" for paragraph in report.summary]
    if report.findings:
        findings = "".join(map(_render_finding, report.findings))
        parts.append(f'<h2>Findings</h2><ul class="findings">{findings}</ul>')
    parts += [f'<p class="note">{escape(note)}</p>' for note in report.notes]
    parts.append(_render_contents(report.sections))
    for chapter, sections in groupby(report.sections, attrgetter("chapter")):
        if chapter:
            parts.append(f'<h2 id="{_get_chapter_id(chapter)}">{escape(chapter)}</h2>')
        parts += [_render_section(section, max_items) for section in sections]
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{style}</style>'
        f"<main><h1>{title}</h1>{''.join(parts)}</main>"
        f"{_render_json('dark-colors', list(DARK_COLORS.items()))}"
        f'<script>{get_plotlyjs()}</script><script type="module">{script}</script></html>'
    )


def _render_finding(finding: Finding) -> str:
    return f"<li>{_render_link(finding.section_name, finding.topic)}: {escape(finding.text)}</li>"


def _render_contents(sections: Iterable[ReportSection]) -> str:
    """Link to each chapter, whose collapsed sections list themselves, and to each other section."""
    titles_by_id = {
        _get_chapter_id(section.chapter) or section.name: section.chapter or section.title
        for section in sections
    }
    items = "".join(f"<li>{_render_link(*item)}</li>" for item in titles_by_id.items())
    return f"<nav><h2>Contents</h2><ul>{items}</ul></nav>"


def _get_chapter_id(chapter: str) -> str:
    return chapter and escape(f"chapter-{chapter.lower().replace(' ', '-')}")


def _render_link(element_id: str, text: str) -> str:
    return f'<a href="#{escape(element_id)}">{escape(text)}</a>'


def _render_section(section: ReportSection, max_items: int | None) -> str:
    title, caption, body = section.title, section.caption, ""
    if section.figure:
        body += _render_figure(section.figure)
    if section.table and (section.show_table_with_figure or not section.figure):
        if section.table.rows:
            title = format_title(section, max_items)
            header, *rows = format_table(section.table, max_items)
            content = _render_row("th", header) + "".join(_render_row("td", row) for row in rows)
            body += _render_scrollable(f"<table>{content}</table>")
        else:
            title, caption = f"{title} (none)", "None in this period."
    tag = "h3" if section.chapter else "h2"
    return (
        f'<details id="{escape(section.name)}"{"" if section.is_collapsed else " open"}>'
        f"<summary><{tag}>{escape(title)}</{tag}></summary>"
        f'{body}<p class="caption">{escape(caption)}</p></details>'
    )


def _render_figure(figure: Figure) -> str:
    min_width = figure["layout"].get("meta", {}).get("min_width", 0)
    target = _render_scrollable(f'<div style="min-width: {min_width}px"></div>')
    return target + _render_json("figure", figure)


def _render_scrollable(content: str) -> str:
    return f'<div class="scrollable" tabindex="0">{content}</div>'


def _render_json(class_name: str, value: object) -> str:
    # Escape "<", so that "</script>" in a symbol cannot end the element.
    text = json.dumps(value, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script class="{class_name}" type="application/json">{text}</script>'


def _render_row(tag: str, values: Sequence[str]) -> str:
    cells = (
        f"<{tag}{' class=long' * (len(value) >= MIN_WRAPPED_LENGTH)}>{escape(value)}</{tag}>"
        for value in values
    )
    return f"<tr>{''.join(cells)}</tr>"
