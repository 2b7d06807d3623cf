"""The headline's tone is calm only if a current reading confirms it."""

from dataclasses import replace

import pytest

from comove_detectors.supermolecule import SupermoleculeGrowth
from comove_monitor.config.schema import RuleConfig
from comove_monitor.web.headline import create_headline
from comove_streams.times import HOUR
from comove_streams.types import Block
from tests.monitor.alerts.helpers import create_test_alert
from tests.monitor.web.client import ControlledFeed, run_service

pytestmark = pytest.mark.integration


@pytest.fixture
def market(client):
    assert create_headline(client.markets["m"]).tone == "calm"
    return client.markets["m"]


@pytest.mark.parametrize(
    ("alert_names", "expected_tone", "expected_text"),
    [
        (["EigenvalueJump", "SupermoleculeGrowth"], "caution", "than usual and more symbols"),
        (["EigenvalueJump", "CrashPrecursor"], "alarm", "A crash warning is active"),
        (["CrashPrecursor", "MarketFalling"], "alarm", "has fallen sharply, and a crash warning"),
        (["CrashPrecursor", "FeedStale"], "stale", "no warning can be given"),
    ],
)
def test_most_severe_alert_sets_the_headline(market, alert_names, expected_tone, expected_text):
    market.status = replace(market.status, active_alerts=list(map(create_test_alert, alert_names)))
    tone, sentence = create_headline(market)
    assert (tone, expected_text in sentence) == (expected_tone, True)


def test_elevated_risk_is_reported_without_an_alert(market):
    reading = market.status.reading | {"risk": 0.12, "base_rate": 0.06}
    market.status = replace(market.status, reading=reading)
    assert create_headline(market) == (
        "caution",
        "No crash warning is active, but the risk is 2.0 times its base rate.",
    )


def test_lost_connection_is_stale_before_the_idle_timeout(market, feed):
    feed.status.is_receiving = False
    assert create_headline(market).tone == "stale"


def test_overdue_block_is_stale(market, feed, client):
    feed.clock.feed_origin += 2 * HOUR
    tone, sentence = create_headline(market)
    assert (tone, "overdue" in sentence) == ("stale", True)
    assert 3_600 < client.get_samples("block_overdue_seconds")["m",] < 4_000


def test_one_skipped_block_is_calm_and_two_are_stale(market, feed):
    def get_tone_after_empty_block():
        (block,) = feed.generate_blocks(1)
        feed.write_blocks([Block(block.end, (), block.prices[:0], "trades")])
        return create_headline(market).tone

    assert [get_tone_after_empty_block() for _ in range(2)] == ["calm", "stale"]


def test_detector_failure_appears_in_the_headline_and_metrics(market, feed, client, monkeypatch):
    monkeypatch.setattr(SupermoleculeGrowth, "update", lambda *_: 1 / 0)
    feed.advance()
    assert "the supermolecule detector is down" in create_headline(market).sentence
    assert client.get_samples("detector_up")["supermolecule", "m"] == 0
    assert client.get_samples("detector_failures_total")["supermolecule", "m"] == 1


def test_warm_up_and_backfill_report_their_progress():
    with run_service({"m": ControlledFeed(history_count=19)}) as client:
        market = client.markets["m"]
        assert create_headline(market).tone == "warming"
        assert "72 more blocks of returns needed, about 3 days" in create_headline(market).sentence
        market.is_caught_up, market.feed.status.backfill_progress = False, (10, 2_000)
        assert create_headline(market).tone == "warming"
        assert "10 of 2,000 blocks" in create_headline(market).sentence


@pytest.mark.parametrize(
    ("severity", "expected_tone"),
    [("critical", "alarm"), ("warning", "caution"), ("info", "warming")],
)
def test_firing_rule_sets_the_headline_during_the_warm_up(severity, expected_tone):
    rule = RuleConfig(name="Level", measure="index", above=1, severity=severity)
    with run_service({"m": ControlledFeed(history_count=19)}, rules=[rule]) as client:
        market = client.markets["m"]
        assert [alert.name for alert in market.status.active_alerts] == ["Level"]
        tone, sentence = create_headline(market)
    assert tone == expected_tone
    assert (sentence == "Your rule Level is firing.") == (severity != "info")
