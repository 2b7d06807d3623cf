"""The timeline's downsampling, and the selection and track record of the stored alerts."""

import numpy as np
import pytest

from comove_detectors.risk.crash_definition import CrashDefinition
from comove_monitor.alerts.alert import create_alert
from comove_monitor.store.database import Database
from comove_monitor.store.market_store import MarketStore
from comove_monitor.web.history import RangeSelection, select_alerts, select_extreme_rows
from comove_monitor.web.track_record import compute_track_record
from comove_streams.times import HOUR, MINUTE


def test_downsampling_retains_the_endpoints_and_a_single_spike_in_each_column():
    table = np.random.default_rng(0).normal(size=(10_000, 3))
    table[:5_000, 2], table[1_234, 0], table[7_777, 2] = np.nan, 50, -50
    indices = select_extreme_rows(table, 100)
    assert 50 < len(indices) <= 100
    assert {0, 1_234, 7_777, 9_999} <= set(indices)


def test_symbol_selects_whole_episodes_and_ignores_the_holdings_of_a_market_alert(tmp_path):
    holdings = {"portfolio": {"inside": ["SOL"]}}
    firing, resolution, portfolio_alert = (
        create_alert("m", name, status, since=0, time=hour * HOUR, summary="", evidence=evidence)
        for name, status, hour, evidence in [
            ("EigenvalueJump", "firing", 0, {"leaders": ["BTC"]} | holdings),
            ("EigenvalueJump", "resolved", 2, {}),
            ("PortfolioRisk", "firing", 0, holdings),
        ]
    )
    with Database(tmp_path, write=True) as database:
        store = MarketStore(database, "m")
        store.add_alerts([firing, resolution, portfolio_alert])
        for symbol, start, expected in [
            ("BTC", 0, [firing, resolution]),
            ("BTC", HOUR, [resolution]),
            ("SOL", 0, [portfolio_alert]),
        ]:
            assert select_alerts(store, RangeSelection(start, 9 * HOUR, 9), symbol) == expected


def test_track_record_counts_only_the_falls_after_each_firing(tmp_path):
    episodes = [
        ("Early", "", 47 * HOUR, 52 * HOUR),
        ("Early", "", 70 * HOUR, 71 * HOUR),
        ("Early", "", 98 * HOUR, None),
        # These fire during the fall itself, and overlap.
        ("Late", "A", 49 * HOUR + 30 * MINUTE, 55 * HOUR),
        ("Late", "B", 52 * HOUR, 54 * HOUR),
    ]
    with Database(tmp_path, write=True) as database, database.transaction():
        store = MarketStore(database, "m")
        for hour in range(101):
            store.add_reading(hour * HOUR, {"index": 100 if hour < 50 else 80, "skipped": 0})
        for name, subject, since, end in episodes:
            options = {"since": since, "summary": "", "evidence": {}, "subject": subject}
            for status, time in [("firing", since), ("resolved", end)][: 2 if end else 1]:
                store.add_alerts([create_alert("m", name, status, time=time, **options)])
        record = compute_track_record(store, CrashDefinition(0.15, 5, "5 hours", False, False))
    early, late = record.alerts
    assert (record.crashes, record.base_rate, record.usual_worst_return) == (1, 5 / 96, 0)
    assert (early.firings, early.decided, early.followed_by_crash) == (3, 2, 1)
    assert (early.time_in_alarm, early.median_duration_seconds) == (0.08, 3 * 3_600)
    assert early.median_worst_return == pytest.approx(-0.1)
    assert early.per_month == pytest.approx(3 * 730.5 / 100)
    assert (late.decided, late.followed_by_crash, late.time_in_alarm) == (2, 0, 0.055)
