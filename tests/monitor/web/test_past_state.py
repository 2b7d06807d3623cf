"""Requests for a past time, compared with the responses that were live at that time."""

import csv
import io
import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from jsonschema import Draft202012Validator

from comove_monitor.web.state import queries, reader
from comove_streams.times import HOUR, MILLISECOND, format_time
from comove_streams.types import Block
from tests.monitor.web.client import SMALL_WINDOWS, ControlledFeed, run_service
from tests.support.polling import wait_until

pytestmark = pytest.mark.integration

HELD_SYMBOL, ORIGINAL_SYMBOL, FORMULA_SYMBOL = "FUEL2-USD", "MINE2-USD", "=A,1"
TWIN_SYMBOLS = {ORIGINAL_SYMBOL, "TWIN-USD"}
BLOCK_COUNT, HOLDINGS_EDIT_INDEX, EMPTY_INDEX = 210, 150, 135
RECORDED_INDICES = (5, 63, 64, 101, 127, EMPTY_INDEX, 149, 170, 205)
PATHS = (
    *(f"matrix?kind={kind}" for kind in ("pearson", "agreement", "covariance")),
    "matrix?window=long",
    "clusters?",
    "symbols?blocks=3",
    f"symbol?symbol={HELD_SYMBOL}&window=long",
    "portfolio?",
    "molecules?window=long",
    "figure?kind=agreement",
)


