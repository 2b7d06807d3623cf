"""Rules on simulated markets, compared with values that are computed independently."""

from dataclasses import replace

import numpy as np
import pytest

from comove_detectors.pipeline import Pipeline
from comove_detectors.rules.measures import Observation
from comove_detectors.rules.messages import format_value
from comove_detectors.rules.rule import Rule
from comove_detectors.rules.rule_set import RuleSet
from comove_detectors.settings import DAY, HOUR, DetectorSettings
from comove_detectors.state import restore_state, serialize_state
from tests.support.markets import (
    SMALL_SETTINGS,
    START_TIME,
    compute_prices,
    iter_blocks,
    simulate_returns,
)

RETURNS = simulate_returns(1, 160, 8, 0.4)
PRICES = compute_prices(RETURNS)
PAIR = ("S000", "s001")
RULES = [
    Rule("level", "top_eigenvalue_share", "above", 0.5),
    Rule("change", "index", "below", -0.01, period=5 * HOUR, is_relative=True, duration=HOUR),
    Rule("return", "symbol_return", "below", -0.02, PAIR[:1], period=6 * HOUR),
    Rule("block_return", "symbol_return", "above", 0.015, PAIR[:1]),
    Rule("volatility", "symbol_volatility", "above", 0.01, PAIR[:1]),
    Rule("correlation", "correlation", "above", 0.4, PAIR, window="long"),
    Rule("correlation_change", "correlation", "above", 0.1, PAIR, period=10 * HOUR),
    Rule("agreement", "agreement", "above", 0.6, PAIR),
    Rule("member", "supermolecule_member", "above", 0.5, PAIR[:1]),
]


class RuleMarket:
    def __init__(self, rules, settings=SMALL_SETTINGS):
        self.pipeline, self.observations = Pipeline(settings), []
        self.rules = RuleSet(self.pipeline)
        self.rules.set_rules(rules)

    def process_blocks(self, blocks):
        """Return each transition with the index of its block."""
        transitions = []
        for block in blocks:
            observation = Observation(*block, self.pipeline.update(*block).reading)
            transitions += [(len(self.observations), t) for t in self.rules.update(observation)]
            self.observations.append(observation)
        return transitions

    def get_values(self):
        return {status.rule.name: status.value for status in self.rules.get_statuses()}


def find_transitions(rule, values, ends=None, settings=SMALL_SETTINGS):
    """Return the block index and status of each transition, if `index` has these `values`."""
    rules = RuleSet(Pipeline(settings))
    rules.set_rules([rule])
    ends = ends or [START_TIME + index * HOUR for index in range(len(values))]
    return [
        (index, transition.status)
        for index, (end, value) in enumerate(zip(ends, values, strict=True))
        for transition in rules.update(Observation(end, (), np.empty(0), {"index": value}))
        if transition.name == rule.name
    ]


def test_each_measure_equals_its_definition():
    market = RuleMarket(RULES)
    market.process_blocks(iter_blocks(PRICES))
    readings = [observation.reading for observation in market.observations]

    def compute_correlation(rows):
        return np.corrcoef(rows[:, 0], rows[:, 1])[0, 1]

    expected = {
        "level": readings[-1]["top_eigenvalue_share"],
        "change": readings[-1]["index"] / readings[-6]["index"] - 1,
        "return": PRICES[-1, 0] / PRICES[-7, 0] - 1,
        "block_return": PRICES[-1, 0] / PRICES[-2, 0] - 1,
        "volatility": RETURNS[-24:, 0].std(ddof=1),
        "correlation": compute_correlation(RETURNS[-80:]),
        "correlation_change": compute_correlation(RETURNS[-24:])
        - compute_correlation(RETURNS[-34:-10]),
        "agreement": np.mean(RETURNS[-24:, 0] * RETURNS[-24:, 1] > 0),
        "member": float("S000" in market.pipeline.get_supermolecule()),
    }
    assert market.get_values() == pytest.approx(expected, abs=1e-6)


def test_membership_fires_for_a_symbol_that_joins_and_not_for_an_independent_one():
    returns = simulate_returns(2, 200, 12, np.repeat([0.0, 0.9], [140, 60]))
    returns[:, 11] = simulate_returns(3, 200, 1)[:, 0]
    names = ("S000", "S011")
    market = RuleMarket([Rule(n, "supermolecule_member", "above", 0.5, (n,)) for n in names])
    market.process_blocks(iter_blocks(compute_prices(returns)))
    assert [status.state for status in market.rules.get_statuses()] == ["firing", "ok"]


@pytest.mark.parametrize(
    ("fields", "values", "expected"),
    [
        ({}, [10, 11, 9, 11, 9, 9, 9, 11], [(1, "firing"), (6, "resolved"), (7, "firing")]),
        ({"resolve_at": 8}, [11, 9, 9, 9, 9, 8], [(0, "firing"), (5, "resolved")]),
        ({"duration": 2 * HOUR}, [11, 11, 9, 11, None, 11], [(5, "firing")]),
        ({"direction": "below"}, [None, 10, 9], [(2, "firing")]),
        ({"period": 2 * HOUR}, [100, 111, 110, 122], [(3, "firing")]),
        ({"period": HOUR, "is_relative": True, "threshold": 0.4}, [0, -10, -5], [(2, "firing")]),
        ({}, [11, *[None] * 12], [(0, "firing"), (12, "resolved")]),
    ],
)
def test_threshold_duration_and_hysteresis(fields, values, expected):
    rule = replace(Rule("test", "index", "above", 10), **fields)
    assert find_transitions(rule, values) == expected


