"""The persistent engine's stored and enqueued data, across restarts and outages."""

import random
import time
from contextlib import contextmanager

import numpy as np
import pytest

from comove_monitor.alerts.notifier import Notifier
from comove_monitor.config.factories import create_detector_settings
from comove_monitor.config.schema import MarketConfig
from comove_monitor.engine import BlockResult, Engine
from comove_monitor.live import outage_recorder
from comove_monitor.live.persistent_engine import PersistentEngine
from comove_monitor.store.database import Database
from comove_monitor.store.market_store import MarketStore
from comove_monitor.store.outbox import Outbox
from comove_monitor.store.schema import FINGERPRINT_KEY, SNAPSHOT_KEY
from comove_streams.feed import Clock
from comove_streams.times import HOUR, MINUTE
from comove_streams.types import Block
from tests.monitor.alerts.helpers import create_test_alert, create_test_routes, get_pending_alerts

SETTINGS = create_detector_settings(MarketConfig(), HOUR)
URL = "http://127.0.0.1:1/"


class ScriptedEngine(Engine):
    """Return the alerts whose time is the block's end, and the block's price as the index."""

    def __init__(self, alerts_by_hour):
        super().__init__("crypto", SETTINGS)
        self._alerts_by_hour = alerts_by_hour

    def process_block(self, block):
        alerts = self._alerts_by_hour.get(block.end // HOUR, [])
        return BlockResult(block, {"index": float(block.prices[0])}, alerts)


class Monitor:
    """Run a scripted market. Each `start` is a new process on the same state directory."""

    def __init__(self, directory):
        self.routes = create_test_routes(URL)
        self.alerts_by_hour, self.levels_by_hour = {}, {}
        self._directory = directory

    def add_alert(self, name, status, hour, since_hour=None, **fields):
        since = (since_hour or hour) * HOUR
        alert = create_test_alert(name, status, since=since, time=hour * HOUR, **fields)
        self.alerts_by_hour.setdefault(hour, []).append(alert)

    def add_episode(self, name, start_hour, end_hour, **fields):
        self.add_alert(name, "firing", start_hour, **fields)
        self.add_alert(name, "resolved", end_hour, start_hour, subject=fields.get("subject", ""))

    @contextmanager
    def start(self):
        with Database(self._directory, write=True) as database:
            self.store = MarketStore(database, "crypto")
            notifier = Notifier(self.store, self.routes, lambda: self.clock)
            self.engine = PersistentEngine(
                ScriptedEngine(self.alerts_by_hour), self.store, notifier
            )
            self.engine.restore_pipeline(lambda *_: None)
            yield self.engine

    def backfill(self, hour, last_hour=None):
        """Write the missing blocks up to `last_hour`, a minute after `hour`."""
        self.now = hour * HOUR + MINUTE
        self.clock = Clock(self.now, wall_origin=time.time_ns())
        blocks = [
            Block(index * HOUR, ("A",), np.array([self.levels_by_hour.get(index, 100.0)]))
            for index in range(1, (last_hour or hour) + 1)
        ]
        self.engine.append_blocks(blocks, {}, self.now - HOUR)

    def run_live(self, *hours):
        for hour in hours:
            self.backfill(hour)
            self.engine.mark_caught_up(self.now)

    def get_enqueued(self):
        return get_pending_alerts(Outbox(self.store.database), self.routes[0])


@pytest.fixture
def monitor(tmp_path):
    return Monitor(tmp_path)


def get_transitions(alerts):
    return [(alert.key, alert.status) for alert in alerts]


def test_subjects_are_independent_and_a_resolution_follows_its_firing(monitor):
    monitor.routes = create_test_routes(URL, severity="critical")
    monitor.add_episode("PortfolioRisk", 2, 4, subject="A", severity="critical")
    monitor.add_episode("PortfolioRisk", 2, 3, subject="B", severity="warning")
    with monitor.start() as engine:
        monitor.run_live(1, 2, 3)
        assert (engine.is_firing("PortfolioRisk:A"), engine.is_firing("PortfolioRisk:B")) == (
            True,
            False,
        )
    monitor.routes = create_test_routes(URL, names=["FeedStale"])
    with monitor.start():
        monitor.run_live(4)
        assert [
            (alert.subject, alert.status, alert.severity) for alert in monitor.get_enqueued()
        ] == [
            ("A", "firing", "critical"),
            ("A", "resolved", "critical"),
        ]


def test_notice_is_stored_and_enqueued_once_and_is_no_state(monitor):
    monitor.add_alert("CrashOutcome", "notice", 1)
    monitor.add_alert("RiskEscalation", "notice", 2, severity="critical")
    with monitor.start():
        monitor.run_live(1, 2)
        monitor.store.set_metadata(FINGERPRINT_KEY, "outdated")
    with monitor.start() as engine:
        monitor.run_live(3)
        assert (engine.latest_alerts, engine.notifier.active_alerts) == ({}, {})
        assert [alert.name for alert in monitor.store.get_alerts()] == [
            "CrashOutcome",
            "RiskEscalation",
        ]
        assert get_transitions(monitor.get_enqueued()) == [("RiskEscalation", "notice")]


def test_36_hour_outage_with_a_fall_is_one_critical_summary_despite_a_crash(monitor):
    monitor.levels_by_hour = {hour: 70.0 if hour < 30 else 75.0 for hour in range(10, 40)}
    monitor.add_episode("SupermoleculeGrowth", 10, 20)
    monitor.add_alert("EigenvalueJump", "firing", 12, summary="The share is 60%.")
    with monitor.start():
        monitor.run_live(1)
    with monitor.start():
        monitor.backfill(37, last_hour=15)
    with monitor.start():
        monitor.run_live(37, 38)
        summary, firing = monitor.get_enqueued()
        monitor.store.set_metadata(FINGERPRINT_KEY, "outdated")
    assert (summary.name, summary.severity) == ("OutageSummary", "critical")
    assert summary.summary == (
        "comove did not watch this market for 36 hours, from 1970-01-01 01:00 UTC to "
        "1970-01-02 13:00 UTC. The market's deepest fall was 30.0%, and its net change -25.0%. "
        "Fired and resolved: SupermoleculeGrowth. Fired and still active: EigenvalueJump."
    )
    assert firing.summary == "As of 1970-01-01 12:00 UTC: The share is 60%."
    with monitor.start():
        assert summary in monitor.store.get_alerts()


def test_market_falling_from_format_1_is_resolved_after_the_upgrade(monitor):
    with monitor.start() as engine:
        monitor.run_live(1)
        engine.publish_alerts([create_test_alert("MarketFalling", since=HOUR, time=HOUR)])
    with monitor.start():
        monitor.run_live(1)
        assert [alert.status for alert in monitor.get_enqueued()] == ["firing", "resolved"]


def test_real_engine_reports_a_slow_fall_of_25_percent_during_an_outage(monitor, monkeypatch):
    monkeypatch.setattr(ScriptedEngine, "process_block", Engine.process_block)
    returns = np.random.default_rng(0).normal(0, 0.002, (66, 12))
    returns[30:] += np.log(0.75) / 36
    prices, symbols = 100 * np.exp(returns.cumsum(axis=0)), tuple("ABCDEFGHIJKL")
    blocks = [Block(hour * HOUR, symbols, row) for hour, row in enumerate(prices, 1)]
    for hour in 30, 66:
        with monitor.start() as engine:
            monitor.clock = Clock(hour * HOUR, wall_origin=time.time_ns())
            engine.append_blocks(blocks[:hour], {}, (hour - 1) * HOUR)
            engine.mark_caught_up(hour * HOUR)
            enqueued = monitor.get_enqueued()
    summary, firing = enqueued[:2]
    assert (summary.severity, summary.title[:18]) == ("critical", "Outage of 36 hours")
    assert summary.evidence["deepest_fall"] == pytest.approx(0.25, abs=0.01)
    assert (firing.name, firing.evidence["late"]) == ("MarketFalling", True)


def test_unreadable_snapshot_is_rebuilt_from_the_blocks(monitor, monkeypatch):
    monkeypatch.setattr(ScriptedEngine, "process_block", Engine.process_block)
    monitor.levels_by_hour = {hour: 100.0 + hour % 3 for hour in range(30)}
    with monitor.start() as engine:
        monitor.run_live(30)
        engine.save_snapshot_if_due(force=True)
        expected_state = engine.engine.pipeline.get_state()
        monitor.store.set_metadata(SNAPSHOT_KEY, b"not a snapshot")
    with monitor.start() as engine:
        np.testing.assert_equal(engine.engine.pipeline.get_state(), expected_state)


def test_persistently_lagging_feed_still_notifies(monitor, monkeypatch):
    monkeypatch.setattr(outage_recorder, "IDLE_TIMEOUT_SECONDS", 0)
    monitor.add_alert("CrashPrecursor", "firing", 2)
    monitor.add_alert("RiskEscalation", "notice", 2)
    with monitor.start() as engine:
        monitor.run_live(1)
        monitor.backfill(5, last_hour=2)
        assert engine.outage_recorder.is_idle
        engine.mark_caught_up(monitor.now)
        assert not engine.outage_recorder.is_idle
        assert [alert.name for alert in monitor.get_enqueued()] == [
            "CrashPrecursor",
            "RiskEscalation",
        ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_random_outages_lose_no_alert_and_repeat_none(monitor, seed):
    rng, last_hour = random.Random(seed), 150
    for subject in "ABC":
        hours = sorted(rng.sample(range(2, last_hour), 30))
        for start_hour, end_hour in zip(hours[::2], hours[1::2], strict=True):
            monitor.add_episode("PortfolioRisk", start_hour, end_hour, subject=subject)
            monitor.add_alert("CrashOutcome", "notice", end_hour, subject=subject)
    hour = 1
    while hour <= last_hour:
        with monitor.start():
            if hour > 1 and rng.random() < 0.3:
                monitor.backfill(hour, last_hour=max(1, hour - rng.randint(1, 4)))
            else:
                monitor.run_live(hour, hour + 1)
        hour += rng.choice([2, 3, 4, 20])
    with monitor.start():
        monitor.run_live(hour)
        enqueued = monitor.get_enqueued()
    direct = [(alert.id, alert.status) for alert in enqueued if alert.name != "OutageSummary"]
    entries = [e for a in enqueued if a.name == "OutageSummary" for e in a.evidence["alerts"]]
    summarized = {(entry["id"], entry["status"]) for entry in entries}
    summarized |= {(entry["id"], "resolved") for entry in entries if entry["resolved"]}
    expected = {(a.id, a.status) for alerts in monitor.alerts_by_hour.values() for a in alerts}
    assert summarized | set(direct) == expected != set(direct)
    assert len(direct) == len(set(direct))
    for subject in "ABC":
        statuses = [alert.status for alert in enqueued if alert.key == f"PortfolioRisk:{subject}"]
        assert statuses == ["firing", "resolved"] * (len(statuses) // 2)


def test_first_start_during_an_alert_sends_its_latest_escalation_once(monitor):
    monitor.add_episode("CrashPrecursor", 1, 3)
    monitor.add_alert("CrashPrecursor", "firing", 4, summary="8%")
    for hour, summary in (2, "20%"), (5, "16%"), (6, "50%"):
        monitor.add_alert("RiskEscalation", "notice", hour, summary=summary, severity="critical")
    for hour in 8, 9:
        with monitor.start():
            monitor.run_live(hour)
            assert [alert.summary.split()[-1] for alert in monitor.get_enqueued()] == ["8%", "50%"]


def test_resolved_alert_that_a_recomputation_reactivates_has_a_new_id(monitor):
    monitor.add_episode("CrashPrecursor", 2, 3)
    with monitor.start():
        monitor.run_live(1, 2, 3)
        monitor.store.set_metadata(FINGERPRINT_KEY, "outdated")
    monitor.alerts_by_hour[5] = monitor.alerts_by_hour.pop(3)
    with monitor.start():
        monitor.run_live(4, 5)
        alerts = monitor.get_enqueued()
    assert [alert.status for alert in alerts] == ["firing", "resolved"] * 2
    assert alerts[0].id == alerts[1].id != alerts[2].id == alerts[3].id
