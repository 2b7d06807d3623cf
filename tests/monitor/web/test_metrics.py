"""The Prometheus metrics. Run with UPDATE_GOLDEN=1 to regenerate metrics.txt."""

import os
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from comove_monitor.config.schema import RuleConfig
from comove_monitor.web.metric_definitions import MARKET_METRICS
from comove_monitor.web.metrics import DROP_REASONS
from comove_monitor.web.symbol_metrics import SYMBOL_METRICS
from comove_streams.times import HOUR
from comove_streams.types import Block
from comove_streams.validation import REJECTION_REASONS
from tests.monitor.web.client import SMALL_WINDOWS, ControlledFeed, run_service
from tests.support.environment import ROOT
from tests.support.polling import wait_until

pytestmark = pytest.mark.integration

GOLDEN_PATH = Path(__file__).with_name("metrics.txt")


@pytest.fixture(scope="module")
def exposition(tmp_path_factory):
    """Scrape a market that has a sample for every metric."""
    holdings_path = tmp_path_factory.mktemp("holdings") / "holdings.csv"
    holdings_path.write_text("symbol,value\nFUEL1-USD,100\nFARM1-USD,50\n")
    feed = ControlledFeed(-330, 130, symbols=["BTC-USD", "BTCUP-USD"])
    # The second symbol has three times the returns of the first.
    feed.transform_prices = lambda prices: np.r_[prices[0], prices[0] ** 3, prices[2:]]
    feed.has_open_block, feed.status.partition_lag = True, {0: 7}
    settings = SMALL_WINDOWS | {"holdings": str(holdings_path), "pairs": [("BTC", "FUEL1")]}
    rules = [RuleConfig(name="HighRisk", measure="risk", above=0.5)]
    with run_service({"m": feed}, settings, rules=rules) as client:
        wait_until(lambda: client.get_samples("provisional_risk"))
        wait_until(lambda: client.get_samples("symbol_info"))
        return client.get("/metrics")[1]


def test_names_labels_and_help_texts_match_the_golden_file(exposition):
    lines = [line for line in exposition.splitlines() if "comove_process_" not in line]
    lines = [line if line[0] == "#" else line.rpartition(" ")[0] for line in lines]
    lines = [re.sub(r"\w+-USD", "SYMBOL", line) for line in lines]
    lines = sorted(set(lines), key=lines.index)
    schema = "".join(f"{line}\n" for line in lines)
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN_PATH.write_text(schema)
    assert schema == GOLDEN_PATH.read_text()
    names = [*MARKET_METRICS, *SYMBOL_METRICS]
    assert [name for name in names if f"\ncomove_{name}{{" not in schema] == []


def test_promtool_accepts_the_exposition(exposition, promtool):
    command = [promtool, "check", "metrics"]
    result = subprocess.run(command, input=exposition, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_documentation_lists_exactly_the_exposed_metrics(exposition):
    exposed_names = set(re.findall(r"(?m)^# TYPE comove_(?!process_)(\w+)", exposition))
    name_column = re.findall(r"(?m)^\| (`[^|]*) \|", (ROOT / "docs" / "metrics.md").read_text())
    assert set(re.findall(r"`(\w+)`", " ".join(name_column))) == exposed_names


def test_counters_start_at_zero():
    with run_service({"m": ControlledFeed(history_count=0)}) as client:
        for name in [name for name in MARKET_METRICS if name.endswith("_total")]:
            assert set(client.get_samples(name).values()) == {0}, name
        assert set(client.get_samples("deliveries_total").values()) == {0}
    assert set(REJECTION_REASONS) <= set(DROP_REASONS)


def test_obsolete_series_are_absent_from_the_next_scrape(client, feed):
    def generate_block_with_new_symbol():
        (block,) = feed.generate_blocks(1)
        prices = [*block.prices, block.prices[0] * block.prices[3] * block.prices[7]]
        return Block(block.end, (*block.symbols, "NEW-USD"), np.array(prices), "trades")

    feed.write_blocks([generate_block_with_new_symbol()])
    feed.status.partition_lag = {0: 5, 1: 7}
    assert client.get_samples("symbols_left_out") == {("m", "new or barely traded"): 1}
    assert client.get_samples("kafka_lag_records") == {("m", "0"): 5, ("m", "1"): 7}
    block_count = SMALL_WINDOWS["short_window"]
    feed.write_blocks([generate_block_with_new_symbol() for _ in range(block_count)])
    feed.status.partition_lag = {1: 0}
    assert client.get_samples("symbols_left_out") == {}
    assert client.get_samples("kafka_lag_records") == {("m", "1"): 0}


def test_only_the_metrics_of_symbols_name_a_symbol(exposition):
    assert 'reason="leveraged"' in exposition
    assert set(re.findall(r"(?m)^comove_(\w+).*-USD", exposition)) < SYMBOL_METRICS.keys()


def test_market_name_with_special_characters_round_trips():
    name = 'a "b" \\ {c}\né'
    with run_service({name: ControlledFeed(simulated=True), "real": ControlledFeed()}) as client:
        assert client.get_samples("simulated") == {(name,): 1, ("real",): 0}


def test_lag_is_in_wall_clock_seconds_on_a_fast_clock(client, feed):
    clock, now = feed.clock, feed.clock.now()
    clock.feed_origin, clock.wall_origin, clock.speed = now, time.time_ns(), 1_000
    feed.status.watermark = now - 1_000 * HOUR
    assert 3_600 <= client.get_samples("feed_lag_seconds")["m",] < 4_000
