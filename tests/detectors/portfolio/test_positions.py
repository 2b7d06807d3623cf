"""Matching the names of holdings with a market's symbols."""

import pytest

from comove_detectors.portfolio.positions import SymbolMatcher

SYMBOLS = [
    *("BTCUSDT", "WBTCUSDT", "ETH-USD", "ETH-EUR", "SOL-BTC", "BRK-B", "BF.B", "VOD.L"),
    *("abc", "ABC", "ABCUSD"),
]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("BTC", ["BTCUSDT"]),
        ("btc/usdt", ["BTCUSDT"]),
        ("ETH", ["ETH-EUR", "ETH-USD"]),
        ("ETHUSD", ["ETH-USD"]),
        ("SOL", []),
        ("BRK.B", ["BRK-B"]),
        ("BF", []),
        ("VOD", ["VOD.L"]),
        ("abc", ["abc"]),
        ("Abc", ["ABC", "abc"]),
    ],
)
def test_name_matches_by_the_most_specific_rule(name, expected):
    assert SymbolMatcher(SYMBOLS).find_candidates(name) == expected
