"""Assembly of the backtest report: its summary and sections."""

from collections.abc import Iterator

from comove_detectors.evaluation.alert_metrics import AlertMetrics
from comove_detectors.evaluation.auc import ConfidenceInterval
from comove_detectors.evaluation.calibration import Calibration
from comove_detectors.evaluation.conjecture import MIN_VISITS, ConjectureResult
from comove_detectors.evaluation.scorecard import RISK_SIGNAL, Scorecard
from comove_monitor.reports.backtest.charts import (
    create_miss_rate_chart,
    create_reliability_chart,
    create_timeline_chart,
)
from comove_monitor.reports.backtest.detection import build_detection_section
from comove_monitor.reports.backtest.events import list_crashes
from comove_monitor.reports.backtest.runner import MIN_RELIABLE_CRASH_COUNT, BacktestResult
from comove_monitor.reports.model import Report, ReportSection, ReportTable
from comove_monitor.reports.portfolio_backtest import build_portfolio_sections
from comove_monitor.reports.rule_backtest import build_rule_sections
from comove_monitor.reports.table_formatting import MISSING_VALUE, format_number
from comove_streams.times import format_duration


def build_backtest_report(result: BacktestResult) -> Report:
    scorecard = result.scorecard
    sections = [
        _build_timeline_section(result),
        _build_ranking_section(scorecard),
        _build_alarms_section(result),
    ]
    if result.labels.precedes_crash.any():
        sections += [
            _build_early_warnings_section(result),
            _build_miss_rate_section(scorecard),
            _build_crashes_section(result),
        ]
    sections += [
        _build_calibration_section(scorecard.calibration),
        build_detection_section(result.detection),
        _build_conjecture_section(scorecard.conjecture),
        *build_portfolio_sections(result.portfolios),
        *build_rule_sections(result.rules, float(result.labels.precedes_crash.mean())),
    ]
    return Report(f"Backtest of {result.market_name}", list(_build_summary(result)), sections)


def _build_summary(result: BacktestResult) -> Iterator[str]:
    labels, definition = result.labels, result.labels.crash_definition
    block_count, crash_count = len(labels.is_calm), len(labels.find_episodes())
    first_date, last_date = (result.format_block_time(index)[:10] for index in (0, block_count - 1))
    crashes = "was 1" if crash_count == 1 else f"were {crash_count}"
    if crash_count:
        crashes += f", and one followed {labels.precedes_crash.mean():.1%} of the blocks"
    yield (
        f"Scored {block_count:,} blocks of {format_duration(result.settings.block_length)} from "
        f"{first_date} to {last_date}. A crash is {definition} ({definition.horizon:,} blocks): "
        f"there {crashes}."
    )
    if crash_count >= MIN_RELIABLE_CRASH_COUNT and (
        comparison := _compare_with_best_baseline(result.scorecard)
    ):
        yield comparison
    yield from (f"Note: {warning}" for warning in result.warnings)


def _compare_with_best_baseline(scorecard: Scorecard) -> str | None:
    baselines = {name: score for name, score in scorecard.signals.items() if score.kind == "rival"}
    name, baseline = max(baselines.items(), key=lambda item: item[1].auc_calm or 0)
    if not baseline.risk_lead_interval:
        return None
    lower_bound, upper_bound = baseline.risk_lead_interval
    if lower_bound > 0:
        conclusion = "The risk did better"
    elif upper_bound < 0:
        conclusion = "The baseline did better"
    else:
        conclusion = "The difference is not significant"
    return (
        f"On calm blocks the risk has an AUC of {scorecard.signals[RISK_SIGNAL].auc_calm:.3f}, and "
        f"the best baseline, {name}, {baseline.auc_calm:.3f}. {conclusion}."
    )


def _build_timeline_section(result: BacktestResult) -> ReportSection:
    return ReportSection(
        "timeline",
        "The index, the alerts and the crashes",
        "Each crash is shaded from its peak to its trough, and the bars are CrashPrecursor. A "
        "crash counts as missed if the alert came only once the market was falling. The lowest "
        "rows show each detector's alerts, with a dot at each labeled event. Drag to zoom.",
        figure=create_timeline_chart(result),
    )


def _build_ranking_section(scorecard: Scorecard) -> ReportSection:
    columns = ("Signal", "Calm", "95%", "p", "All", "Behind", "95%")
    rows = [
        (
            name,
            format_number(score.auc_calm, ".3f"),
            _format_interval(score.auc_calm_interval, ".2f"),
            format_number(score.p_calm, ".3f"),
            format_number(score.auc_all, ".3f"),
            format_number(score.risk_lead, "+z.3f"),
            _format_interval(score.risk_lead_interval, "+z.2f"),
        )
        for name, score in scorecard.signals.items()
    ]
    return ReportSection(
        "ranking",
        "Ranking, by AUC",
        "AUC is the probability that a block before a crash outranks another; 0.5 is chance. On "
        "calm blocks it measures warning, not reporting. p is the share of time shifts that do as "
        "well. Behind is the risk's AUC on calm blocks minus the signal's. Intervals are from a "
        "block bootstrap.",
        ReportTable(columns, rows, is_preformatted=True),
        show_in_terminal=True,
    )


