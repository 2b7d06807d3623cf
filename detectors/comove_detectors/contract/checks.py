"""The detector contract. Each check raises `AssertionError` with the cause and the remedy."""

import gc
import re
import sys
import tracemalloc
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from comove_detectors.base import Detector
from comove_detectors.contract.simulation import (
    BlockArguments,
    compute_prices,
    iter_blocks,
    simulate_eventful_prices,
    simulate_returns,
)
from comove_detectors.pipeline import Pipeline, PipelineResult
from comove_detectors.registry import DETECTORS
from comove_detectors.settings import HOUR, DetectorSettings
from comove_detectors.state import restore_state, serialize_state

SMALL_SETTINGS = DetectorSettings(HOUR, 24, 80)
RESTORE_INTERVAL_BLOCKS = 7
# Every history of the pipeline reaches its maximum length before the first of these blocks.
MEMORY_SAMPLE_BLOCKS = (2000, 2900)
MAX_SNAPSHOT_GROWTH_BYTES = 4_000
MAX_HEAP_GROWTH_BYTES = 20_000
NOISE_BLOCK_COUNT = 3_000
MAX_FIRING_SHARE = 0.05


def check_fields(detector_class: type[Detector]) -> None:
    """The detector raises no exception, and sets its fields and its score."""
    results = run_detectors([detector_class], iter_blocks(simulate_eventful_prices()))
    for name in (*detector_class.reading_fields, f"{detector_class.key}_score"):
        if results[-1].reading.get(name) is None:
            raise AssertionError(f"{name} is still None after {len(results)} blocks")


def check_causality(detector_class: type[Detector]) -> None:
    """A result depends only on the earlier blocks of its own market."""
    blocks = list(iter_blocks(simulate_eventful_prices()))
    _compare_results(
        run_detectors([detector_class], blocks)[:310],
        run_detectors([detector_class], blocks[:310]),
        "in a second run that lacks the later blocks; use no global, class-level or random state",
    )


def check_restoration(detector_class: type[Detector]) -> None:
    """A pipeline that is restored from snapshots equals an uninterrupted one."""
    blocks, results = list(iter_blocks(simulate_eventful_prices())), []
    pipeline = Pipeline(SMALL_SETTINGS, [detector_class])
    for index, block in enumerate(blocks):
        if index % RESTORE_INTERVAL_BLOCKS == 0:
            snapshot = serialize_state(pipeline)
            pipeline = Pipeline(SMALL_SETTINGS, [detector_class])
            restore_state(snapshot, pipeline)
        results.append(_process_block(pipeline, block))
    _compare_results(
        run_detectors([detector_class], blocks),
        results,
        "after a restart; declare what the detector retains with state_field or symbol_field",
    )


def check_symbol_order(detector_class: type[Detector]) -> None:
    """The order of a block's symbols does not change a result."""
    blocks, rng = list(iter_blocks(simulate_eventful_prices())), np.random.default_rng(0)
    shuffled_blocks = []
    for end, symbols, prices in blocks:
        order = rng.permutation(len(prices))
        shuffled_blocks.append((end, [symbols[index] for index in order], prices[order]))
    _compare_results(
        run_detectors([detector_class], blocks),
        run_detectors([detector_class], shuffled_blocks),
        "when the symbols of each block are shuffled",
    )


def check_isolation(detector_class: type[Detector]) -> None:
    """The detector does not modify the market, which all detectors share."""
    blocks = list(iter_blocks(simulate_eventful_prices()))
    other_classes = [other for other in DETECTORS if other.key != detector_class.key]
    own_fields = {*detector_class.reading_fields, f"{detector_class.key}_score"}
    expected, actual = (
        [
            PipelineResult(
                {name: value for name, value in result.reading.items() if name not in own_fields}
            )
            for result in run_detectors(classes, blocks)
        ]
        for classes in (other_classes, [detector_class, *other_classes])
    )
    _compare_results(
        expected, actual, "when the detector runs; copy the market's arrays to edit them"
    )


