"""Report sections with the correlation matrix as a heat map."""

from collections.abc import Iterator
from itertools import chain

from comove_detectors.analysis.agreement import pearson
from comove_detectors.analysis.full_analysis import Analysis
from comove_detectors.analysis.panel import Panel
from comove_monitor.reports.figures import (
    HEAT_MAP_COLOR_SCALE,
    Figure,
    compute_leaf_order,
    create_figure,
    escape_label,
)
from comove_monitor.reports.model import ReportSection

# The first heat map labels every row. Browser rendering time limits the size of the second.
MAX_LABELED_SYMBOLS, MAX_PLOTTED_SYMBOLS = 50, 500
SYMBOLS_PER_SECTOR = 5
ROW_HEIGHT = 13
MAX_LABEL_LENGTH = 14

_COLOR_CAPTION = "Red squares are groups that move together, and blue pairs move oppositely."


def build_heat_map_sections(analysis: Analysis) -> Iterator[ReportSection]:
    columns = _rank_columns(analysis)
    caption = f"{_COLOR_CAPTION} The columns have the order of the rows."
    if len(columns) > MAX_LABELED_SYMBOLS:
        holdings = "your riskiest holdings and " if analysis.book else ""
        caption += (
            f" These are {MAX_LABELED_SYMBOLS} of the {len(columns):,} symbols, starting with "
            f"{holdings}the leaders of the strongest sectors."
        )
    figure = _create_heat_map(analysis.panel, columns[:MAX_LABELED_SYMBOLS])
    yield ReportSection("heat_map", "Correlation of returns", caption, figure=figure)
    if len(columns) > MAX_LABELED_SYMBOLS:
        plotted = columns[:MAX_PLOTTED_SYMBOLS]
        yield ReportSection(
            "large_heat_map",
            f"Correlation of {'all ' * (plotted == columns)}{len(plotted)} symbols",
            f"{_COLOR_CAPTION} Point at a cell for its pair, or zoom in until every row is named.",
            figure=_create_heat_map(analysis.panel, plotted),
        )


def _rank_columns(analysis: Analysis) -> list[int]:
    """Return all columns: the holdings, each sector's leaders, the atoms, then the others."""
    column_by_symbol = {symbol: column for column, symbol in enumerate(analysis.panel.symbols)}
    holdings = analysis.book.by_holding if analysis.book else {}
    symbols = chain(
        [symbol for symbol in holdings if symbol in column_by_symbol][: MAX_LABELED_SYMBOLS // 2],
        *(sector.symbols[:SYMBOLS_PER_SECTOR] for sector in analysis.sectors.sectors),
        *(atom.symbols for atom in analysis.structure.atoms),
        column_by_symbol,
    )
    return [column_by_symbol[symbol] for symbol in dict.fromkeys(symbols)]


def _create_heat_map(panel: Panel, columns: list[int]) -> Figure:
    matrix = pearson(panel.values[:, columns])
    order = compute_leaf_order(matrix)
    symbols = panel.get_symbols(columns[index] for index in order)
    # The trailing space prevents Plotly from interpreting a symbol as a reserved name.
    labels = [f"{escape_label(symbol)} " for symbol in symbols]
    trace = {
        "type": "heatmap",
        "x": labels,
        "y": labels,
        "z": matrix[order][:, order].round(2).tolist(),
        "zmin": -1,
        "zmax": 1,
        "colorscale": HEAT_MAP_COLOR_SCALE,
        "colorbar": {"thickness": 8, "outlinewidth": 0, "xpad": 4, "tickfont": {"size": 10}},
        "hovertemplate": "%{y}<br>%{x}<br>%{z:.2f}<extra></extra>",
    }
    axis: Figure = {"type": "category", "ticks": "", "automargin": True, "tickfont": {"size": 10}}
    # Explicit ticks prevent Plotly from omitting labels of the rows.
    short_labels = [f"{escape_label(_shorten_symbol(symbol))} " for symbol in symbols]
    ticks = (
        {"tickvals": labels, "ticktext": short_labels} if len(labels) <= MAX_LABELED_SYMBOLS else {}
    )
    return create_figure(
        [trace],
        axis | {"tickangle": -90, "constrain": "domain"},
        axis | ticks | {"autorange": "reversed"},
        height=max(360, 110 + ROW_HEIGHT * min(len(labels), MAX_LABELED_SYMBOLS)),
        margin={"l": 4, "r": 4, "t": 30, "b": 8},
    )


def _shorten_symbol(symbol: str) -> str:
    return symbol if len(symbol) <= MAX_LABEL_LENGTH else f"{symbol[: MAX_LABEL_LENGTH - 1]}…"