def _collect_alert_metrics(result: BacktestResult) -> dict[str, AlertMetrics]:
    scorecard, active_sensitivity = result.scorecard, result.settings.sensitivity
    return {
        f"CrashPrecursor {sensitivity}{'*' if sensitivity == active_sensitivity else ''}": metrics
        for sensitivity, metrics in scorecard.sensitivities.items()
    } | {name: score.alarm for name, score in scorecard.signals.items() if name != RISK_SIGNAL}


def _build_alarms_section(result: BacktestResult) -> ReportSection:
    rows = [
        (
            name,
            f"{metrics.time_in_alarm:.1%}",
            f"{metrics.tail_coverage:.0%}",
            f"{metrics.firings_per_month:.2f}",
            f"{metrics.false_per_month:.2f}",
            format_number(metrics.lift_calm, ".1f"),
        )
        for name, metrics in _collect_alert_metrics(result).items()
    ]
    return ReportSection(
        "alarms",
        "Alarms",
        "* is the sensitivity in use. Tail is the share of the index's worst 1% of moves that "
        "began in alarm; by chance it equals On. Alerts and False are per month. Lift is the crash "
        "rate in alarm over the base rate, on calm blocks. A baseline is in alarm above the 90th "
        "percentile of its past.",
        ReportTable(("Alarm", "On", "Tail", "Alerts", "False", "Lift"), rows, is_preformatted=True),
        show_in_terminal=True,
    )


def _build_early_warnings_section(result: BacktestResult) -> ReportSection:
    crash_count = len(result.labels.find_episodes())
    rows = [
        (
            name,
            f"{sum(lead is not None for lead in metrics.lead_blocks)}/{crash_count}",
            format_number(metrics.warned_chance, ".1f", scale=crash_count),
            format_number(metrics.warned_first_leg, ".0f", scale=crash_count),
            format_number(metrics.median_lead_blocks, ".0f"),
        )
        for name, metrics in _collect_alert_metrics(result).items()
    ]
    return ReportSection(
        "early_warnings",
        "Early warnings",
        "Warned counts crashes with an alarm while still calm; Chance is the same when shifted in "
        "time; First counts those warned of before their first leg. Lead is the median, in blocks.",
        ReportTable(("Alarm", "Warned", "Chance", "First", "Lead"), rows, is_preformatted=True),
        show_in_terminal=True,
    )


def _build_miss_rate_section(scorecard: Scorecard) -> ReportSection:
    return ReportSection(
        "miss_rate",
        "Misses against time in alarm",
        "Each line sweeps a signal's alarm threshold over the percentiles of its past; lower left "
        "is better. This favours a signal that toggles often, so compare with Chance above.",
        figure=create_miss_rate_chart(scorecard),
    )


def _build_crashes_section(result: BacktestResult) -> ReportSection:
    columns = ("Peak", "Trough", "Fall", "Outcome", "Lead, blocks")
    rows = [
        (
            crash.peak_time,
            crash.trough_time,
            f"{crash.drawdown:.1%}",
            crash.outcome,
            format_number(crash.lead_blocks, ","),
        )
        for crash in list_crashes(result)
    ]
    return ReportSection(
        "crashes",
        "Each crash",
        "The lead runs from the first calm block in alarm until the index had fallen from there by "
        "the crash depth.",
        ReportTable(columns, rows, is_preformatted=True),
    )


def _build_calibration_section(calibration: Calibration) -> ReportSection:
    rows = [
        (
            f"{band.low:.0%} to {band.high:.0%}",
            f"{band.blocks:,}",
            f"{band.mean_risk:.1%}",
            f"{band.crash_rate:.1%}",
        )
        for band in calibration.bands
    ]
    caption = (
        f"The risk averaged {calibration.mean_risk:.1%}, and a crash followed "
        f"{calibration.crash_rate:.1%} of those blocks."
    )
    if calibration.brier_skill is not None:
        caption += f" Brier skill over that rate: {calibration.brier_skill:+.3f}."
    return ReportSection(
        "calibration",
        "Calibration",
        caption,
        ReportTable(("Risk", "Blocks", "Mean", "Crashed"), rows, is_preformatted=True),
        create_reliability_chart(calibration),
        show_in_terminal=True,
        show_table_with_figure=True,
    )


def _build_conjecture_section(conjecture: ConjectureResult) -> ReportSection:
    if best := conjecture.best:
        evidence = (
            f"at best, from {best.share:.0%} of the symbols, one did after {best.followed:.0%} of "
            f"the blocks, against {conjecture.base_rate:.0%} of all (p = {conjecture.p:.2f}, "
            "corrected for the choice of size)."
        )
    else:
        evidence = f"it needs months with and without crashes, and {MIN_VISITS} visits to a size."
    columns = ("Size", "Blocks", "Visits", "Crash followed")
    rows = [
        (f"{size.share:.0%} or more", f"{size.blocks:,}", str(size.visits), f"{size.followed:.0%}")
        for size in conjecture.sizes
    ]
    return ReportSection(
        "conjecture",
        "The supermolecule conjecture",
        "Is there a size past which a crash begins one to two months later? "
        f"{conjecture.verdict.capitalize()}: {evidence}",
        ReportTable(columns, rows, is_preformatted=True) if rows else None,
        show_in_terminal=True,
    )


def _format_interval(interval: ConfidenceInterval | None, format_spec: str) -> str:
    if interval is None:
        return MISSING_VALUE
    return ", ".join(format(bound, format_spec) for bound in interval)
