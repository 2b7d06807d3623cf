"""Builders of Plotly figures as JSON-serializable dicts, for the reports and the web page.

Extra keyword arguments are passed through as Plotly attributes.
"""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.cluster.hierarchy import leaves_list, linkage
lazy from scipy.spatial.distance import squareform

type Figure = dict[str, Any]

TEXT_COLOR, GRAY, BLUE, RED, ORANGE = "#1c2430", "#8a93a0", "#2767b0", "#c8402f", "#d98a00"
PALETTE = [BLUE, RED, "#2e8b57", ORANGE, "#7b4fa8", "#139aa6", "#b5508f", "#7a5c3c"]
HEAT_MAP_COLOR_SCALE = [[0, BLUE], [0.5, "white"], [0.8, RED], [1, "#5c1209"]]
# The replacements for a figure's colours in a dark scheme. "white" is the background.
DARK_COLORS = frozendict(
    {
        TEXT_COLOR: "#e3e7ed",
        BLUE: "#5b9be6",
        "white": "#151a21",
        "rgba(255,255,255,0.8)": "rgba(21,26,33,0.8)",
        "#5c1209": "#ffd0b8",
        "#6ba3e0": BLUE,
        "#7a5c3c": "#b8946b",
        "#7b4fa8": "#a883d1",
        "#c5cad2": "#5d6775",
        "#d3d7de": "#4a5462",
        "#edf0f4": "#2a323d",
    }
)


def escape_label(text: str) -> str:
    """Escape user text for a figure, because Plotly interprets HTML tags."""
    return escape(text, quote=False)


def compute_leaf_order(similarities: NDArray[np.floating]) -> NDArray[np.intp]:
    """Order the rows of a matrix by average linkage, so that similar ones are adjacent."""
    distances = squareform(1 - similarities, checks=False)
    return np.asarray(leaves_list(linkage(distances, "average")), np.intp)


def create_figure(
    traces: Sequence[Figure], x_axis: Figure, y_axis: Figure, **layout: Any
) -> Figure:
    default_layout = {
        "height": 400,
        "margin": {"l": 60, "r": 20, "t": 30, "b": 50},
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": TEXT_COLOR},
        "colorway": PALETTE,
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        "hovermode": "closest",
        "xaxis": x_axis,
        "yaxis": y_axis,
    }
    return {"data": list(traces), "layout": default_layout | layout}


def create_axis(title: str, **attributes: Any) -> Figure:
    colors = {"gridcolor": "#edf0f4", "zerolinecolor": GRAY}
    return {"title": {"text": title}, "automargin": True} | colors | attributes


def create_percent_axis(title: str, **attributes: Any) -> Figure:
    return create_axis(title, tickformat=".0%", **attributes)


def create_log_axis(title: str) -> Figure:
    ticks = [factor * 10.0**power for power in range(-2, 7) for factor in (1, 2, 5)]
    return create_axis(title, type="log", tickvals=ticks, ticktext=[f"{tick:,g}" for tick in ticks])


def create_scatter(
    name: str, x: Iterable[Any], y: Iterable[Any], mode: str, **attributes: Any
) -> Figure:
    return _create_trace("scatter", name, x, y) | {"mode": mode} | attributes


def create_line(name: str, x: Iterable[Any], y: Iterable[Any], **line_style: Any) -> Figure:
    return create_scatter(name, x, y, "lines", line=line_style)


def create_bars(name: str, x: Iterable[Any], y: Iterable[Any], **attributes: Any) -> Figure:
    return _create_trace("bar", name, x, y) | attributes


def create_level_line(
    name: str, x_range: Sequence[float], level: float, dash: str = "dash"
) -> Figure:
    """Create a horizontal reference line."""
    return create_line(name, x_range, [level, level], color=GRAY, dash=dash, width=1.5)


def create_segments(
    name: str, paths: Iterable[Sequence[Sequence[float]]], **attributes: Any
) -> Figure:
    """Combine disconnected paths of (x, y) points into one trace."""
    points = [point for path in paths for point in (*path, (None, None))]
    x, y = ([point[axis] for point in points] for axis in (0, 1))
    return create_scatter(name, x, y, "lines", hoverinfo="skip", **attributes)


def create_annotation(text: str, x: float, y: float, **attributes: Any) -> Figure:
    return {"text": text, "x": float(x), "y": float(y), "showarrow": False} | attributes


def _create_trace(trace_type: str, name: str, x: Iterable[Any], y: Iterable[Any]) -> Figure:
    return {"type": trace_type, "name": name, "x": _round_values(x), "y": _round_values(y)}


def _round_values(values: Iterable[Any]) -> list[Any]:
    """Convert NumPy scalars, and round floats to five significant digits to shrink the JSON."""
    scalars = (value.item() if isinstance(value, np.generic) else value for value in values)
    return [float(f"{value:.5g}") if isinstance(value, float) else value for value in scalars]
