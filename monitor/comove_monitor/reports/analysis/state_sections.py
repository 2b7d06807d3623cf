"""Report sections on market states and their dynamics."""

from collections.abc import Iterator, Sequence

import numpy as np

from comove_detectors.analysis.dynamics import MemoryTimes
from comove_detectors.analysis.full_analysis import Analysis
from comove_detectors.analysis.states import States
from comove_monitor.reports.analysis.cluster_sections import (
    build_cohesion_section,
    build_dendrogram_section,
    format_slope,
)
from comove_monitor.reports.analysis.result import AnalysisResult
from comove_monitor.reports.figures import (
    GRAY,
    PALETTE,
    create_axis,
    create_figure,
    create_level_line,
    create_log_axis,
    create_percent_axis,
    create_scatter,
    escape_label,
)
from comove_monitor.reports.model import PercentColumn, ReportSection, ReportTable

MAX_COLORED_SECTORS = 6


def build_state_sections(result: AnalysisResult) -> Iterator[ReportSection]:
    analysis, clustering = result.analysis, result.analysis.states
    yield _build_states_section(clustering)
    times = result.format_block_times()
    labels = {state.founder: f"state {state.number}" for state in clustering.states}
    leaf_names = [times[row] for row in clustering.sample.tolist()]
    yield build_dendrogram_section("state", clustering.tree, clustering.noise, leaf_names, labels)
    if not clustering.states:
        return
    state_names = ["random", *labels.values()]
    yield _build_timeline_section(clustering, state_names, times)
    yield _build_sizes_section(clustering)
    points = [(len(cluster.members), cluster.correlation) for cluster in clustering.clusters]
    yield build_cohesion_section("state", points, None)
    yield _build_returns_section(analysis, state_names)
    yield _build_transitions_section(analysis, state_names)
    yield _build_memory_section(analysis.dynamics.memory)
    yield _build_predictability_section(analysis)
    yield _build_crashes_section(analysis, times)
    if analysis.stability:
        yield _build_stability_section(analysis.stability)


def _build_states_section(clustering: States) -> ReportSection:
    columns = ("state", PercentColumn("blocks"), "strength", "likeness_to_1", "ahead", "behind")
    block_count, correlations = len(clustering.sequence), clustering.likeness[:1].ravel().tolist()
    rows: list[tuple[object, ...]] = [
        (
            state.number,
            state.blocks / block_count,
            state.likelihood,
            correlation,
            state.ahead,
            state.behind,
        )
        for state, correlation in zip(clustering.states, correlations, strict=True)
    ]
    rows.append(("random", float(np.mean(clustering.sequence == 0)), None, None, (), ()))
    return ReportSection(
        "states",
        "Market states",
        "Recurring patterns of which symbols lead and which lag; a likeness near -1 is the "
        f"opposite of state 1. Shuffled returns reach a strength of {clustering.noise:.2g}.",
        ReportTable(columns, rows),
        show_in_terminal=True,
    )


