"""Display a report in a notebook, and save it."""

import os
from abc import ABC, abstractmethod
from html import escape
from pathlib import Path

lazy from comove_monitor.reports.html_renderer import render_html
lazy from comove_monitor.reports.model import Report

MAX_NOTEBOOK_ITEMS = 30


class ReportDisplay(ABC):
    """A result that has an HTML report."""

    __slots__ = ()

    @abstractmethod
    def _build_report(self) -> Report: ...

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one HTML file, which needs no network."""
        Path(path).write_text(render_html(self._build_report()), encoding="utf-8")

    def _repr_html_(self) -> str:
        # A frame isolates the report's style and scripts from the notebook's.
        # Without the base, a link to a section would load the notebook's own URL.
        document = render_html(self._build_report(), MAX_NOTEBOOK_ITEMS)
        document = escape(document.replace("<title>", '<base href="about:srcdoc"><title>', 1))
        return (
            f'<iframe title="comove report" sandbox="allow-scripts" srcdoc="{document}" '
            'style="width: 100%; height: 720px; border: 0; background: white"></iframe>'
        )
