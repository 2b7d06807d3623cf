"""Report sections on likelihood clustering, shared by sectors and states."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from comove_detectors.analysis.clusters import Dendrogram
from comove_monitor.reports.figures import (
    BLUE,
    GRAY,
    RED,
    create_annotation,
    create_axis,
    create_figure,
    create_level_line,
    create_line,
    create_log_axis,
    create_scatter,
    create_segments,
    escape_label,
)
from comove_monitor.reports.model import ReportSection, ReportTable

type ClusterType = Literal["sector", "state"]

_OBJECT_NAMES: dict[ClusterType, str] = {"sector": "Symbols", "state": "Blocks"}


def build_dendrogram_section(
    cluster_type: ClusterType,
    dendrogram: Dendrogram,
    noise: float,
    leaf_names: Sequence[str],
    labels: Mapping[int, str],
) -> ReportSection:
    """Plot the merges. `labels` maps a leaf index to the text shown above its cluster."""
    pairs = dendrogram.pairs.tolist()
    steps = list(zip(pairs, dendrogram.unions.tolist(), dendrogram.gains.tolist(), strict=True))
    points = [(float(x), 0.0) for x in _compute_leaf_positions(dendrogram)]
    gain_paths: list[list[tuple[float, float]]] = []
    loss_paths: list[list[tuple[float, float]]] = []
    roots, label_points = {leaf: leaf for leaf in labels}, dict(enumerate(points))
    for (target, source), likelihood, gain in steps:
        parent = (points[target][0] + points[source][0]) / 2, likelihood
        (gain_paths if gain > 0 else loss_paths).append([points[target], parent, points[source]])
        points[target] = parent
        roots = {leaf: target if root == source else root for leaf, root in roots.items()}
        # A sector ends at its last gain, whereas a state includes all merges.
        if gain > 0 or cluster_type == "state":
            label_points |= {leaf: parent for leaf, root in roots.items() if root == target}
    traces = [
        create_segments("looser family", loss_paths, line={"color": BLUE, "width": 1}),
        create_segments("belong together", gain_paths, line={"color": RED, "width": 1}),
        create_level_line("shuffled returns", [0, dendrogram.count], noise),
    ]
    rows = [
        (step, leaf_names[target], leaf_names[source], likelihood, gain)
        for step, ((target, source), likelihood, gain) in enumerate(steps, 1)
    ]
    object_name = _OBJECT_NAMES[cluster_type]
    return ReportSection(
        f"{cluster_type}_dendrogram",
        f"Dendrogram of the {cluster_type}s",
        f"{object_name} are the leaves, and merge upwards; peaks well above the dashed line are "
        f"significant {cluster_type}s.",
        ReportTable(("step", "cluster_of", "absorbs_that_of", "log-likelihood", "gain"), rows),
        create_figure(
            traces,
            create_axis(object_name, showticklabels=False, showgrid=False, zeroline=False),
            create_axis("Strength (log-likelihood)"),
            annotations=[
                create_annotation(escape_label(text), *label_points[leaf], yshift=10)
                for leaf, text in labels.items()
            ],
        ),
    )


def _compute_leaf_positions(dendrogram: Dendrogram) -> list[int]:
    """Return each leaf's x position, with clusters contiguous and by descending likelihood."""
    leaves_by_root = {leaf: [leaf] for leaf in range(dendrogram.count)}
    for target, source in dendrogram.pairs.tolist():
        leaves_by_root[target] += leaves_by_root.pop(source)
    likelihoods = dendrogram.cut_at_end()[1]
    roots = sorted(leaves_by_root, key=lambda root: -likelihoods[root])
    positions: list[int] = np.argsort(
        [leaf for root in roots for leaf in leaves_by_root[root]]
    ).tolist()
    return positions


def build_cohesion_section(
    cluster_type: ClusterType, points: Sequence[tuple[int, float]], exponent: float | None
) -> ReportSection:
    """Plot `points`, which contain each cluster's size and sum of correlations."""
    sizes, correlation_sums = zip(*points, strict=True)
    size_range, object_name = [2, max(sizes)], _OBJECT_NAMES[cluster_type]
    traces = [
        create_scatter("clusters", sizes, correlation_sums, "markers"),
        create_line("perfectly correlated", size_range, np.square(size_range), color=GRAY),
        create_line("uncorrelated", size_range, size_range, color=GRAY, dash="dash"),
    ]
    return ReportSection(
        f"{cluster_type}_cohesion",
        f"How tightly {object_name.lower()} cluster",
        f"The nearer a cluster is to the solid line, the more similar its {object_name.lower()} are"
        f"{format_slope(exponent)}.",
        ReportTable(("size", "summed_correlation"), points),
        create_figure(
            traces, create_log_axis(object_name), create_log_axis("Sum of internal correlations")
        ),
    )


def format_slope(exponent: float | None) -> str:
    """Return a caption suffix with the fitted power-law `exponent`, if there is one."""
    return "" if exponent is None else f" (fitted slope {exponent:.2f})"
