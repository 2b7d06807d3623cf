"""A market runner on daily blocks that close long after their end, as after a system suspend."""

import asyncio

import pytest

from comove_detectors.risk.messages import NOT_VALIDATED_MESSAGE
from comove_monitor.alerts.routes.terminal import TerminalRoute
from comove_monitor.config.schema import Config, MarketConfig
from comove_monitor.live.service import MonitorService
from comove_monitor.store.database import Database
from comove_monitor.store.outbox import Outbox
from comove_monitor.web.status import serialize_status
from comove_streams.feed import Clock
from comove_streams.times import DAY, HOUR
from comove_streams.types import Block
from tests.support.markets import (
    compute_prices,
    iter_blocks,
    simulate_crash_returns,
    simulate_returns,
)

pytestmark = pytest.mark.slow


class FrozenClock(Clock):
    def now(self):
        return self.feed_origin


def create_daily_blocks(returns):
    blocks = iter_blocks(compute_prices(returns), block_length=DAY)
    return [Block(end, tuple(symbols), prices) for end, symbols, prices in blocks]


def run_market(state_directory, blocks, resume_indices):
    """Resume five hours after the end of each block in `resume_indices`.

    Return the market runner and the alerts that it enqueued.
    """
    urls = {"ws_url": "ws://127.0.0.1:1", "rest_url": "http://127.0.0.1:1"}
    (market,) = MonitorService(Config(markets=[MarketConfig(block="1d", **urls)])).markets
    market.feed.clock = FrozenClock()
    # The simulated blocks do not end at midnight.
    market.feed.grid.get_next_end = lambda end: end + DAY

    async def write_blocks():
        await market.run_on_engine_thread(
            market.persistent_engine.restore_pipeline, lambda *_: None
        )
        for index in resume_indices:
            market.feed.clock.feed_origin = blocks[index].end + 5 * HOUR
            await market.write_blocks(blocks[: index + 1])
            if index == resume_indices[0]:
                await market.mark_caught_up()
        await market.close()

    with Database(state_directory, write=True) as database:
        market.open_store(database, [route := TerminalRoute()])
        asyncio.run(write_blocks())
        messages = Outbox(database).get_pending(route.key)
    return market, [alert for message in messages for alert in message.alerts]


@pytest.mark.parametrize(
    ("resume_indices", "expected_statuses"),
    [
        ([390, 450], ["firing"]),
        ([390, 650], []),
        ([390, 450, 650], ["firing", "resolved"]),
        ([390, 450, 750], ["firing", "resolved", "firing"]),
    ],
)
def test_resume_enqueues_active_alerts_and_resolves_notified_ones(
    tmp_path, resume_indices, expected_statuses
):
    returns = simulate_returns(0, 800, 30, 0.1)
    for episode_start in 400, 700:
        returns[episode_start : episode_start + 60] = simulate_returns(episode_start, 60, 30, 0.8)
    _, enqueued = run_market(tmp_path, create_daily_blocks(returns), resume_indices)
    alerts = [alert for alert in enqueued if alert.name == "EigenvalueJump"]
    assert [alert.status for alert in alerts] == expected_statuses
    assert len({alert.id for alert in alerts}) == expected_statuses.count("firing")


@pytest.mark.parametrize(
    ("trading_days_per_week", "is_validated"), [(7, False), (5, True)], ids=["crypto", "stocks"]
)
def test_page_and_alerts_agree_on_whether_daily_risk_is_validated(
    tmp_path, trading_days_per_week, is_validated
):
    all_days = create_daily_blocks(simulate_crash_returns(0, [700], 800))
    blocks = [block for day, block in enumerate(all_days) if day % 7 < trading_days_per_week]
    market, _ = run_market(tmp_path, blocks, [len(blocks) - 1])
    alert = market.persistent_engine.latest_alerts["CrashPrecursor"]
    assert alert.status == "firing"
    assert (NOT_VALIDATED_MESSAGE not in alert.summary) == is_validated
    assert serialize_status(market, [])["crash"]["validated"] == is_validated
