"""`MarketFalling` and `SymbolMove` on simulated closed and open blocks."""

import numpy as np
import pytest

from comove_detectors.market_data.move_alerts import MOVE_ALERT_NAMES, MoveAlerts
from comove_detectors.pipeline import Pipeline
from comove_detectors.settings import DAY, HOUR, DetectorSettings
from tests.support.markets import (
    START_TIME,
    compute_prices,
    iter_blocks,
    make_symbols,
    simulate_returns,
)

MINUTE = HOUR // 60


class MoveMonitor:
    """Run `MoveAlerts` on a pipeline without detectors, with the position shares `weights`."""

    def __init__(self, named_symbols=(), weights=None, block_length=HOUR):
        self.pipeline = Pipeline(DetectorSettings.for_block(block_length), ())
        self.weights = dict(weights or {})
        self.pipeline.portfolio.get_position_weights = lambda: dict(self.weights)
        self.move_alerts = MoveAlerts(named_symbols)
        self.block_length, self.end = block_length, START_TIME - block_length

    def close_blocks(self, prices):
        """Return each transition with the index of its row in `prices`."""
        transitions = []
        for index, (_, symbols, row) in enumerate(iter_blocks(prices)):
            self.end += self.block_length
            result = self.move_alerts.process_block(self.pipeline, self.end, symbols, row)
            transitions += [
                (index, each) for each in result.transitions if each.name in MOVE_ALERT_NAMES
            ]
        return transitions

    def observe_open_block(self, minute, prices, symbols=None, open_prices=None):
        end, symbols = self.end + self.block_length, symbols or make_symbols(len(prices))
        now = self.end + minute * MINUTE
        arguments = (self.pipeline, end, symbols, prices, open_prices, now)
        return self.move_alerts.process_open_block(*arguments)[1]


def simulate_prices(symbol_count=20, block_count=100):
    return compute_prices(simulate_returns(0, block_count, symbol_count) / 5)


def list_events(transitions, name_prefix=""):
    return [
        (index, each.name, each.status)
        for index, each in transitions
        if each.name.startswith(name_prefix)
    ]


def test_calm_market_fires_no_alert():
    prices = compute_prices(simulate_returns(0, 500, 20))
    assert MoveMonitor(make_symbols(20)).close_blocks(prices) == []


def test_deepening_fall_escalates_and_resolves_with_its_real_depth():
    prices = simulate_prices()
    for row, level in enumerate([0.92, 0.8, 0.7, 0.6, 0.5], 50):
        prices[row:] *= level / (prices[row, 0] / simulate_prices()[row, 0])
    transitions = [each for _, each in MoveMonitor().close_blocks(prices)]
    assert [each.name for each in transitions] == [
        "MarketFalling",
        *["FallEscalation"] * 4,
        "MarketFalling",
    ]
    falls = [each.evidence["fall"] for each in transitions]
    assert falls == pytest.approx([0.08, 0.2, 0.3, 0.4, 0.5, 0.5], abs=0.01)
    resolution = transitions[-1]
    assert (resolution.status, resolution.fired_at) == ("resolved", START_TIME + 50 * HOUR)
    assert f"is still {falls[-1]:.1%} below" in resolution.summary
    assert "recovered" not in resolution.summary


def test_resolution_reports_a_recovery():
    prices = simulate_prices()
    prices[50:52] *= 0.9
    (_, firing), (index, resolution) = MoveMonitor().close_blocks(prices)
    assert (firing.evidence["crash"], index) == (False, 52)
    assert resolution.summary.startswith("The market has recovered")
    assert resolution.evidence["deepest_fall"] == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    ("block_length", "fall_per_block", "depth"), [(HOUR, 0.004, 0.15), (DAY, 0.006, 0.08)]
)
def test_slow_crash_is_reported_once(block_length, fall_per_block, depth):
    falling_count = int(1.3 * depth / fall_per_block)
    drift = np.clip(np.arange(150) - 30, 0, falling_count) * fall_per_block
    prices = simulate_prices(block_count=150) * np.exp(-drift)[:, None]
    (_, firing), (_, resolution) = MoveMonitor(block_length=block_length).close_blocks(prices)
    assert depth <= firing.evidence["fall"] < depth + 0.01
    assert "That is a crash" in firing.summary
    assert "is still" in resolution.summary


