"""Score the portfolio risk on random portfolios of each file of bars, for docs/portfolio.md."""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

from comove_detectors.algorithms.spectrum import marchenko_pastur_edge
from comove_detectors.arrays import BoolArray, FloatArray, IndexArray
from comove_detectors.portfolio.covariance import (
    compute_covariance,
    compute_risk_shares,
    compute_row_weights,
)
from comove_detectors.portfolio.figures import compute_figures
from comove_detectors.portfolio.hedges import find_hedges
from comove_detectors.portfolio.history import MAX_RETURN, ReturnHistory
from comove_detectors.portfolio.positions import to_holdings
from comove_detectors.portfolio.risk_alert import FIRE_RATIO, RESOLVE_RATIO
from comove_detectors.portfolio.settings import PortfolioSettings
from comove_detectors.portfolio.valuation import PortfolioValuer, Valuation
from comove_detectors.settings import DAY, DetectorSettings
from comove_monitor.config.schema import MarketConfig
from comove_monitor.sources.files import load_file_history
from comove_streams.types import Block

SETTINGS = PortfolioSettings()
HOLDING_COUNT = 15
# Portfolios are redrawn after this many days. It is also the window of historical simulation.
PERIOD_DAYS = 250
HEDGE_DAYS = 20
MAX_EXPORTED_DAYS = 1_000
RISKMETRICS_DECAY, NORMAL_QUANTILE = 0.94, 2.326


@dataclass(frozen=True, slots=True)
class DailyPanel:
    """One row per trading day. `ends` has the day's last block, and `returns` span missing days."""

    symbols: list[str]
    ends: list[int]
    returns: FloatArray
    has_price: BoolArray


@dataclass(slots=True)
class Case:
    """One portfolio, forecast after each day from `start` on. `profits` has every day's profit."""

    start: int
    valuer: PortfolioValuer
    is_long: bool
    profits: FloatArray
    series: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    allocation: dict[str, list[float]] = field(default_factory=dict)

    @property
    def losses(self) -> FloatArray:
        return -self.profits[self.start + 1 :][: len(self.series["var"])]


