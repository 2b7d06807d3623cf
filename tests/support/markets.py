"""Simulate markets, and run the pipeline on them."""

from collections import Counter

import numpy as np
import polars as pl

from comove_detectors.contract.checks import SMALL_SETTINGS as SMALL_SETTINGS
from comove_detectors.contract.simulation import START_TIME as START_TIME
from comove_detectors.contract.simulation import compute_prices as compute_prices
from comove_detectors.contract.simulation import iter_blocks, simulate_returns
from comove_detectors.contract.simulation import make_symbols as make_symbols
from comove_detectors.contract.simulation import simulate_state_returns as simulate_state_returns
from comove_detectors.evaluation.trace import PipelineTrace
from comove_detectors.pipeline import Pipeline
from comove_detectors.registry import DETECTORS
from comove_detectors.settings import HOUR, DetectorSettings

HOURLY_SETTINGS = DetectorSettings.for_block(HOUR)


def simulate_crash_returns(
    seed, starts, block_count, symbol_count=40, volatility=0.01, fall_per_block=0.025
):
    """Simulate returns with one crash for each block index in `starts`.

    Correlation and volatility rise for 100 blocks, and then the market falls for 10 blocks.
    """
    stress = np.zeros(block_count)
    drift = np.zeros((block_count, 1))
    for start in starts:
        stress += np.interp(np.arange(block_count) - start, [0, 100, 110, 130], [0, 1, 1, 0])
        drift[start + 100 : start + 110] = -fall_per_block
    returns = simulate_returns(seed, block_count, symbol_count, 0.2 + 0.5 * stress)
    return drift + volatility / 0.01 * (1 + 2 * stress[:, None]) * returns


def run_pipeline(prices, settings=HOURLY_SETTINGS, symbols=None, pipeline=None):
    """Return the result of each block, and assert that no detector failed."""
    pipeline = pipeline or Pipeline(settings)
    blocks = iter_blocks(prices, symbols, settings.block_length)
    results = [pipeline.update(*block) for block in blocks]
    assert not [result.failures for result in results if result.failures]
    return results


def record_trace(blocks, settings=HOURLY_SETTINGS, detector_classes=DETECTORS):
    pipeline, trace = Pipeline(settings, detector_classes), PipelineTrace()
    for end, symbols, prices in blocks:
        pipeline.update(end, symbols, prices)
        trace.record_block(pipeline, symbols, prices)
    return trace


def write_bars(path, prices, block_length=HOUR):
    """Write `prices` as a Parquet file of bars whose timestamps are their start times."""
    rows = [
        (end - block_length, symbol, price)
        for end, symbols, block_prices in iter_blocks(prices, None, block_length)
        for symbol, price in zip(symbols, block_prices, strict=True)
    ]
    bars = pl.DataFrame(rows, ["time", "symbol", "close"], orient="row")
    bars.with_columns(pl.col("time").cast(pl.Datetime("ns", "UTC"))).write_parquet(path)
    return path


def collect_transitions(results):
    return [transition for result in results for transition in result.transitions]


def find_firing_indices(results, alert_name):
    """Return the indices of the blocks at which the alert fired."""
    return [
        index
        for index, result in enumerate(results)
        for transition in result.transitions
        if (transition.name, transition.status) == (alert_name, "firing")
    ]


def compute_firing_shares(results):
    """Return the share of the blocks after the warm-up in which each alert was active."""
    active_alerts, block_counts = set(), Counter()
    for result in results:
        active_alerts ^= {item.name for item in result.transitions if item.status != "notice"}
        block_counts.update(active_alerts)
    total = sum(result.reading["risk"] is not None for result in results)
    return {name: count / total for name, count in block_counts.items()}
