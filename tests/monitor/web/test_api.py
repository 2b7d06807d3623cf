"""The JSON API and the probes of a running service."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from comove_detectors.registry import READING_FIELDS
from comove_monitor.store.market_store import PAGE_SIZE
from comove_monitor.web.errors import UnavailableError
from comove_monitor.web.worker import WorkerProcess
from comove_streams.times import HOUR, format_time
from tests.monitor.web.client import START_TIME, ControlledFeed, run_service
from tests.support.polling import wait_until

pytestmark = pytest.mark.integration


def test_readings_are_complete_and_ordered_across_pages_and_markets():
    count = PAGE_SIZE + 30
    with run_service({"a": ControlledFeed(-count, count), "b": ControlledFeed(-5, 5)}) as client:
        readings = client.get_json("/api/readings")
        last_readings = client.get_json(f"/api/readings?market=a&limit={PAGE_SIZE + 1}")
        header, *rows = client.get_json("/api/timeline?market=a")
    times = [format_time(START_TIME + index * HOUR) for index in range(1 - count, 1)]
    expected = [("a", time) for time in times] + [("b", time) for time in times[-5:]]
    assert [(reading["market"], reading["time"]) for reading in readings] == expected
    assert readings[0].keys() == {"time", "market", *READING_FIELDS}
    assert last_readings == readings[29:count]
    expected_risks = [reading["risk"] for reading in readings[:count]]
    assert [row[header.index("risk")] for row in rows] == expected_risks


def test_every_endpoint_responds_for_a_market_without_blocks():
    with run_service({"m": ControlledFeed(history_count=0)}) as client:
        assert client.get_json("/api/readings") == client.get_json("/api/alerts") == []
        assert len(client.get_json("/api/timeline")) == 1
        assert client.get_json("/api/figure")["figure"] is None
        assert client.get_json("/api/status")[0]["tone"] == "warming"
        assert client.get_samples("risk") == client.get_samples("symbol_info") == {}
        assert client.get_json("/api/matrix")["values"] == []
        assert client.get_json("/api/clusters")["time"] is None
        assert client.get_json("/api/symbols")["symbols"] == []
        assert client.get_json("/api/portfolio")["portfolios"] == []
        assert client.get_json("/api/track-record")["alerts"] == []
        assert client.get_json("/api/fields")["first_time"] is None
        assert client.get("/api/reading") == (404, "The market has no block yet.\n")


def test_invalid_request_returns_an_error_that_names_the_cause(client):
    for query, expected_status, message in [
        ("readings?limit=0", 400, "limit must be"),
        ("alerts?limit=1e3", 400, "limit must be"),
        ("timeline?limit=100001", 400, "limit must be"),
        ("status?market=other", 404, "no such market"),
        ("figure?kind=pie", 400, "agreement, pearson"),
        ("figure?window=7", 400, "short, long"),
        ("matrix?kind=molecules", 400, "pearson, agreement, covariance"),
        ("matrix?time=yesterday", 400, "time must be a time such as"),
        ("readings?from=1700000000", 400, "Unix time in milliseconds"),
        ("matrix?time=0001-01-01", 404, "first stored block ends later, at 2023-11-02T11:00:00Z"),
        ("matrix?symbols=A,A", 400, "different names"),
        ("matrix?symbols=NONE", 404, "no symbol 'NONE'"),
        ("symbol", 400, "symbol is required"),
        ("symbol?symbol=NONE", 404, "no symbol 'NONE'"),
        ("prices?symbol=NONE", 404, "no symbol 'NONE'"),
        ("changes", 400, "since is required"),
    ]:
        status, body = client.get(f"/api/{query}")
        assert (status, message in body) == (expected_status, True), query
    assert client.get("/static/..%2Fauth.py")[0] == 404


def test_stale_feed_fails_readiness_but_not_health(client, feed):
    assert client.get("/readyz") == (200, "ok\n")
    feed.status.stale_reason = "no trades for 61 s"
    assert client.get("/readyz") == (503, "m: no data: no trades for 61 s\n")
    assert client.get("/healthz")[0] == 200


def test_provisional_reading_is_reported_separately_and_never_stored(client, feed):
    stored = client.get_json("/api/readings")
    feed.has_open_block = True
    provisional = wait_until(lambda: client.get_json("/api/status")[0]["provisional"])["reading"]
    assert client.get_samples("provisional_risk") == {("m",): provisional["risk"]}
    assert client.get_samples("risk") == {("m",): stored[-1]["risk"]}
    assert client.get_json("/api/readings") == stored
    feed.has_open_block = False
    feed.advance()
    assert client.get_json("/api/status")[0]["reading"] == provisional


def test_heat_maps_match_the_rolling_matrices_and_render_once_per_block(client, feed, monkeypatch):
    requests = []

    async def record_request(_, function, request):
        requests.append(request)
        return function(request)

    monkeypatch.setattr(WorkerProcess, "call_function", record_request)
    market = client.markets["m"].engine.pipeline.market
    for query, matrix in [
        ("kind=agreement&window=short", market.short_window.agreement()),
        ("kind=pearson&window=long", market.long_window.pearson()),
    ]:
        with ThreadPoolExecutor() as pool:
            responses = list(pool.map(client.get_json, [f"/api/figure?{query}"] * 3))
        (trace,) = responses[0]["figure"]["data"]
        order = [market.symbols.index(label.strip()) for label in trace["y"]]
        np.testing.assert_allclose(trace["z"], matrix[np.ix_(order, order)], atol=6e-4)
    assert len(requests) == 2
    feed.advance()
    assert client.get_json("/api/figure")["time"] == format_time(market.end)
    assert len(requests) == 3


def test_slow_render_delays_neither_blocks_nor_scrapes(client, feed, monkeypatch):
    started, released = threading.Event(), threading.Event()

    async def block_then_fail(*_):
        started.set()
        await asyncio.to_thread(released.wait)
        raise UnavailableError("the worker exited")

    monkeypatch.setattr(WorkerProcess, "call_function", block_then_fail)
    with ThreadPoolExecutor() as pool:
        future = pool.submit(client.get, "/api/figure")
        try:
            wait_until(started.is_set)
            feed.advance()
            assert client.get_samples("blocks_total")["m", "trades"] == 101
        finally:
            released.set()
    assert future.result()[0] == 503


def test_metrics_and_status_do_not_wait_for_a_busy_engine(client):
    released = threading.Event()
    client.markets["m"]._executor.submit(released.wait)
    try:
        assert client.get("/metrics")[0] == client.get("/api/status")[0] == 200
    finally:
        released.set()
