"""A simulated market, and its file replay as the reference for results through Kafka."""

import json
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import polars as pl

from comove_monitor.cli import app
from comove_streams.kafka.transport.producer import ProducerRecord
from comove_streams.times import HOUR, MILLISECOND
from tests.kafka.support.commands import MARKET_FLAGS
from tests.kafka.support.trades import START, encode_trade
from tests.support.markets import compute_prices, make_symbols, simulate_crash_returns

BLOCK_COUNT, SYMBOL_COUNT = 800, 24
OUTPUT_NAMES = ("blocks", "readings", "alerts")
# These describe the monitor's own outages, which a replay does not have.
LIVE_ONLY_NAMES = ("FeedStale", "OutageSummary")


def _collect_outputs(directory, *arguments):
    output_flags = [item for name in OUTPUT_NAMES for item in (f"--{name}", directory / name)]
    with redirect_stdout(StringIO()):
        app([*map(str, (*arguments, *output_flags, *MARKET_FLAGS))], standalone_mode=False)
    lines = {name: (directory / name).read_text().splitlines() for name in OUTPUT_NAMES}
    alerts = map(json.loads, lines["alerts"])
    return lines | {"alerts": [alert for alert in alerts if alert["name"] not in LIVE_ONLY_NAMES]}


def export_outputs(state_directory):
    return _collect_outputs(state_directory, "export", "--state", state_directory)


class ReferenceMarket:
    """Has one crash. Each symbol's last two trades in a block share a time and are out of order."""

    def __init__(self, directory):
        rng = np.random.default_rng(4)
        closes = compute_prices(simulate_crash_returns(4, [490], BLOCK_COUNT, SYMBOL_COUNT))
        rows = []
        for block, block_closes in enumerate(closes.tolist()):
            for symbol, close in zip(make_symbols(SYMBOL_COUNT), block_closes, strict=True):
                offsets = np.sort(rng.integers(HOUR // MILLISECOND, size=2)) * MILLISECOND
                earlier, later = (START + block * HOUR + offsets).tolist()
                rows.append((symbol, earlier, close * 1.01, 3 * block))
                rows.append((symbol, later, close, 3 * block + 2))
                rows.append((symbol, later, close * 0.99, 3 * block + 1))
        self.rows = sorted(rows, key=lambda row: row[1])
        self.path = directory / "trades.parquet"
        table = pl.DataFrame(self.rows, ["symbol", "time", "price", "id"], orient="row")
        table.write_parquet(self.path)
        self.outputs = _collect_outputs(directory, "replay", self.path)
        assert len(self.outputs["readings"]) == BLOCK_COUNT + 1
        assert self.outputs["alerts"]

    def encode_records(self, partition_count, rows=None):
        return [
            ProducerRecord(
                symbol.encode(),
                encode_trade(symbol, time, price, id=trade_id),
                int(symbol[1:]) % partition_count,
            )
            for symbol, time, price, trade_id in (self.rows if rows is None else rows)
        ]

    def assert_matches(self, state_directory):
        actual = export_outputs(state_directory)
        for name in OUTPUT_NAMES:
            assert actual[name] == self.outputs[name], name