def test_fall_across_an_outage_is_reported():
    monitor, prices = MoveMonitor(), simulate_prices()
    monitor.close_blocks(prices[:50])
    monitor.end += 36 * HOUR
    ((_, firing),) = monitor.close_blocks(0.75 * prices[50:51])
    assert firing.evidence["fall"] == pytest.approx(0.25, abs=0.01)


def test_fall_from_the_high_of_the_open_block_fires_once():
    monitor, prices = MoveMonitor(), simulate_prices()
    monitor.close_blocks(prices[:50])
    assert monitor.observe_open_block(10, 1.15 * prices[49]) == []
    (firing,) = monitor.observe_open_block(40, 1.15 * 0.86 * prices[49])
    assert (firing.name, firing.evidence["fall"]) == ("MarketFalling", pytest.approx(0.14))
    ((_, resolution),) = monitor.close_blocks(1.15 * 0.86 * prices[50:])
    assert (resolution.status, resolution.fired_at) == ("resolved", firing.fired_at)


def test_bad_prints_in_the_open_block_do_not_fire_market_falling():
    monitor, prices = MoveMonitor(), simulate_prices(40)
    monitor.close_blocks(prices[:50])
    prices[50, :3] *= 0.001
    prices[50, 3] *= 1000
    assert monitor.observe_open_block(10, prices[50]) == []
    assert monitor.observe_open_block(11, prices[49]) == []


@pytest.mark.parametrize("falling_row", [51, 60])
def test_fall_of_a_wholly_new_list_is_reported(falling_row):
    prices = simulate_prices()
    prices[:50, 10:] = prices[50:, :10] = np.nan
    prices[falling_row:] *= 0.7
    assert list_events(MoveMonitor().close_blocks(prices))[0] == (
        falling_row,
        "MarketFalling",
        "firing",
    )


def test_fall_in_the_first_open_block_of_a_new_list_does_not_recover_at_its_close():
    monitor, prices = MoveMonitor(), simulate_prices()
    monitor.close_blocks(prices[:50, :10])
    symbols, first_prices = make_symbols(20)[10:], prices[49, 10:]
    (firing,) = monitor.observe_open_block(30, 0.7 * first_prices, symbols, first_prices)
    prices[:, :10] = np.nan
    ((_, resolution),) = monitor.close_blocks(0.7 * prices[50:])
    assert firing.evidence["fall"] == pytest.approx(0.3, abs=0.01)
    assert resolution.evidence["fall"] == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize("row", [1, 50])
@pytest.mark.parametrize(
    ("named_symbols", "weights", "expected_severity"),
    [([], {"S000": 0.9}, "critical"), ([], {"S000": 0.01}, "warning"), (["s000"], {}, "warning")],
)
def test_fall_of_one_of_four_symbols_names_it(row, named_symbols, weights, expected_severity):
    prices = simulate_prices(4)
    prices[row:, 0] *= 0.2
    transitions = MoveMonitor(named_symbols, weights).close_blocks(prices)
    (index, firing), (_, resolution) = (each for each in transitions if each[1].subject)
    assert (index, firing.name, firing.subject) == (row, "SymbolMove", "S000")
    assert firing.severity == expected_severity
    fall = 1 - prices[row, 0] / prices[row - 1, 0]
    assert firing.summary.startswith(f"S000 has fallen {fall:.1%}")
    assert "split" not in firing.summary
    assert "is still" in resolution.summary
    assert list_events(transitions, "Market")[0] == (row + 1, "MarketFalling", "firing")


def test_each_watched_symbol_has_its_own_alert_and_others_have_none():
    prices = simulate_prices(40, 52)
    prices[50:, :3] *= 0.6
    transitions = MoveMonitor(["S000"], {"S001": -0.5}).close_blocks(prices)
    assert [(each.subject, each.severity) for _, each in transitions] == [
        ("S000", "warning"),
        ("S001", "critical"),
    ]


def test_market_fall_names_only_material_positions():
    prices = simulate_prices(block_count=52)
    prices[50:] *= 0.8
    transitions = MoveMonitor(make_symbols(20), {"S007": 0.5}).close_blocks(prices)
    assert [each.subject for _, each in transitions] == ["", "S007"]


@pytest.mark.parametrize(
    ("ratio", "expected_text"), [(0.5, "2-for-1"), (0.001, "1000-for-1"), (10, "1-for-10")]
)
def test_split_is_identified_and_does_not_fire_market_falling(ratio, expected_text):
    prices = simulate_prices(5, 60)
    prices[50:, 0] *= ratio
    ((_, firing),) = MoveMonitor(["S000"]).close_blocks(prices)
    assert f"looks like a {expected_text} split" in firing.summary