def test_daily_period_is_one_block_across_an_early_close():
    ends = [START_TIME, START_TIME + DAY, START_TIME + 2 * DAY - 3 * HOUR]
    rule, settings = Rule("test", "index", "above", 10, period=DAY), DetectorSettings.for_block(DAY)
    assert find_transitions(rule, [0, 8, 16], ends, settings) == []
    assert find_transitions(rule, [8, 0, 16], ends, settings) == [(2, "firing")]


@pytest.mark.parametrize("restart_index", [30, 97, 131])
def test_restored_rules_equal_uninterrupted_ones(restart_index):
    prices = PRICES.copy()
    prices[[20, 95, 96, 125], 0] = np.nan
    blocks, uninterrupted = list(iter_blocks(prices)), RuleMarket(RULES)
    uninterrupted.process_blocks(blocks[:restart_index])
    restored = RuleMarket([])
    restore_state(serialize_state(uninterrupted.pipeline), restored.pipeline)
    restored.observations = list(uninterrupted.observations)
    restored.rules.restore(uninterrupted.rules.serialize(), blocks[restart_index - 1][0])
    assert restored.rules.set_rules(RULES) == []
    restored.rules.load_history(restored.observations[-restored.rules.history_block_count :])
    assert restored.rules.get_statuses() == uninterrupted.rules.get_statuses()
    expected = uninterrupted.process_blocks(blocks[restart_index:])
    assert len(expected) > 3
    assert restored.process_blocks(blocks[restart_index:]) == expected


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (Rule("a", "symbol_return", "below", 0, ("XYZ",)), "no symbol that matches XYZ"),
        (Rule("a", "symbol_return", "below", 0, ("ETH",)), "ETH can mean ETH-EUR, ETH-USD"),
        (Rule("a", "correlation", "below", 0.5, ("A", "FLAT")), "too few returns in common"),
        (Rule("a", "agreement", "below", 0.9, ("A", "FLAT")), "too few returns in common"),
        (Rule("a", "correlation", "below", 0.5, ("A", "a")), "both names mean A"),
        (Rule("a", "supermolecule_member", "below", 0.5, ("FLAT",)), "detectors exclude FLAT"),
        (Rule("a", "portfolio_var.x", "above", 0), "no portfolio called x"),
    ],
)
def test_rule_without_a_value_fires_rule_inactive_once(rule, reason):
    prices = PRICES[:60].copy()
    prices[:, 3] = 5.0
    market = RuleMarket([rule])
    symbols = ["ETH-USD", "ETH-EUR", "A", "FLAT", "B", "C", "D", "E"]
    ((_, transition),) = market.process_blocks(iter_blocks(prices, symbols))
    assert (transition.name, transition.subject) == ("RuleInactive", "a")
    assert reason in transition.summary
    assert market.rules.get_statuses()[0].state == "no_value"


def test_halted_symbol_is_reported_until_it_trades_again_but_a_short_gap_is_not():
    prices = PRICES[:80].copy()
    prices[30:35, 0] = prices[50:70, 0] = np.nan
    market = RuleMarket([Rule("a", "symbol_return", "below", -0.5, ("S000",))])
    transitions = market.process_blocks(iter_blocks(prices))
    assert [(index, t.name, t.status) for index, t in transitions] == [
        (61, "RuleInactive", "firing"),
        (70, "RuleInactive", "resolved"),
    ]


def test_return_includes_a_fall_across_a_halt():
    prices = PRICES[:40].copy()
    prices[30:33, 0], prices[33:, 0] = np.nan, 0.7 * prices[29, 0]
    market = RuleMarket([Rule("a", "symbol_return", "below", -0.2, ("S000",))])
    index, firing = market.process_blocks(iter_blocks(prices))[0]
    assert (index, firing.evidence["value"]) == (33, -0.3)


def test_no_rule_fires_during_the_warm_up():
    market = RuleMarket([Rule("a", "risk", "below", 0.9)])
    assert market.process_blocks(iter_blocks(PRICES[:60])) == []
    assert market.rules.get_statuses()[0].state == "warming"


def test_return_that_resembles_a_split_fires_with_a_warning():
    prices = PRICES[:50].copy()
    prices[40:, 0] /= 2
    rule = Rule("Drop", "symbol_return", "below", -0.2, ("S000",), severity="critical")
    market = RuleMarket([rule], DetectorSettings(DAY, 24, 80))
    index, firing = market.process_blocks(iter_blocks(prices, block_length=DAY))[0]
    change = prices[40, 0] / prices[39, 0] - 1
    assert (index, firing.severity) == (40, "critical")
    assert firing.summary == (
        f"The return of S000 is {change:.1%}, below -20%. The move resembles a split."
    )


def test_changed_or_removed_rule_resolves_and_unchanged_rule_continues():
    unchanged_rule, changed, removed = (Rule(name, "index", "above", 0) for name in "abc")
    market = RuleMarket([unchanged_rule, changed, removed])
    market.process_blocks(iter_blocks(PRICES[:1]))
    resolutions = market.rules.set_rules([unchanged_rule, replace(changed, threshold=1e6)])
    assert [t.summary for t in resolutions] == [
        "The rule b was changed.",
        "The rule c was removed.",
    ]
    assert market.rules.get_statuses()[0].since == START_TIME


@pytest.mark.parametrize(
    ("threshold", "value", "expected"),
    [(0.8, 0.80004, "0.80004"), (0.8, 0.91234, "0.912"), (5e4, 1234567.8, "1,234,568")],
)
def test_formatted_value_differs_from_the_threshold(threshold, value, expected):
    assert format_value(Rule("a", "index", "above", threshold), value) == expected
