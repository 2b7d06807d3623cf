"""Score each file of bars with a prior fitted on the others. Print the tables of docs/risk.md."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from comove_detectors.arrays import FloatArray
from comove_detectors.evaluation.alert_metrics import compute_alert_metrics
from comove_detectors.evaluation.auc import AucResult, compute_confidence_interval, evaluate_signal
from comove_detectors.evaluation.calibration import compute_calibration
from comove_detectors.evaluation.fitting import (
    build_training_set,
    exclude_traces,
    fit_logistic,
    fit_weights,
    get_feature_matrix,
)
from comove_detectors.evaluation.labels import compute_labels
from comove_detectors.evaluation.trace import PipelineTrace
from comove_detectors.registry import DETECTORS
from comove_detectors.risk.prior import SENSITIVITIES, Prior, format_prior
from comove_monitor.reports.backtest.runner import trace_panels
from comove_streams.errors import InputError

SCORE_FIELDS = [f"{detector.key}_score" for detector in DETECTORS]
SHARE_FIELDS = ["supermolecule_share", "top_eigenvalue_share"]
# The inputs of each model: the number of risk features, and the fields of the reading.
ABLATION_MODELS: dict[str, tuple[int, list[str]]] = {
    "volatility": (1, []),
    "volatility, three scores": (1, SCORE_FIELDS),
    "volatility, two shares": (1, SHARE_FIELDS),
    "the risk's features": (3, []),
    "the risk's features, three scores": (3, SCORE_FIELDS),
    "three scores alone": (0, SCORE_FIELDS),
}
CALIBRATION_METRICS = ("mean_risk", "crash_rate", "brier_skill")
ALERT_METRICS = (
    "tail_coverage",
    "time_in_alarm",
    "firings_per_100_blocks",
    "lift_calm",
    "warned",
    "warned_chance",
    "warned_first_leg",
    "firings_per_month",
)

type Traces = Mapping[str, PipelineTrace]


def print_header(title: str, columns: Sequence[str]) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")


def print_row(title: str, values: Sequence[float | None]) -> None:
    """Print `values` and their mean as a row of a Markdown table."""
    numbers = np.array(values, float)
    print(f"| {title} |", *(f"{number:.3f} |" for number in [*numbers, np.nanmean(numbers)]))


def print_held_out_table(title: str, traces: Traces, priors: Mapping[str, Prior]) -> None:
    """Print the metrics of each trace, replayed with the prior of the same name."""
    print_header(title, [*traces, "mean"])
    all_labels = [compute_labels(trace) for trace in traces.values()]
    for sensitivity in SENSITIVITIES:
        replays = [trace.replay_risk(priors[name], sensitivity) for name, trace in traces.items()]
        panels = list(zip(replays, all_labels, strict=True))
        # The risk does not depend on the sensitivity.
        if sensitivity == SENSITIVITIES[0]:
            risks = [(replay.risk[labels.scored_slice], labels) for replay, labels in panels]
            print_row(
                "auc_calm", [evaluate_signal(risk, labels).auc_calm for risk, labels in risks]
            )
            calibrations = [
                compute_calibration(risk, labels.precedes_crash) for risk, labels in risks
            ]
            for metric in CALIBRATION_METRICS:
                print_row(metric, [getattr(calibration, metric) for calibration in calibrations])
        results = [
            compute_alert_metrics(replay.is_firing[labels.scored_slice], labels)
            for replay, labels in panels
        ]
        for metric in ALERT_METRICS:
            print_row(f"{sensitivity}: {metric}", [getattr(result, metric) for result in results])


def cross_validate_model(
    traces: Traces, feature_count: int, field_names: Sequence[str]
) -> list[AucResult]:
    """Score each trace with a logistic model that was fitted on the other traces."""
    inputs = {
        name: np.column_stack(
            [get_feature_matrix(trace)[:, :feature_count], *map(trace.get_series, field_names)]
        )
        for name, trace in traces.items()
    }
    results = []
    for seed, (name, trace) in enumerate(traces.items()):
        training_sets = [
            build_training_set(other_trace, inputs[other_name])
            for other_name, other_trace in exclude_traces(traces, name).items()
        ]
        labels, signal = compute_labels(trace), inputs[name] @ fit_logistic(training_sets)[1:]
        results.append(evaluate_signal(signal[labels.scored_slice], labels, seed))
    return results


def print_ablation_table(traces: Traces) -> None:
    """Print each model's mean AUC, and its gain over the first model."""
    print_header("Model", ["mean auc_calm", "over volatility", "95%"])
    baseline_aucs: FloatArray | None = None
    for title, (feature_count, field_names) in ABLATION_MODELS.items():
        results = cross_validate_model(traces, feature_count, field_names)
        aucs = np.array([[result.auc_calm, *result.bootstrap_aucs] for result in results], float)
        mean_aucs = aucs.mean(axis=0)
        baseline_aucs = mean_aucs if baseline_aucs is None else baseline_aucs
        gains = mean_aucs - baseline_aucs
        low, high = compute_confidence_interval(gains[1:]) or (np.nan, np.nan)
        print(f"| {title} | {mean_aucs[0]:.3f} | {gains[0]:+.3f} | {low:+.3f} to {high:+.3f} |")


def validate_risk(traces: Traces, test_traces: Traces, output_directory: Path | None) -> None:
    """Print all tables, and write the held-out priors to `output_directory` if it is given."""
    priors = {name: fit_weights(exclude_traces(traces, name)) for name in traces}
    test_priors = dict.fromkeys(test_traces, fit_weights(traces))
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)
        for name, prior in (priors | test_priors).items():
            (output_directory / f"without_{name}.json").write_text(format_prior(prior), "utf-8")
    if test_traces:
        print_held_out_table("Test set", test_traces, test_priors)
    print_held_out_table("Prior from the others", traces, priors)
    session_traces = {
        name: trace for name, trace in traces.items() if trace.crash_definition.has_sessions
    }
    continuous_traces = exclude_traces(traces, *session_traces)
    if session_traces and continuous_traces:
        priors = dict.fromkeys(session_traces, fit_weights(continuous_traces))
        priors |= dict.fromkeys(continuous_traces, fit_weights(session_traces))
        print_held_out_table("Prior from the other type of market", traces, priors)
    print_ablation_table(traces)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--priors", type=Path, help="write each file's prior to this directory")
    parser.add_argument(
        "--test-set",
        nargs="+",
        default=[],
        type=Path,
        help="also score these files, which no prior is fitted on",
    )
    arguments = parser.parse_args()
    if names := {path.stem for path in arguments.files} & {p.stem for p in arguments.test_set}:
        parser.error(f"--test-set must not repeat a fitted file: {', '.join(sorted(names))}")
    if (name_count := len({path.stem for path in arguments.files})) < 2:
        parser.error(f"expected at least 2 files with different names, got {name_count}")
    try:
        traces, test_traces = trace_panels(arguments.files), trace_panels(arguments.test_set)
        validate_risk(traces, test_traces, arguments.priors)
    except (InputError, OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
