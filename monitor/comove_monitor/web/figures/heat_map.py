"""Plot the sign agreement or Pearson matrix as a heat map, ordered by average linkage."""

import numpy as np

from comove_detectors.analysis.agreement import SignAgreement, pearson
from comove_detectors.analysis.panel import DataError
from comove_detectors.arrays import FloatArray, IndexArray
from comove_monitor.reports.figures import (
    BLUE,
    HEAT_MAP_COLOR_SCALE,
    RED,
    compute_leaf_order,
    create_figure,
    escape_label,
)
from comove_monitor.web.figures.request import FigureRequest, FigureType, WindowReturns
from comove_monitor.web.schema.responses import FigureContent

MAX_ROWS = 100
MAX_TICK_LABELS = 50
# The change of sign agreement that has the darkest colour. A correlation has twice the range.
MAX_AGREEMENT_CHANGE = 0.4

_AGREEMENT_CAPTION = "How often two symbols move the same way"
_PEARSON_CAPTION = "Correlation of returns"


def build_heat_map(request: FigureRequest) -> FigureContent:
    """Above `MAX_ROWS` symbols, adjacent ones are binned.

    The colour scale is fixed, so that rising co-movement is displayed in red.
    """
    kind, symbols = request.kind, _select_symbols(request)
    is_agreement, matrix = kind == "agreement", _compute_matrix(kind, request.window, symbols)
    order = _order_symbols(request, symbols, matrix)
    bins = np.array_split(order, min(len(order), MAX_ROWS))
    rows = [[symbols[column] for column in columns] for columns in bins]
    labels = list(map(_format_bin_label, rows))
    means, value_format = _compute_bin_means(matrix, bins), ".0%" if is_agreement else ".2f"
    caption = _AGREEMENT_CAPTION if is_agreement else _PEARSON_CAPTION
    if request.earlier_window:
        means -= _compute_bin_means(_compute_matrix(kind, request.earlier_window, symbols), bins)
        high = MAX_AGREEMENT_CHANGE if is_agreement else 2 * MAX_AGREEMENT_CHANGE
        low, colors = -high, [[0, BLUE], [0.5, "white"], [1, RED]]
        caption += ", as a change. Red pairs move together more than before, and blue pairs less."
    else:
        low, high = 0 if is_agreement else -1, 1
        colors = HEAT_MAP_COLOR_SCALE
        caption += ". Red squares are groups that move together."
    trace = {
        "type": "heatmap",
        "x": labels,
        "y": labels,
        "z": means.round(3).tolist(),
        "zmin": low,
        "zmax": high,
        "colorscale": colors,
        "colorbar": {"thickness": 8, "outlinewidth": 0, "tickformat": value_format, "xpad": 4},
        "hovertemplate": f"%{{y}}<br>%{{x}}<br>%{{z:{value_format}}}<extra></extra>",
    }
    axis = {"type": "category", "ticks": "", "automargin": True, "tickfont": {"size": 9}}
    x_axis = axis | {"visible": False}
    y_axis = axis | {"autorange": "reversed", "showticklabels": len(bins) <= MAX_TICK_LABELS}
    margin = {"l": 4, "r": 4, "t": 8, "b": 8}
    if len(bins) < len(order):
        caption += f" Each row is the mean of about {len(bins[0])} of the {len(order):,} symbols."
    return FigureContent(create_figure([trace], x_axis, y_axis, margin=margin), caption, rows)


def _select_symbols(request: FigureRequest) -> list[str]:
    selected = set(request.symbols or request.window.symbols)
    if request.earlier_window:
        selected.intersection_update(request.earlier_window.symbols)
    if len(symbols := [symbol for symbol in request.window.symbols if symbol in selected]) < 2:
        scope = "at both times" if request.earlier_window else "among the selected ones"
        raise DataError(f"the detectors used fewer than 2 symbols {scope}")
    return symbols


def _compute_matrix(kind: FigureType, window: WindowReturns, symbols: list[str]) -> FloatArray:
    returns = window.select_returns(symbols)
    return SignAgreement(returns).matrix.astype(float) if kind == "agreement" else pearson(returns)


def _order_symbols(request: FigureRequest, symbols: list[str], matrix: FloatArray) -> IndexArray:
    """Return indices into `symbols`. Those that `request.order_window` lacks come last."""
    columns = np.arange(len(symbols))
    if window := request.order_window:
        common_columns = np.flatnonzero(np.isin(symbols, window.symbols))
        if len(common_columns) > 1:
            columns = common_columns
            matrix = _compute_matrix(request.kind, window, [symbols[i] for i in columns])
    order = compute_leaf_order(matrix)
    return np.concatenate([columns[order], np.setdiff1d(np.arange(len(symbols)), columns)])


def _format_bin_label(symbols: list[str]) -> str:
    suffix = f" +{len(symbols) - 1}" if len(symbols) > 1 else ""
    # The trailing space prevents Plotly from interpreting a symbol as a reserved name.
    return f"{escape_label(symbols[0])}{suffix} "


def _compute_bin_means(matrix: FloatArray, bins: list[IndexArray]) -> FloatArray:
    """Average over pairs of distinct symbols. A bin of one symbol has 1 on the diagonal."""
    sizes, order = np.array([len(columns) for columns in bins]), np.concatenate(bins)
    ordered, starts = matrix[np.ix_(order, order)], sizes.cumsum() - sizes
    np.fill_diagonal(ordered, 0)
    sums = np.add.reduceat(np.add.reduceat(ordered, starts, axis=0), starts, axis=1)
    pair_counts = np.outer(sizes, sizes) - np.diag(sizes)
    return np.where(pair_counts > 0, sums / np.maximum(pair_counts, 1), 1.0)