def generate_irregular_block(feed, index, rng):
    """Return a block of a market with a twin, a listing, a delisting, a bad print and gaps."""
    (block,) = feed.generate_blocks(1)
    prices = dict(zip(block.symbols, block.prices.tolist(), strict=True))
    prices["TWIN-USD"] = 2 * prices[ORIGINAL_SYMBOL]
    prices[block.symbols[1]] *= 30 if index == 100 else 1
    is_absent = {
        block.symbols[2]: index < 80,
        block.symbols[3]: index > 110,
        block.symbols[4]: rng.random() < 0.1,
    }
    symbols = [name for name in prices if index != EMPTY_INDEX and not is_absent.get(name)]
    return Block(block.end, tuple(symbols), np.array([prices[name] for name in symbols]), "trades")


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Run a market, and record the live responses after the blocks at `RECORDED_INDICES`."""
    holdings_path = tmp_path_factory.mktemp("holdings") / "holdings.csv"
    holdings_path.write_text(f"symbol,value\n{HELD_SYMBOL},100\nTWIN-USD,50\n")
    feed, rng = ControlledFeed(-160, 0, 20, [FORMULA_SYMBOL]), np.random.default_rng(0)
    blocks, responses = [], {}
    with run_service({"m": feed}, SMALL_WINDOWS | {"holdings": str(holdings_path)}) as client:
        for index in range(BLOCK_COUNT):
            blocks.append(generate_irregular_block(feed, index, rng))
            feed.write_blocks(blocks[-1:])
            if index == HOLDINGS_EDIT_INDEX:
                holdings_path.write_text(f"symbol,value\n{HELD_SYMBOL},700\nFARM2-USD,-90\n")
                wait_until(lambda: client.get_samples("portfolio_gross").get(("m", "")) == 790)
            if index in RECORDED_INDICES:
                responses[index] = {path: client.get_json(f"/api/{path}") for path in PATHS}
        prices = pd.DataFrame(
            [dict(zip(block.symbols, block.prices, strict=True)) for block in blocks]
        )
        times = [format_time(block.end) for block in blocks]
        yield SimpleNamespace(
            client=client, blocks=blocks, times=times, prices=prices, responses=responses
        )


def assert_json_close(actual, expected, location):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), location
        for key, value in expected.items():
            assert_json_close(actual[key], value, f"{location}.{key}")
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_json_close(actual_item, expected_item, location)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-9, abs=1e-12), location
    else:
        assert actual == expected, location


def test_past_responses_equal_the_live_ones_while_the_engine_is_blocked(recording):
    client, released = recording.client, threading.Event()
    client.markets["m"]._executor.submit(released.wait)
    try:
        # This order seeks both backward and forward, across checkpoints.
        for index in 205, 64, 170, 5, 127, 63, EMPTY_INDEX, 149, 101:
            time = (recording.blocks[index].end + HOUR // 2) // MILLISECOND
            for path, expected in recording.responses[index].items():
                assert (expected["time"], expected["exact"]) == (recording.times[index], True)
                actual = client.get_json(f"/api/{path}&time={time}")
                assert_json_close(actual, expected, f"{index} {path}")
    finally:
        released.set()
    reports = [recording.responses[index]["portfolio?"]["portfolios"][0] for index in (149, 205)]
    assert [report["figures"]["gross"] for report in reports] == [150, 790]
    assert (
        len({len(each["matrix?window=long"]["symbols"]) for each in recording.responses.values()})
        > 2
    )


def test_matrix_equals_pandas_in_json_and_csv(recording):
    client, path = recording.client, f"/api/matrix?time={recording.times[95]}"
    response = client.get_json(path)
    returns = np.log(recording.prices).diff().iloc[66:96]
    expected = returns[response["symbols"]].corr()
    np.testing.assert_allclose(response["values"], expected, atol=1e-9)
    header, *rows = csv.reader(io.StringIO(client.get(f"{path}&format=csv")[1]))
    labels = [f"'{FORMULA_SYMBOL}", *response["symbols"][1:]]
    assert header[1:] == [row[0] for row in rows] == labels
    assert [list(map(float, row[1:])) for row in rows] == response["values"]
    symbols = [HELD_SYMBOL, "FARM2-USD"]
    response = client.get_json(f"{path}&kind=covariance&symbols={','.join(symbols)}")
    assert response["symbols"] == symbols
    np.testing.assert_allclose(response["values"], returns[symbols].cov(), rtol=1e-9)


def test_symbol_figures_match_the_stored_prices(recording):
    client, prices = recording.client, recording.prices
    universe = client.get_json("/api/matrix")["symbols"]
    returns = np.log(prices).diff().iloc[-30:][universe]
    own, market = returns[HELD_SYMBOL], returns.mean(axis=1)
    response = client.get_json(f"/api/symbol?symbol={HELD_SYMBOL}&blocks=4")
    expected = {
        "price": prices[HELD_SYMBOL].iloc[-1],
        "return": prices[HELD_SYMBOL].pct_change(4).iloc[-1],
        "volatility": own.std(),
        "loading": own.corr(market),
        "beta": own.cov(market) / market.var(),
    }
    assert {key: response[key] for key in expected} == pytest.approx(expected)
    partners = returns.corr()[HELD_SYMBOL].drop(HELD_SYMBOL).nlargest(10)
    assert [partner["symbol"] for partner in response["partners"]] == list(partners.index)
    entries = client.get_json("/api/symbols")["symbols"]
    moves = (prices.iloc[-1] / prices.iloc[-2] - 1).abs().dropna().sort_values(ascending=False)
    assert [abs(each["return"]) for each in entries[: len(moves)]] == pytest.approx(list(moves))
    reasons = [each["excluded"] for each in entries if each["symbol"] in TWIN_SYMBOLS]
    assert sum(bool(reason) for reason in reasons) == 1
    history = client.get_json(f"/api/prices?symbol={HELD_SYMBOL}&to={recording.times[136]}&limit=3")
    assert history["prices"] == [prices[HELD_SYMBOL][134], None, prices[HELD_SYMBOL][136]]
    assert history["times"] == [block.end // MILLISECOND for block in recording.blocks[134:137]]


def test_first_cluster_is_the_supermolecule_and_all_pairs_reach_the_level(recording):
    client = recording.client
    clusters = client.get_json("/api/clusters")["clusters"]
    pipeline = client.markets["m"].engine.pipeline
    members = pipeline.get_supermolecule() - pipeline.market.get_exclusions().keys()
    assert set(clusters[0]["symbols"]) == members
    responses = recording.responses[127]
    response, matrix = responses["clusters?"], responses["matrix?kind=agreement"]
    agreement = pd.DataFrame(matrix["values"], matrix["symbols"], matrix["symbols"])
    groups = [cluster["symbols"] for cluster in response["clusters"]]
    assert len(groups) > 1
    assert sorted(np.concatenate([*groups, response["unclustered"]])) == matrix["symbols"]
    for symbols, cluster in zip(groups, response["clusters"], strict=True):
        values = agreement.loc[symbols, symbols].to_numpy()[np.triu_indices(len(symbols), 1)]
        assert values.min() > response["level"] - 1e-6
        assert cluster["agreement"] == pytest.approx(values.mean())


def test_changes_are_the_differences_between_the_two_blocks(recording):
    since, time = recording.times[63], recording.times[205]
    changes = recording.client.get_json(f"/api/changes?since={since}&time={time}")
    matrices, members = [], []
    for responses in recording.responses[205], recording.responses[63]:
        matrix = responses["matrix?kind=pearson"]
        matrices.append(pd.DataFrame(matrix["values"], matrix["symbols"], matrix["symbols"]))
        members.append(set(responses["clusters?"]["clusters"][0]["symbols"]))
    assert changes["supermolecule"]["joined"] == sorted(members[0] - members[1])
    sizes = changes["readings"]["supermolecule_size"]
    assert sizes == {"value": len(members[0]), "earlier": len(members[1])}
    symbols = recording.blocks[100].symbols
    assert changes["universe"] == {"added": [symbols[2]], "removed": [symbols[3]]}
    differences, pair = (matrices[0] - matrices[1]).stack(), changes["pairs"]["strengthened"][0]
    assert tuple(pair["symbols"]) == differences.idxmax()
    assert pair["pearson"] - pair["earlier"] == pytest.approx(differences.max())


def test_reading_steps_by_blocks_and_lists_the_alerts_active_then(recording):
    client, times = recording.client, recording.times
    for offset, index in (0, 50), (1, 51), (-2, 48), (-999, 0), (999, BLOCK_COUNT - 1):
        response = client.get_json(f"/api/reading?time={times[50]}&offset={offset}")
        expected = [None, *times, None][index : index + 3]
        assert [response[key] for key in ("previous", "time", "next")] == expected
    alerts = client.get_json("/api/alerts")
    resolution = next(alert for alert in alerts if alert["status"] == "resolved")
    for time, is_active in (resolution["since"], True), (resolution["time"], False):
        firing = client.get_json(f"/api/reading?time={time}")["firing"]
        assert (resolution["id"] in [alert["id"] for alert in firing]) == is_active


def test_ranges_are_inclusive_and_alerts_are_selected_by_symbol(recording):
    client, times = recording.client, recording.times
    query = f"from={times[100]}&to={times[102]}"
    readings = client.get_json(f"/api/readings?{query}")
    assert [reading["time"] for reading in readings] == times[100:103]
    _, *rows = client.get_json(f"/api/timeline?{query}&fields=portfolio_var,unknown")
    assert [row[1:] for row in rows] == [[each["portfolio_var"], None] for each in readings]
    alerts = client.get_json("/api/alerts")
    alert = next(alert for alert in alerts if alert["evidence"].get("core"))
    symbol = next(name for name in alert["evidence"]["core"] if name != FORMULA_SYMBOL)
    selected = client.get_json(f"/api/symbol?symbol={symbol}")["alerts"]
    assert alert in selected
    assert len(selected) < len(alerts)
    assert client.get_json(f"/api/alerts?symbol={symbol}") == selected
    assert client.get_json(f"/api/alerts?symbol={symbol[:-1]}") == []


def test_responses_match_the_openapi_description(recording):
    client, time = recording.client, recording.times[170]
    document = client.get_json("/api/openapi.json")
    for name, schema in document["components"]["schemas"].items():
        if name != "ReadingEntry":
            schema["additionalProperties"] = False
    required_values = {"symbol": HELD_SYMBOL, "since": recording.times[101]}
    json_paths = []
    for path, item in document["paths"].items():
        content, parameters = item["get"]["responses"]["200"]["content"], item["get"]["parameters"]
        if "application/json" not in content:
            continue
        json_paths.append(path)
        schema = content["application/json"]["schema"] | {"components": document["components"]}
        Draft202012Validator.check_schema(schema)
        names = [each["name"] for each in parameters if each["required"]]
        query = "&".join(f"{name}={required_values[name]}" for name in names)
        for suffix in "", f"&time={time}":
            Draft202012Validator(schema).validate(client.get_json(f"{path}?{query}{suffix}"))
        for name in [each["name"] for each in parameters if len(each["schema"]) > 1]:
            assert client.get(f"{path}?{query}&{name}=invalid")[1].startswith(f"{name} must be")
    assert document["paths"].keys() - json_paths == {
        "/healthz",
        "/readyz",
        "/metrics",
        "/api/events",
    }


def test_requests_beyond_a_size_limit_are_refused(recording, monkeypatch):
    monkeypatch.setattr(queries, "MAX_MATRIX_SYMBOLS", 5)
    monkeypatch.setattr(reader, "MAX_REPLAY_SYMBOLS", 5)
    for path in "matrix?kind=covariance&window=long", f"clusters?time={recording.times[90]}":
        status, body = recording.client.get(f"/api/{path}")
        assert (status, " 5" in body) == (413, True)


def test_prepare_reports_when_all_blocks_are_indexed(recording):
    client = recording.client
    wait_until(lambda: client.get_json("/api/prepare")["indexed_blocks"] == BLOCK_COUNT)
    assert client.get_json("/api/prepare")["ready"]


def test_past_response_is_not_exact_after_the_first_blocks_are_deleted(recording):
    client, path = recording.client, f"/api/matrix?window=long&time={recording.times[63]}"
    database, end = client.markets["m"].store.database, recording.blocks[20].end
    rows = database.execute("SELECT * FROM blocks WHERE time <= ?", end)
    expected = client.get_json(path)
    database.execute("DELETE FROM blocks WHERE time <= ?", end)
    response = client.get_json(path)
    database.execute_many("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)", rows)
    assert (expected["exact"], response["exact"]) == (True, False)
    assert response["values"] != expected["values"]
