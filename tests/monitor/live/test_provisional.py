"""The reading of the open block."""

import copy
import threading
from dataclasses import replace

from comove_detectors.base import Detector, DetectorResult
from comove_detectors.pipeline import Pipeline
from comove_detectors.plugin import DetectorPlugin
from comove_detectors.portfolio.positions import Position
from comove_detectors.settings import HOUR, DetectorSettings
from comove_monitor.live.provisional import compute_provisional_reading
from comove_streams.types import Block
from tests.support.markets import compute_prices, iter_blocks, simulate_returns


def test_user_detector_with_a_lock_is_neither_copied_nor_run():
    class LockingDetector(Detector):
        key, alert_name, default_threshold = "locking", "Locking", 1.0
        reading_fields = frozendict(call_count="The number of calls")

        def update(self, market):
            self.lock = threading.Lock()
            block_ends.append(market.end)
            return DetectorResult({"call_count": len(block_ends)}, None)

    block_ends, plugins = [], (DetectorPlugin(LockingDetector, ""),)
    pipeline = Pipeline(replace(DetectorSettings.for_block(HOUR), plugins=plugins))
    *blocks, open_block = iter_blocks(compute_prices(simulate_returns(0, 100, 6)))
    for block in blocks:
        pipeline.update(*block)
    provisional = compute_provisional_reading(pipeline, Block(*open_block))
    assert block_ends[-1] == blocks[-1][0]
    reading = pipeline.update(*open_block).reading
    assert reading["call_count"] == len(block_ends)
    assert provisional == reading | {"call_count": None}


def test_copy_shares_the_holdings():
    holdings = (Position("A", 1.0),)
    assert copy.deepcopy(holdings) is holdings
