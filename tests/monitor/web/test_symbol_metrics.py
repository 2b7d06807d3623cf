"""The metrics that name symbols."""

import pytest

from comove_monitor.config.schema import RuleConfig
from comove_monitor.web import symbol_metrics
from tests.monitor.web.client import SMALL_WINDOWS, ControlledFeed, run_service

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Run a market of 90 symbols, of which S0 to S39 are held, S39 with the largest value."""
    holdings_path = tmp_path_factory.mktemp("holdings") / "holdings.csv"
    rows = "".join(f"S{index},{100 + index}\n" for index in range(40))
    holdings_path.write_text(f"symbol,value\n{rows}")
    feed = ControlledFeed(symbol_count=90, symbols=[f"S{index}-USD" for index in range(90)])
    pairs = [(f"s{index}", f"S{index + 1}") for index in range(50, 86, 2)] + [("S1", "NONE")]
    settings = SMALL_WINDOWS | {"holdings": str(holdings_path), "pairs": pairs}
    rule = RuleConfig(name="Pair", measure="correlation", symbols=["S88", "S89"], above=0.9)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(symbol_metrics, "REFRESH_TIMEOUT_SECONDS", 30)
        with run_service({"m": feed}, settings, rules=[rule]) as client:
            yield client


def test_series_are_capped_and_cover_the_largest_holdings_and_moves(client):
    roles = {symbol: role for _, role, symbol in client.get_samples("symbol_info")}
    held_symbols = {symbol for symbol, role in roles.items() if role == "held"}
    assert held_symbols == {f"S{index}-USD" for index in range(10, 40)}
    assert list(roles.values()).count("named") == 20
    assert roles["S88-USD"] == roles["S50-USD"] == "named"
    entries = client.get_json("/api/symbols?blocks=24")["symbols"]
    leaders = sorted(entries, key=lambda entry: -entry["loading"])[:5]
    leading_symbols = {entry["symbol"] for entry in entries[:10] + leaders}
    assert {symbol for symbol in roles if roles[symbol] == "leading"} <= leading_symbols <= {*roles}
    assert len(client.get_samples("holding_correlation")) == 12 * 12
    assert len(client.get_samples("pair_correlation")) == 19


def test_values_equal_those_of_the_api_after_each_block(client):
    client.get("/metrics")
    client.markets["m"].feed.advance()
    symbol, other = "S39-USD", "S38-USD"
    entry = client.get_json(f"/api/symbol?symbol={symbol}&blocks=24")
    assert client.get_samples("symbol_return")["m", "day", symbol] == entry["return"]
    for name in "price", "volatility", "loading", "cluster":
        assert client.get_samples(f"symbol_{name}")["m", symbol] == (entry[name] or 0)
    for name, kind, pair in [
        ("holding_correlation", "pearson", (symbol, other)),
        ("pair_correlation", "pearson", ("S88-USD", "S89-USD")),
        ("pair_agreement", "agreement", ("S50-USD", "S51-USD")),
    ]:
        values = client.get_json(f"/api/matrix?kind={kind}&symbols={','.join(pair)}")["values"]
        assert client.get_samples(name)["m", pair[1], pair[0]] == pytest.approx(values[0][1])
    assert client.get_samples("holding_value")["m", symbol] == 139


def test_scrapes_between_blocks_compute_nothing(client, monkeypatch):
    expected = client.get_samples("symbol_price")
    monkeypatch.setattr(symbol_metrics, "query_symbols", None)
    assert client.get_samples("symbol_price") == expected != {}


def test_scrape_with_an_untrusted_host_header_names_no_symbol(client):
    status, body = client.get("/metrics", {"Host": "other.example"})
    assert (status, "comove_risk{" in body, "-USD" in body) == (200, True, False)
    for metric in "comove_portfolio_value{", "comove_rule_threshold{":
        assert (metric in body, metric in client.get("/metrics")[1]) == (False, True)
