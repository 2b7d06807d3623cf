"""Report sections on RMT-PCA: the spectrum and its significant components."""

import math
from collections.abc import Iterator

import numpy as np

from comove_detectors.algorithms.spectrum import marchenko_pastur_density
from comove_detectors.analysis.components import Component, Spectrum
from comove_monitor.reports.analysis.result import AnalysisResult
from comove_monitor.reports.analysis.sector_labels import describe_labels
from comove_monitor.reports.figures import (
    BLUE,
    GRAY,
    RED,
    TEXT_COLOR,
    Figure,
    create_axis,
    create_bars,
    create_figure,
    create_level_line,
    create_line,
    create_log_axis,
    create_scatter,
    escape_label,
)
from comove_monitor.reports.model import PercentColumn, ReportSection, ReportTable

HISTOGRAM_BIN_COUNT = 50
MAX_SHOWN_COMPONENTS = 5
MAX_SERIES_POINTS = 1_500

_CRITERION_DESCRIPTIONS = {
    "calibrated_edge": "Above the edge of shuffled returns (used here)",
    "marchenko_pastur_edge": "Above the Marchenko-Pastur edge",
    "above_one": "Eigenvalue above 1",
    "80_percent_of_variance": "The first 80% of the variance",
}


def build_spectrum_sections(result: AnalysisResult) -> Iterator[ReportSection]:
    spectrum = result.analysis.spectrum
    yield _build_components_section(result)
    yield ReportSection(
        "eigenvalues",
        "Which components are more than noise",
        f"The largest components by their variance; noise reaches {spectrum.calibrated_edge:.2f}.",
        ReportTable(("rank", "eigenvalue"), list(enumerate(spectrum.eigenvalues.tolist(), 1))),
        create_scree_plot(spectrum),
    )
    yield _build_density_section(spectrum, len(result.returns.ends))
    if spectrum.components:
        yield _build_series_section(result)
    yield ReportSection(
        "criteria",
        "How many components to keep",
        "The two textbook rules at the bottom keep components that noise alone would produce.",
        ReportTable(
            ("rule", "components"),
            [(_CRITERION_DESCRIPTIONS[name], count) for name, count in spectrum.kept.items()],
        ),
    )
    if result.analysis.periods:
        yield _build_periods_section(result)


def compute_top_share(spectrum: Spectrum) -> float:
    """Return the largest component's share of the variance."""
    return float(spectrum.eigenvalues[0] / max(spectrum.eigenvalues.sum(), 1))


def create_scree_plot(spectrum: Spectrum) -> Figure:
    """Plot the largest eigenvalues by rank, against the calibrated noise edge."""
    count = len(spectrum.components)
    values = spectrum.eigenvalues[: 2 * count + 20]
    values = values[values > 1e-6]
    ranks = range(1, len(values) + 1)
    marker = {"color": RED, "size": 9}
    traces = [
        create_scatter("significant", ranks[:count], values[:count], "markers", marker=marker),
        create_scatter("noise", ranks[count:], values[count:], "markers", marker={"color": GRAY}),
        create_level_line("edge of shuffled returns", [1, len(ranks)], spectrum.calibrated_edge),
    ]
    return create_figure(traces, create_axis("Rank"), create_log_axis("Eigenvalue"))


def _build_components_section(result: AnalysisResult) -> ReportSection:
    spectrum = result.analysis.spectrum
    total_variance = float(spectrum.eigenvalues.sum())
    variance_column = PercentColumn("variance")
    columns = ("component", "eigenvalue", variance_column, "your_sectors", "leaders", "against")
    rows = [
        (
            component_number,
            component.eigenvalue,
            component.eigenvalue / total_variance,
            describe_labels(component.leaders, result.sector_labels),
            [symbol for symbol, weight in component.leaders.items() if weight >= 0],
            [symbol for symbol, weight in component.leaders.items() if weight < 0],
        )
        for component_number, component in enumerate(spectrum.components, 1)
    ]
    return ReportSection(
        "components",
        "Components",
        "The uncorrelated factors that move this market, and the symbols that lead each; those "
        "“against” have a negative weight.",
        ReportTable(columns, rows),
        show_in_terminal=True,
    )


