"""Test the matching of requested symbols."""

from comove_streams.symbols import SymbolFilter


def test_filter_ignores_letter_case():
    symbol_filter = SymbolFilter(["aa", "Btc-USD"])
    candidates = ["AA", "aa", "AAA", "btc-usd"]
    assert list(filter(symbol_filter.matches, candidates)) == ["AA", "aa", "btc-usd"]


def test_empty_filter_is_false_and_matches_every_symbol():
    assert not SymbolFilter()
    assert SymbolFilter().matches("AA")


def test_missing_symbols_are_reported_as_requested():
    assert SymbolFilter(["aa", "Bb", "cc"]).find_missing(["AA", "DD"]) == ["Bb", "cc"]