def build_daily_panel(blocks: Sequence[Block]) -> DailyPanel:
    """Compute the daily returns that are scored, independently of `ReturnHistory`."""
    symbols = sorted({symbol for block in blocks for symbol in block.symbols})
    columns = {symbol: column for column, symbol in enumerate(symbols)}
    ends = {(block.end - 1) // DAY: block.end for block in blocks}
    rows = {day: row for row, day in enumerate(ends)}
    closes = np.full((len(ends), len(symbols)), np.nan)
    for block in blocks:
        closes[rows[(block.end - 1) // DAY], [columns[s] for s in block.symbols]] = block.prices
    has_price = ~np.isnan(closes)
    last_rows = np.maximum.accumulate(has_price * np.arange(len(closes))[:, None], axis=0)
    closes = np.take_along_axis(closes, last_rows, axis=0)
    changed_counts = (np.abs(np.diff(closes, axis=0, prepend=0)) > 0).sum(axis=1)
    baseline_counts = np.median(sliding_window_view(np.pad(changed_counts, (20, 0), "edge"), 21), 1)
    days = np.flatnonzero(changed_counts >= 0.1 * baseline_counts)
    ratios = closes[days] / closes[[days[0], *days[:-1]]]
    returns = np.nan_to_num(np.minimum(ratios - 1, MAX_RETURN))
    return DailyPanel(
        symbols, np.array(list(ends.values()))[days].tolist(), returns, has_price[days]
    )


def draw_cases(panel: DailyPanel, day: int, count: int, rng: np.random.Generator) -> Iterator[Case]:
    """Draw from the symbols that were priced a period ago, and on most days since."""
    past = panel.has_price[day - PERIOD_DAYS : day + 1]
    candidates = np.flatnonzero(past[0] & past[-1] & (past.mean(axis=0) > 0.8))
    for index in range(count if len(candidates) >= HOLDING_COUNT else 0):
        columns: IndexArray = rng.choice(candidates, HOLDING_COUNT, replace=False)
        values = rng.dirichlet(np.full(HOLDING_COUNT, 2.0))
        if not (is_long := index % 2 == 0):
            values[: HOLDING_COUNT // 2] *= -1
        holdings = {panel.symbols[i]: value for i, value in zip(columns, values, strict=True)}
        valuer = PortfolioValuer(to_holdings(holdings))
        yield Case(day, valuer, is_long, panel.returns[:, columns] @ values)


def record_day(case: Case, day: int, panel: DailyPanel, history: ReturnHistory) -> None:
    valuation = case.valuer.compute_valuation(history)
    returns = history.get_returns(valuation.columns)
    figures = compute_figures(history, valuation, returns, SETTINGS)
    for name in "var", "expected_shortfall", "risk_ratio":
        case.series[name].append(getattr(figures, name))
    if (day - case.start) % HEDGE_DAYS == 0:
        record_covariance_scores(case, day, panel, history, valuation)


def record_covariance_scores(
    case: Case, day: int, panel: DailyPanel, history: ReturnHistory, valuation: Valuation
) -> None:
    """Score the best hedge and the variance forecasts on the following `HEDGE_DAYS`."""
    future = slice(day + 1, day + 1 + HEDGE_DAYS)
    profits, values = case.profits[future], valuation.values
    returns = history.get_returns(valuation.columns)
    if not (realized_variance := np.mean(profits**2)):
        return
    for hedge in find_hedges(history, valuation, returns @ values)[:1]:
        hedged = profits + hedge.value * panel.returns[future, panel.symbols.index(hedge.symbol)]
        case.series["hedged_variance"].append(np.mean(hedged**2) / realized_variance)
        case.series["predicted_variance"].append((1 - hedge.volatility_reduction) ** 2)
    weights = compute_row_weights(len(returns), history.rows_per_day)
    covariance = history.rows_per_day * compute_covariance(returns, weights)
    raw_loss, denoised_loss = (
        realized_variance / (values @ matrix @ values) + np.log(values @ matrix @ values)
        for matrix in (covariance, denoise_covariance(covariance, 1 / float(weights @ weights)))
    )
    case.series["denoising_helps"].append(float(denoised_loss < raw_loss))
    case.allocation = {
        "values": values.tolist(),
        "covariance": covariance.tolist(),
        "shares": compute_risk_shares(returns, weights, values).tolist(),
    }


def denoise_covariance(covariance: FloatArray, sample_size: float) -> FloatArray:
    """Replace the correlation's eigenvalues below the Marchenko-Pastur edge by their mean."""
    deviations = np.sqrt(np.diag(covariance)) + 1e-12
    eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(deviations, deviations))
    is_noise = eigenvalues < marchenko_pastur_edge(len(covariance), round(sample_size))
    eigenvalues[is_noise] = eigenvalues[is_noise].mean()
    correlation = (vectors * eigenvalues) @ vectors.T
    scales = deviations / np.sqrt(np.diag(correlation))
    return np.asarray(correlation * np.outer(scales, scales))


def run_cases(path: Path, case_count: int, calendar: str | None) -> list[Case]:
    source = load_file_history([path], MarketConfig(calendar=calendar))
    blocks = [block for block in source.blocks if block.symbols]
    panel, rng = build_daily_panel(blocks), np.random.default_rng(0)
    history = ReturnHistory(DetectorSettings.for_block(source.block_length))
    days_by_end = {end: day for day, end in enumerate(panel.ends[:-1]) if day >= PERIOD_DAYS}
    period_count = max(1, len(days_by_end) // PERIOD_DAYS)
    count_per_period = 2 * max(1, round(case_count / period_count / 2))
    cases: list[Case] = []
    active_cases: list[Case] = []
    for block in blocks:
        history.update(block.end, block.symbols, block.prices)
        if (day := days_by_end.get(block.end)) is None:
            continue
        if not active_cases or day - active_cases[0].start == PERIOD_DAYS:
            active_cases = list(draw_cases(panel, day, count_per_period, rng))
            cases += active_cases
        for case in active_cases:
            record_day(case, day, panel, history)
    return cases


def compute_baselines(case: Case) -> tuple[FloatArray, FloatArray]:
    """Return the value at risk by historical simulation, and by RiskMetrics."""
    profits = case.profits[case.start + 1 - PERIOD_DAYS : case.start + len(case.losses)]
    historical = np.quantile(sliding_window_view(-profits, PERIOD_DAYS), SETTINGS.level, axis=1)
    variances = lfilter([1 - RISKMETRICS_DECAY], [1, -RISKMETRICS_DECAY], profits**2)
    return historical, NORMAL_QUANTILE * np.sqrt(variances[PERIOD_DAYS - 1 :])


def compute_quantile_loss(losses: FloatArray, var: FloatArray) -> float:
    return float(((SETTINGS.level - (losses < var)) * (losses - var)).sum())


def count_firings(ratios: Sequence[float]) -> int:
    count, is_firing = 0, ratios[0] >= FIRE_RATIO
    for ratio in ratios:
        count += not is_firing and ratio >= FIRE_RATIO
        is_firing = ratio >= (RESOLVE_RATIO if is_firing else FIRE_RATIO)
    return count


def score_cases(cases: Sequence[Case]) -> dict[str, float]:
    def join_series(name: str) -> FloatArray:
        return np.concatenate([case.series[name] for case in cases])

    losses, var = np.concatenate([case.losses for case in cases]), join_series("var")
    is_long = np.concatenate([np.full(len(case.losses), case.is_long) for case in cases])
    historical, riskmetrics = map(np.concatenate, zip(*map(compute_baselines, cases), strict=True))
    is_violation, historical_loss = losses > var, compute_quantile_loss(losses, historical)
    return {
        "Violations %": 100 * is_violation.mean(),
        "Long %": 100 * is_violation[is_long].mean(),
        "Long-short %": 100 * is_violation[~is_long].mean(),
        "Quantile loss": compute_quantile_loss(losses, var) / historical_loss,
        "Historical %": 100 * np.mean(losses > historical),
        "RiskMetrics %": 100 * np.mean(losses > riskmetrics),
        "RiskMetrics loss": compute_quantile_loss(losses, riskmetrics) / historical_loss,
        "Tail loss / shortfall": np.mean(
            (losses / join_series("expected_shortfall"))[is_violation]
        ),
        "Hedged variance": join_series("hedged_variance").mean(),
        "Predicted": join_series("predicted_variance").mean(),
        "Hedge helps": np.mean(join_series("hedged_variance") < 1),
        "Denoising helps": join_series("denoising_helps").mean(),
        "Alerts per 250 days": (
            PERIOD_DAYS * sum(count_firings(case.series["risk_ratio"]) for case in cases) / len(var)
        ),
    }


def export_case(case: Case) -> dict[str, object]:
    return {
        "past_profits": case.profits[: case.start + 1][-MAX_EXPORTED_DAYS:].tolist(),
        "losses": case.losses.tolist(),
        "var": case.series["var"],
        "historical_var": compute_baselines(case)[0].tolist(),
        **case.allocation,
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--cases", type=int, default=100, help="portfolios to draw per file")
    parser.add_argument("--calendar")
    parser.add_argument("--export", type=Path, help="JSON for benchmarks/peers/portfolio_risk.py")
    options = parser.parse_args(arguments)
    cases_by_panel = {
        path.stem: run_cases(path, options.cases, options.calendar) for path in options.files
    }
    if empty_panels := [name for name, cases in cases_by_panel.items() if not cases]:
        parser.error(f"{empty_panels[0]} has no {HOLDING_COUNT} symbols with {PERIOD_DAYS} days")
    scores = {name: score_cases(cases) for name, cases in cases_by_panel.items()}
    columns = list(next(iter(scores.values())))
    scores["Mean"] = {key: np.mean([row[key] for row in scores.values()]) for key in columns}
    print(f"| Panel | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, row in scores.items():
        print(f"| {name} |", *(f"{value:.3f} |" for value in row.values()))
    if options.export:
        document = {name: list(map(export_case, cases)) for name, cases in cases_by_panel.items()}
        options.export.write_bytes(msgspec.json.encode(document))


if __name__ == "__main__":
    main()