def test_bad_print_resolves_as_reverted():
    prices = simulate_prices()
    prices[50, 0] *= 0.6
    transitions = MoveMonitor(["S000"]).close_blocks(prices)
    assert list_events(transitions) == [
        (50, "SymbolMove", "firing"),
        (51, "SymbolMove", "resolved"),
    ]
    assert "has reverted" in transitions[1][1].summary


def test_collapse_escalates_repeatedly():
    prices = simulate_prices(40, 60)
    for row in range(50, 58):
        prices[row:, 0] *= 0.8
    transitions = MoveMonitor(weights={"S000": 0.1}).close_blocks(prices)
    assert [each.name for _, each in transitions][:3] == [
        "SymbolMove",
        *["SymbolMoveEscalation"] * 2,
    ]
    assert {each.severity for _, each in transitions} == {"critical"}
    assert transitions[-1][1].evidence["move"] < -0.65


def test_gradual_fall_of_a_symbol_is_reported():
    prices = simulate_prices(40)
    prices[:, 0] *= 0.98 ** np.clip(np.arange(100) - 50, 0, 20)
    (_, firing), *_ = MoveMonitor(["S000"]).close_blocks(prices)
    assert -0.27 < firing.evidence["move"] < -0.05


@pytest.mark.parametrize("fall_per_block", [0.03, 0.0005], ids=["sudden", "gradual"])
def test_depeg_is_reported_although_the_symbol_is_not_in_the_universe(fall_per_block):
    prices = simulate_prices(block_count=160)
    prices[:, 0] = 1 - np.minimum(0.03, np.maximum(0, np.arange(160) - 99) * fall_per_block)
    (_, firing), *_ = MoveMonitor(["S000"]).close_blocks(prices)
    assert firing.summary.startswith("S000 has lost its peg")
    assert -0.031 < firing.evidence["move"] < -0.019


def test_move_in_a_skipped_block_is_reported():
    prices = simulate_prices(block_count=51)
    prices[50, 0] *= 0.4
    prices[50, 1:] = np.nan
    monitor = MoveMonitor(["S000"])
    assert list_events(monitor.close_blocks(prices)) == [(50, "SymbolMove", "firing")]
    assert monitor.pipeline.reading["skipped"] == 1


def test_alert_resolves_when_the_prices_stop():
    prices = simulate_prices()
    prices[50, 0] *= 0.4
    prices[51:, 0] = np.nan
    _, (index, resolution) = MoveMonitor(["S000"]).close_blocks(prices)
    assert (index, "has had no price since" in resolution.summary) == (74, True)


def test_edited_holdings_apply_from_the_next_price():
    monitor, prices = MoveMonitor(), simulate_prices()
    prices[50:, 0] *= 0.6
    monitor.close_blocks(prices[:50])
    monitor.weights["S000"] = 0.5
    (firing,) = monitor.observe_open_block(5, prices[50])
    assert (firing.subject, firing.fired_at) == ("S000", monitor.end + 5 * MINUTE)
    assert monitor.close_blocks(prices[50:52]) == []
    monitor.weights.clear()
    ((_, resolution),) = monitor.close_blocks(prices[52:53])
    assert "is not watched any more" in resolution.summary


def test_restored_state_equals_the_uninterrupted_one():
    prices = simulate_prices(10)
    prices[40:, 0] *= 0.4
    prices[41:, 0] *= 0.4
    prices[43:] *= 0.8
    prices[45:] *= 0.8
    expected = [each for _, each in MoveMonitor(["S000"]).close_blocks(prices)]
    monitor, transitions = MoveMonitor(["S000"]), []
    for row in prices:
        serialized, monitor.move_alerts = monitor.move_alerts.serialize(), MoveAlerts(["S000"])
        monitor.move_alerts.restore(serialized)
        transitions += [each for _, each in monitor.close_blocks(row[None])]
    assert transitions == expected
    assert {each.name for each in expected} == set(MOVE_ALERT_NAMES)


def test_share_of_a_named_portfolio_is_not_presented_as_one_of_all_holdings():
    prices, monitor = simulate_prices(), MoveMonitor(weights={"S000": 0.8})
    monitor.pipeline.portfolio.get_position_portfolios = lambda: {"S000": "trading"}
    prices[50:, 0] *= 0.6
    _, firing = monitor.close_blocks(prices)[0]
    assert firing.summary.endswith("It was 80.0% of the portfolio trading at the last close.")