def _build_density_section(spectrum: Spectrum, block_count: int) -> ReportSection:
    values, edge = spectrum.eigenvalues, spectrum.calibrated_edge
    counts, bin_edges = np.histogram(values[values > 1e-9], HISTOGRAM_BIN_COUNT, (0, 1.5 * edge))
    centers, bin_width = (bin_edges[1:] + bin_edges[:-1]) / 2, bin_edges[1]
    expected = marchenko_pastur_density(centers, len(values), block_count) * len(values) * bin_width
    traces = [
        create_bars("this market", centers, counts, marker={"color": BLUE}),
        create_line("pure noise (Marchenko-Pastur)", centers, expected, color=RED),
        create_line(
            "edge", [edge] * 2, [0, counts.max()], color=TEXT_COLOR, dash="dash", width=1.5
        ),
    ]
    rows = list(zip(centers.tolist(), counts.tolist(), expected.tolist(), strict=True))
    return ReportSection(
        "spectrum",
        "The spectrum against pure noise",
        "Bars left of the dashed edge are noise; the significant components lie to its right, "
        f"{np.sum(values > bin_edges[-1])} of them outside the plot.",
        ReportTable(("eigenvalue", "count", "count_for_noise"), rows),
        create_figure(traces, create_axis("Eigenvalue"), create_axis("Components"), bargap=0.05),
    )


def _build_series_section(result: AnalysisResult) -> ReportSection:
    components, times = result.analysis.spectrum.components, result.format_block_times()
    stride = math.ceil(len(times) / MAX_SERIES_POINTS)
    traces = [
        create_line(
            escape_label(f"{component_number}: {_describe_component(result, component)}"),
            times[::stride],
            component.series.cumsum()[::stride] / component.series.std(),
            width=1.4,
        )
        for component_number, component in enumerate(components[:MAX_SHOWN_COMPONENTS], 1)
    ]
    rows = list(zip(times, *(component.series.tolist() for component in components), strict=True))
    return ReportSection(
        "component_series",
        "The main components over time",
        "A line rises while its leaders beat their own average for the period, and so ends at 0.",
        ReportTable(("block", *_format_component_columns(len(components))), rows),
        create_figure(
            traces, create_axis(""), create_axis("Cumulative sum, in standard deviations")
        ),
    )


def _format_component_columns(count: int) -> list[str]:
    return [f"component_{number}" for number in range(1, count + 1)]


def _describe_component(result: AnalysisResult, component: Component) -> str:
    """Return the leaders' most frequent sector label, or else the top three leaders."""
    top_leaders = ", ".join(list(component.leaders)[:3])
    return describe_labels(component.leaders, result.sector_labels, limit=1) or top_leaders


def _build_periods_section(result: AnalysisResult) -> ReportSection:
    rows = []
    for period in result.analysis.periods:
        spectrum = period.spectrum
        descriptions = [_describe_component(result, component) for component in spectrum.components]
        descriptions += [""] * MAX_SHOWN_COMPONENTS
        rows.append(
            (
                result.format_block_time(period.start),
                result.format_block_time(period.stop - 1),
                spectrum.ratio,
                compute_top_share(spectrum),
                len(spectrum.components),
                *descriptions[:MAX_SHOWN_COMPONENTS],
            )
        )
    columns = ("from", "to", "blocks_per_symbol", PercentColumn("top_share"), "real_components")
    return ReportSection(
        "periods",
        "Periods compared",
        "The leaders of each component in each subperiod; a higher top share means stronger "
        "co-movement.",
        ReportTable((*columns, *_format_component_columns(MAX_SHOWN_COMPONENTS)), rows),
    )
