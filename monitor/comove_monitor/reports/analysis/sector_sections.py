"""Report sections on sectors."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from comove_monitor.reports.analysis.cluster_sections import (
    build_cohesion_section,
    build_dendrogram_section,
    format_slope,
)
from comove_monitor.reports.analysis.result import AnalysisResult
from comove_monitor.reports.analysis.sector_labels import describe_labels
from comove_monitor.reports.figures import (
    GRAY,
    create_figure,
    create_line,
    create_log_axis,
    create_scatter,
)
from comove_monitor.reports.model import ReportSection, ReportTable

MAX_LABELED_SECTORS = 8


def build_sector_sections(result: AnalysisResult) -> Iterator[ReportSection]:
    clustering = result.analysis.sectors
    rows = [
        (
            sector_number,
            len(sector.symbols),
            sector.likelihood,
            describe_labels(sector.symbols, result.sector_labels),
            sector.symbols,
        )
        for sector_number, sector in enumerate(clustering.sectors, 1)
    ]
    yield ReportSection(
        "sectors",
        "Sectors",
        "Groups that move together after the market's move is removed, strongest first; "
        f"shuffled returns reach a strength of {clustering.noise:.2g}.",
        ReportTable(("sector", "size", "strength", "your_sectors", "symbols"), rows),
        show_in_terminal=True,
    )
    labels = {
        int(sector.columns[0]): sector.symbols[0]
        for sector in clustering.sectors[:MAX_LABELED_SECTORS]
    }
    symbols = result.analysis.panel.symbols
    yield build_dendrogram_section("sector", clustering.tree, clustering.noise, symbols, labels)
    if clustering.sectors:
        yield _build_sizes_section(result)
        points = [(len(sector.symbols), sector.correlation) for sector in clustering.sectors]
        yield build_cohesion_section("sector", points, clustering.correlation_exponent)


def _build_sizes_section(result: AnalysisResult) -> ReportSection:
    clustering = result.analysis.sectors
    sizes_by_source = {
        "found": sorted((len(sector.symbols) for sector in clustering.sectors), reverse=True),
        "yours": sorted(Counter(result.sector_labels.values()).values(), reverse=True),
    }
    traces = [
        create_scatter(source, range(1, len(sizes) + 1), sizes, "markers")
        for source, sizes in sizes_by_source.items()
        if sizes
    ]
    count = len(clustering.sectors)
    intercept = float(np.exp(np.log(np.arange(1, count + 1) * sizes_by_source["found"]).mean()))
    traces.append(
        create_line(
            "Zipf's law", [1, count], [intercept, intercept / count], color=GRAY, dash="dash"
        )
    )
    rows = [
        (source, rank, size)
        for source, sizes in sizes_by_source.items()
        for rank, size in enumerate(sizes, 1)
    ]
    return ReportSection(
        "sector_sizes",
        "Sector size by rank",
        "Sectors from largest to smallest; along the dashed line, twice the rank is half the size"
        f"{format_slope(clustering.rank_exponent)}.",
        ReportTable(("sectors", "rank", "size"), rows),
        create_figure(traces, create_log_axis("Rank"), create_log_axis("Symbols")),
    )
