"""Execution of an analysis request: load the prices, preprocess them, and run the analysis."""

from dataclasses import replace

import msgspec

from comove_detectors.analysis.components import MIN_RELIABLE_RATIO
from comove_detectors.analysis.full_analysis import STAGES, Analysis, analyze
from comove_detectors.analysis.panel import DataError, to_validated_panel
from comove_detectors.analysis.preprocessing import PreprocessedReturns, preprocess_prices
from comove_detectors.analysis.states import MAX_CLUSTERED_BLOCKS
from comove_detectors.portfolio.messages import describe_coverage
from comove_detectors.portfolio.tracker import PortfolioTracker
from comove_detectors.text import format_names
from comove_monitor.config.factories import create_detector_settings, load_holdings
from comove_monitor.config.schema import MarketConfig
from comove_monitor.output.console import create_progress_bar, track_progress
from comove_monitor.reports.analysis.portfolio import (
    assess_period,
    get_position_values,
    record_blocks,
)
from comove_monitor.reports.analysis.prices import align_prices, collect_prices, parse_time_range
from comove_monitor.reports.analysis.result import AnalysisRequest, AnalysisResult
from comove_monitor.sectors import read_sector_labels
from comove_monitor.sources.files import load_file_history, load_open_prices
from comove_monitor.sources.state import load_stored_history
from comove_streams.block_grid import PriceRule
from comove_streams.errors import InputError
from comove_streams.symbols import normalize_symbol
from comove_streams.times import format_duration, format_time

_RETURN_DESCRIPTIONS = {
    None: "close to close, without gaps, splits and bad prints",
    "atoms": "close to close, not cleaned",
    "states": "close to close, zero for missing",
    "rmt": "close to close with overnight moves, complete symbols only",
}


def run_analysis(request: AnalysisRequest, market: MarketConfig) -> AnalysisResult:
    """Analyse the requested period. Raise `InputError` for invalid arguments or unusable data."""
    try:
        return _load_and_analyze(request, market)
    except DataError as error:
        raise InputError(str(error)) from None


def _load_and_analyze(request: AnalysisRequest, market: MarketConfig) -> AnalysisResult:
    paper, time_range = request.paper, parse_time_range(request.start, request.stop)
    if request.tick and paper != "rmt":
        raise InputError(f"--tick {request.tick} applies only to the RMT paper; add --paper rmt")
    holdings = load_holdings(market)
    all_labels = read_sector_labels(request.sectors_path) if request.sectors_path else {}
    tick = request.tick or ("block" if paper == "rmt" else None)
    if tick:
        block_rule: PriceRule = "rmt" if market.calendar else "nearest"
        market = msgspec.structs.replace(
            market, price_rule=block_rule if tick == "block" else "last"
        )
    if request.files:
        history = load_file_history(request.files, market)
    else:
        market, history = load_stored_history(request.state_directory, market)
    blocks = track_progress(history.blocks, history.block_count, "Reading")
    detector_settings = create_detector_settings(market, history.block_length)
    tracker = PortfolioTracker(detector_settings)
    tracker.set_holdings(holdings)
    prices = collect_prices(
        record_blocks(blocks, tracker, time_range.stop) if holdings else blocks,
        time_range,
        request.symbols,
    )
    position_values = get_position_values(tracker) if holdings else None
    warnings, return_description = list(history.warnings), _RETURN_DESCRIPTIONS[paper]
    if paper == "states":
        open_blocks = load_open_prices(request.files, market, history.block_length)
        if open_blocks is None:
            warnings.append("the data has no open prices, so the previous closes are used instead")
        else:
            opens = align_prices(open_blocks, prices.ends.tolist(), prices.symbols)
            prices = replace(prices, opens=opens)
            return_description = "open to close, zero for missing"
    if tick and not request.files:
        warnings.append("stored blocks keep the price rule that the monitor ran with")
    returns = preprocess_prices(prices, detector_settings, paper, forward_fill=tick == "before")
    analysis = _analyze_with_progress(returns, request)
    if position_values:
        analysis = replace(analysis, book=assess_period(position_values, prices, returns, analysis))
    portfolios = tracker.build_reports(lambda: analysis.book.inside if analysis.book else ())
    labels = {
        symbol: label
        for symbol in returns.panel.symbols
        if (label := all_labels.get(normalize_symbol(symbol)))
    }
    unlabeled = [symbol for symbol in returns.panel.symbols if symbol not in labels]
    if request.sectors_path and unlabeled:
        warnings.append(f"--sectors gives no sector for {format_names(unlabeled)}")
    warnings += _collect_warnings(returns, analysis)
    if portfolios and (sentence := describe_coverage(portfolios[0])):
        warnings.append(sentence[0].lower() + sentence[1:-1])
    settings = {
        "paper": paper,
        "returns": return_description,
        "agreement": "count over all blocks" if paper == "atoms" else "rate when both moved",
        "tick": tick,
        "block": format_duration(history.block_length),
        "price_rule": market.price_rule if request.files else None,
        "calendar": market.calendar,
        "first_block": format_time(int(returns.ends[0])),
        "last_block": format_time(int(returns.ends[-1])),
        "periods": max(1, len(analysis.periods)),
        "seed": request.seed,
    }
    return AnalysisResult(
        analysis, returns, history.block_length, settings, labels, warnings, portfolios
    )


def _analyze_with_progress(returns: PreprocessedReturns, request: AnalysisRequest) -> Analysis:
    try:
        panel = to_validated_panel(returns.panel)
    except DataError as error:
        raise DataError("; ".join([str(error), *_describe_exclusions(returns)])) from None
    with create_progress_bar() as progress:
        task = progress.add_task("", total=len(STAGES))
        return analyze(
            panel,
            periods=request.period_count,
            as_counts=request.paper == "atoms",
            seed=request.seed,
            on_stage=lambda stage: progress.update(
                task, description=f"Analysing {stage}", completed=STAGES.index(stage), refresh=True
            ),
        )


def _describe_exclusions(returns: PreprocessedReturns) -> list[str]:
    symbols_by_reason: dict[str, list[str]] = {}
    for symbol, reason in returns.exclusions.items():
        symbols_by_reason.setdefault(reason, []).append(symbol)
    return [
        f"excluded ({reason}): {format_names(symbols)}"
        for reason, symbols in symbols_by_reason.items()
    ]


def _collect_warnings(returns: PreprocessedReturns, analysis: Analysis) -> list[str]:
    warnings = _describe_exclusions(returns)
    if returns.outlier_count:
        warnings.append(f"returns rejected as splits or bad prints: {returns.outlier_count:,}")
    if (ratio := analysis.spectrum.ratio) < MIN_RELIABLE_RATIO:
        warnings.append(
            f"the ratio of blocks to symbols is {ratio:.2f}, below the RMT paper's minimum of "
            f"{MIN_RELIABLE_RATIO:g}, so weak components are indistinguishable from noise"
        )
    if len(returns.ends) > MAX_CLUSTERED_BLOCKS:
        warnings.append(
            f"states were fitted on a random sample of {MAX_CLUSTERED_BLOCKS:,} blocks, and then "
            "assigned to all blocks"
        )
    if analysis.book and (missing := analysis.book.missing):
        warnings.append(f"holdings with no return in the period: {format_names(missing)}")
    return warnings