def _build_timeline_section(
    clustering: States, state_names: Sequence[str], times: Sequence[str]
) -> ReportSection:
    sequence = clustering.sequence
    bins = np.array_split(np.arange(len(times)), np.clip(len(times) // 30, 3, 40))
    traces = [
        create_scatter(
            name,
            [times[rows[0]] for rows in bins],
            [float(np.mean(sequence[rows] == index)) for rows in bins],
            "lines",
            stackgroup="states",
            line={"width": 0, "color": [GRAY, *PALETTE][index]},
        )
        for index, name in enumerate(state_names)
    ]
    return ReportSection(
        "state_sequence",
        "The mix of states over time",
        "The state changes on most blocks; a widening band is a state that becomes more frequent.",
        ReportTable(("block", "state"), list(zip(times, sequence.tolist(), strict=True))),
        create_figure(
            traces, create_axis(""), create_percent_axis("Share of blocks", range=[0, 1])
        ),
    )


def _build_sizes_section(clustering: States) -> ReportSection:
    sizes = np.array([len(cluster.members) for cluster in clustering.clusters])
    rows = [(size, int(np.sum(sizes >= size))) for size in np.unique(sizes).tolist()]
    x, y = zip(*rows, strict=True)
    return ReportSection(
        "state_sizes",
        "How often patterns recur",
        "States are unions of finer patterns: most occur a few times, a few very often"
        f"{format_slope(clustering.size_exponent)}.",
        ReportTable(("blocks", "patterns_with_as_many_or_more"), rows),
        create_figure(
            [create_scatter("", x, y, "markers")],
            create_log_axis("Blocks, at least"),
            create_log_axis("Patterns"),
        ),
    )


def _build_returns_section(analysis: Analysis, state_names: Sequence[str]) -> ReportSection:
    means, expected = analysis.dynamics.mean_returns, analysis.dynamics.expected_returns
    symbols = analysis.panel.symbols
    # State 1 is plotted against state 2, or against the random state if there is no state 2.
    y_state = 2 % len(state_names)
    sectors = [sector for sector in analysis.sectors.sectors if len(sector.symbols) > 2]
    groups = {
        f"{', '.join(sector.symbols[:2])} and similar": sector.columns
        for sector in sectors[:MAX_COLORED_SECTORS]
    }
    grouped_columns = [column for columns in groups.values() for column in columns]
    groups = {"others": np.setdiff1d(np.arange(len(symbols)), grouped_columns)} | groups
    traces = [
        create_scatter(
            escape_label(name),
            means[1, columns],
            means[y_state, columns],
            "markers",
            text=[escape_label(symbols[column]) for column in columns],
            marker={"color": color, "size": 6},
        )
        for (name, columns), color in zip(groups.items(), ["#c5cad2", *PALETTE], strict=False)
    ]
    x_axis, y_axis = (
        create_axis(f"Mean return in {state_names[state]}", tickformat=".2%")
        for state in (1, y_state)
    )
    state_columns = [
        _format_state_column(prefix, name)
        for prefix in ("mean_in", "expected_after")
        for name in state_names
    ]
    rows = list(zip(symbols, *means.tolist(), *expected.tolist(), strict=True))
    return ReportSection(
        "state_returns",
        f"Returns in state 1 and in {state_names[y_state]}",
        "Each dot is a symbol; a downward slope means that the symbols that gain in one state lose "
        "in the other.",
        ReportTable(("symbol", *state_columns), rows),
        create_figure(traces, x_axis, y_axis, height=480),
    )


def _format_state_column(prefix: str, state_name: str) -> str:
    return f"{prefix}_{state_name.replace(' ', '_')}"


def _build_transitions_section(analysis: Analysis, state_names: Sequence[str]) -> ReportSection:
    probabilities = analysis.dynamics.transitions.tolist()
    heatmap = {
        "type": "heatmap",
        "x": state_names,
        "y": state_names,
        "z": probabilities,
        "showscale": False,
        "texttemplate": "%{z:.0%}",
        "colorscale": [[0, "white"], [1, "#6ba3e0"]],
    }
    columns = ("from", *(PercentColumn(_format_state_column("to", name)) for name in state_names))
    rows = [(name, *row) for name, row in zip(state_names, probabilities, strict=True)]
    return ReportSection(
        "transitions",
        "Which state comes next",
        "Find this block's state on the left; its row gives the probabilities for the next block.",
        ReportTable(columns, rows),
        create_figure(
            [heatmap], create_axis("Next block"), create_axis("This block", autorange="reversed")
        ),
    )


def _build_memory_section(memory: MemoryTimes) -> ReportSection:
    lags = range(1, len(memory.real) + 1)
    lag_range, upper_bound = [1, lags[-1]], memory.shuffled + 2 * memory.shuffled_spread
    traces = [
        create_scatter("this market", lags, memory.real, "lines+markers"),
        create_scatter("if only the last block mattered (Markov)", lags, memory.markov, "lines"),
        create_level_line("shuffled", lag_range, memory.shuffled),
        create_level_line("shuffled, plus two deviations", lag_range, upper_bound, "dot"),
    ]
    rows = [
        (*row, memory.shuffled, memory.shuffled_spread)
        for row in zip(lags, memory.real.tolist(), memory.markov.tolist(), strict=True)
    ]
    return ReportSection(
        "memory",
        "Memory time of the states",
        "Consecutive dots above the dotted line mean that the state still matters at that lag; "
        "an isolated dot is noise.",
        ReportTable(("lag", "memory_time", "markov", "shuffled", "shuffled_deviation"), rows),
        create_figure(
            traces, create_log_axis("Lag, in blocks"), create_axis("Memory time τ, in blocks")
        ),
    )


def _build_predictability_section(analysis: Analysis) -> ReportSection:
    predictability = analysis.dynamics.predictability
    ratios = {
        "same block": predictability.same_block,
        "next block": predictability.next_block,
        "chance": predictability.noise,
    }
    traces = [
        {"type": "box", "name": name, "x": values.round(5).tolist(), "showlegend": False}
        for name, values in ratios.items()
    ]
    rows = list(zip(analysis.panel.symbols, *ratios.values(), strict=True))
    return ReportSection(
        "predictability",
        "Predictability of returns from the state",
        "How much of each symbol's return the state explains; unless “next block” lies right of "
        "“chance”, it forecasts nothing.",
        ReportTable(("symbol", "same_block", "next_block", "chance"), rows),
        create_figure(
            traces,
            create_axis("Signal to noise H"),
            create_axis("", autorange="reversed"),
            height=280,
        ),
    )


def _build_crashes_section(analysis: Analysis, times: Sequence[str]) -> ReportSection:
    rows = [(times[crash.block], crash.move, crash.states) for crash in analysis.dynamics.crashes]
    return ReportSection(
        "crashes",
        "States after each crash",
        "The states from each block in which the market fell by five standard deviations; 0 is "
        "the random state.",
        ReportTable(("block", PercentColumn("market_move"), "states"), rows),
    )


def _build_stability_section(stability: tuple[float, float]) -> ReportSection:
    rows = list(zip(("first", "second"), stability, strict=True))
    return ReportSection(
        "stability",
        "Stability of the states in each half",
        "The share of blocks that keep their state when half of the period is analysed alone.",
        ReportTable(("half", PercentColumn("same_state")), rows),
    )