def check_memory(detector_class: type[Detector]) -> None:
    """The snapshot and the heap stay bounded while symbols are listed and delisted."""
    prices = compute_prices(simulate_returns(0, MEMORY_SAMPLE_BLOCKS[-1] + 1, 160))
    symbol_ages = np.arange(len(prices))[:, None] - 20 * (np.arange(160) - 10)
    prices[(symbol_ages < 0) | (symbol_ages >= 200)] = np.nan
    pipeline, samples = Pipeline(SMALL_SETTINGS, [detector_class]), []
    was_tracing = tracemalloc.is_tracing()
    try:
        for index, block in enumerate(iter_blocks(prices)):
            _process_block(pipeline, block)
            # Tracing starts late, because it is slow, but before every buffer is reallocated.
            if index == MEMORY_SAMPLE_BLOCKS[0] - 200:
                tracemalloc.start()
            if index in MEMORY_SAMPLE_BLOCKS:
                snapshot_size = len(serialize_state(pipeline))
                # The interpreter's bounded caches fill over time, which is not a leak.
                re.purge()
                sys._clear_internal_caches()
                gc.collect()
                samples.append((snapshot_size, tracemalloc.get_traced_memory()[0]))
    finally:
        if not was_tracing:
            tracemalloc.stop()
    limits = {"snapshot": MAX_SNAPSHOT_GROWTH_BYTES, "heap": MAX_HEAP_GROWTH_BYTES}
    for (name, limit), before, after in zip(limits.items(), *samples, strict=True):
        if after - before > limit:
            raise AssertionError(
                f"the {name} grew by {after - before:,} bytes between blocks "
                f"{MEMORY_SAMPLE_BLOCKS[0]:,} and {MEMORY_SAMPLE_BLOCKS[1]:,}; bound each history"
            )


def check_false_alerts(detector_class: type[Detector]) -> None:
    """The alert is rarely active on a stationary market."""
    pipeline, states = Pipeline(DetectorSettings.for_block(HOUR), [detector_class]), []
    for block in iter_blocks(compute_prices(simulate_returns(11, NOISE_BLOCK_COUNT, 30))):
        _process_block(pipeline, block)
        if pipeline.market.is_warmed_up:
            states.append(bool(pipeline.firing_alerts))
    if (share := np.mean(states)) > MAX_FIRING_SHARE:
        raise AssertionError(
            f"{detector_class.alert_name} is active in {share:.0%} of a stationary market, "
            f"above the limit of {MAX_FIRING_SHARE:.0%}; raise default_threshold, and make a usual "
            "score less than half of it"
        )


CONTRACT_CHECKS: tuple[Callable[[type[Detector]], None], ...] = (
    check_fields,
    check_causality,
    check_restoration,
    check_symbol_order,
    check_isolation,
    check_memory,
    check_false_alerts,
)


def run_detectors(
    detector_classes: Sequence[type[Detector]], blocks: Iterable[BlockArguments]
) -> list[PipelineResult]:
    pipeline = Pipeline(SMALL_SETTINGS, detector_classes)
    return [_process_block(pipeline, block) for block in blocks]


def _process_block(pipeline: Pipeline, block: BlockArguments) -> PipelineResult:
    result = pipeline.update(*block)
    for key, error in result.failures.items():
        location = f"{key} at block {pipeline.market.block_count}"
        raise AssertionError(f"{location} raised {type(error).__name__}: {error}") from error
    return result


def _compare_results(
    expected: Sequence[PipelineResult], actual: Sequence[PipelineResult], scenario: str
) -> None:
    for index, (first, second) in enumerate(zip(expected, actual, strict=True)):
        if first != second:
            names = [
                name for name, value in first.reading.items() if second.reading.get(name) != value
            ]
            raise AssertionError(
                f"{', '.join(names) or 'an alert'} differs at block {index} {scenario}"
            )
