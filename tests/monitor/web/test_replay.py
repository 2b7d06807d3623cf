"""The checkpoints from which the worker rebuilds a past state."""

import numpy as np

from comove_detectors.settings import DetectorSettings
from comove_monitor.store.database import Database
from comove_monitor.store.market_store import MarketStore
from comove_monitor.web.state import replay as replay_module
from comove_monitor.web.state.replay import MarketReplay, ReplayedState, ReplaySource
from comove_streams.times import HOUR
from tests.monitor.web.client import ControlledFeed


def test_interleaved_seeks_finish_with_bounded_checkpoints(tmp_path, monkeypatch):
    for name, value in [
        ("INITIAL_CHECKPOINT_INTERVAL", 8),
        ("MAX_CHECKPOINT_BYTES", 500_000),
        ("TIME_SLICE_SECONDS", 0),
    ]:
        monkeypatch.setattr(replay_module, name, value)
    blocks, settings = ControlledFeed().generate_blocks(200), DetectorSettings(HOUR, 30, 60)
    expected = ReplayedState(settings)
    with Database(tmp_path, write=True) as database, database.transaction():
        store = MarketStore(database, "m")
        for block in blocks:
            store.add_block(block)
            expected.add_block(block)
    replay = MarketReplay(ReplaySource(tmp_path, "m", settings, blocks[0].end))
    slice_count = 0
    while not replay.seek_block(blocks[-1].end):
        assert replay.seek_block(blocks[2].end)
        assert replay.state.block_count == 3
        slice_count += 1
        assert slice_count < 25
    assert slice_count > 3
    assert replay.state.market.log_index == expected.market.log_index
    rows = [state.market.long_window.get_rows() for state in (replay.state, expected)]
    np.testing.assert_array_equal(*rows)
    assert 0 < sum(len(snapshot) for _, snapshot in replay._checkpoints.values()) <= 500_000
