"""Test `VenueFeed` against the simulated exchange, with injected failures."""

import asyncio
import functools
import time

import pytest

from comove_streams.errors import InputError, VenueError
from comove_streams.live import connection
from comove_streams.live.backfill import CandleLoader
from comove_streams.live.rate_limiter import RateLimiterRegistry
from comove_streams.network import compute_backoff
from comove_streams.times import DAY, HOUR, SECOND
from comove_streams.venues.coinbase import Coinbase
from tests.support.feeds import (
    START,
    MemorySink,
    assert_blocks_match_exchange,
    create_exchange,
    create_feed,
    get_expected_prices,
    get_prices,
    run_feed,
)

pytestmark = pytest.mark.integration


def run_in_event_loop(test):
    @functools.wraps(test)
    def run_test(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run_test


@run_in_event_loop
async def test_history_is_priced_from_candles_and_live_blocks_from_trades():
    async with create_exchange(5) as exchange:
        feed = create_feed(exchange, history=730 * DAY)
        async with run_feed(feed) as sink:
            await sink.wait_for_blocks(3, "trades")
            await sink.wait_until(lambda: sink.is_caught_up)
    assert sink.blocks[0].end == START - 999 * HOUR
    assert {block.origin for block in sink.blocks[:1000]} == {"candles"}
    assert_blocks_match_exchange(exchange, sink.blocks)


@run_in_event_loop
async def test_restart_backfills_missed_blocks():
    stored_sink = MemorySink(START - 400 * HOUR)
    async with (
        create_exchange(10) as exchange,
        run_feed(create_feed(exchange), stored_sink) as sink,
    ):
        await sink.wait_for_blocks(1, "trades")
    assert sink.blocks[0].end == START - 399 * HOUR
    assert_blocks_match_exchange(exchange, sink.blocks)


@run_in_event_loop
async def test_open_socket_without_data_is_reported_stale_and_reconnected():
    async with create_exchange(3) as exchange:
        feed = create_feed(exchange, stale_after=SECOND)
        async with run_feed(feed) as sink:
            await sink.wait_for_blocks(1, "trades")
            exchange.faults.silent, initial_count = True, exchange.connection_count
            await sink.wait_until(
                lambda: feed.status.stale_reason and exchange.connection_count > initial_count
            )
            assert not feed.status.is_receiving
            exchange.faults.silent = False
            await sink.wait_for_blocks(1, "trades")
            await sink.wait_until(lambda: feed.status.is_receiving and not feed.status.stale_reason)
    assert_blocks_match_exchange(exchange, sink.blocks)


@run_in_event_loop
async def test_symbol_without_trades_has_no_price():
    async with create_exchange(5) as exchange, run_feed(create_feed(exchange)) as sink:
        await sink.wait_for_blocks(1, "trades")
        exchange.faults.muted_symbols = {"BANK1-USD"}
        muted_at = exchange.clock.now() + HOUR
        await sink.wait_until(lambda: sink.last_end > muted_at)
    expected = get_expected_prices(exchange, sink.last_end)
    del expected["BANK1-USD"]
    assert get_prices(sink.blocks[-1]) == expected


@run_in_event_loop
async def test_missing_ack_is_reported_and_feed_is_not_receiving(monkeypatch):
    monkeypatch.setattr(connection, "ACK_TIMEOUT_SECONDS", 0.3)
    async with create_exchange(2) as exchange:
        exchange.faults.send_acks = False
        feed = create_feed(exchange, stale_after=SECOND)
        async with run_feed(feed) as sink:
            await sink.wait_until(lambda: "did not acknowledge" in (feed.status.stale_reason or ""))
            assert not feed.status.is_receiving


@run_in_event_loop
async def test_rejected_symbol_is_reported_and_other_symbols_continue(caplog):
    async with create_exchange(2) as exchange:
        feed = create_feed(exchange)
        async with run_feed(feed) as sink:
            exchange.faults.delisted_symbols = {"FUEL1-USD"}
            await sink.wait_for_blocks(1, "trades")
    assert "FUEL1-USD is not a valid product" in caplog.text
    assert list(feed.status.rejected_symbols) == ["FUEL1-USD"]
    assert sink.blocks[-1].symbols
    assert "FUEL1-USD" not in sink.blocks[-1].symbols


@run_in_event_loop
async def test_heartbeats_prevent_reconnect_of_idle_channel():
    async with create_exchange(1 / 3_600) as exchange:
        exchange.faults.muted_symbols = set(exchange.market.symbols)
        feed = create_feed(exchange, stale_after=4 * SECOND)
        async with run_feed(feed, MemorySink(START)) as sink:
            await sink.wait_until(lambda: feed.status.is_receiving)
            started_at = time.monotonic()
            await sink.wait_until(lambda: time.monotonic() - started_at > 6)
            assert (
                exchange.connection_count,
                feed.status.stale_reason,
                feed.status.trade_count,
            ) == (1, None, 0)


@run_in_event_loop
async def test_reconnect_backoff_grows_with_jitter_and_has_no_retry_limit(monkeypatch):
    delays = []

    def record_backoff(*args):
        delays.append(compute_backoff(*args))
        return 0

    monkeypatch.setattr(connection, "compute_backoff", record_backoff)
    async with create_exchange(2) as exchange:
        exchange.faults.socket_status = 429
        async with run_feed(create_feed(exchange)) as sink:
            await sink.wait_until(lambda: len(delays) > 200)
            exchange.faults.socket_status = None
            await sink.wait_for_blocks(1, "trades")
    assert delays[:10] == sorted(delays[:10])
    assert all(60 <= delay <= 90 for delay in delays[10:200])
    assert len(set(delays)) == len(delays)
    assert_blocks_match_exchange(exchange, sink.blocks)


@run_in_event_loop
async def test_burst_on_250_symbols_loses_no_trades():
    async with create_exchange(2, symbol_count=250) as exchange:
        feed = create_feed(exchange, top=250, history=0)
        async with run_feed(feed) as sink:
            await sink.wait_for_blocks(1, "trades")
            initial_count, buffer_sizes = feed.status.trade_count, []
            # Send forty hours of trades in one burst.
            exchange.clock.feed_origin += 40 * HOUR
            feed.clock.feed_origin += 40 * HOUR
            burst_end = feed.clock.now()
            await sink.wait_until(
                lambda: (
                    buffer_sizes.append(len(feed.ingestor.buffer.rows)) or sink.last_end > burst_end
                )
            )
    assert feed.status.trade_count - initial_count > 39_000
    assert max(buffer_sizes) <= connection.MAX_BUFFERED_ROWS
    assert_blocks_match_exchange(exchange, sink.blocks)


@run_in_event_loop
async def test_trades_dropped_while_local_clock_is_behind_are_backfilled():
    async with create_exchange(1) as exchange:
        feed = create_feed(exchange)
        async with run_feed(feed) as sink:
            await sink.wait_for_blocks(1, "trades")
            end = feed.grid.get_next_end(exchange.clock.now()) + HOUR
            await sink.wait_until(lambda: exchange.clock.now() > end - HOUR // 2)
            feed.clock.feed_origin -= HOUR
            await sink.wait_until(lambda: exchange.clock.now() > end + HOUR // 4)
            feed.clock.feed_origin += HOUR
            await sink.wait_until(lambda: sink.last_end > end)
    assert feed.status.drops["future"] > 0
    assert_blocks_match_exchange(exchange, sink.blocks)


@run_in_event_loop
async def test_lost_trades_are_counted_and_their_block_is_backfilled():
    async with create_exchange(3) as exchange:
        feed = create_feed(exchange)
        async with run_feed(feed) as sink:
            await sink.wait_for_blocks(1, "trades")
            # Every fourth trade is the last of its block.
            exchange.faults.drop_interval = 4
            await sink.wait_for_blocks(4)
    assert feed.status.drops["lost"] > 0
    assert sink.blocks[-1].origin == "candles"
    assert_blocks_match_exchange(exchange, sink.blocks)


@pytest.mark.parametrize("status", [451, 403])
@pytest.mark.parametrize("fault_name", ["rest_status", "socket_status"])
@run_in_event_loop
async def test_geoblock_error_suggests_alternatives(fault_name, status):
    async with create_exchange(1) as exchange:
        setattr(exchange.faults, fault_name, status)
        with pytest.raises((VenueError, ExceptionGroup)) as exception_info:
            async with run_feed(create_feed(exchange)) as sink:
                await sink.wait_until(lambda: False)
    message = str(getattr(exception_info.value, "exceptions", [exception_info.value])[0])
    assert f"HTTP {status}: it does not serve this country" in message
    assert "comove watch kraken" in message


@run_in_event_loop
async def test_replayed_and_duplicate_trades_do_not_change_blocks():
    async with create_exchange(4) as exchange:
        exchange.faults.repeat_trades = True
        feed = create_feed(exchange)
        async with run_feed(feed) as sink:
            await sink.wait_for_blocks(3, "trades")
    assert feed.status.drops["replayed"] == 1
    assert feed.status.drops["duplicate"] >= feed.status.trade_count // 2 - 1
    assert_blocks_match_exchange(exchange, sink.blocks)


@run_in_event_loop
async def test_late_trades_do_not_reset_idle_timeout():
    async with create_exchange(2) as exchange:
        feed = create_feed(exchange, stale_after=SECOND)
        async with run_feed(feed) as sink:
            await sink.wait_for_blocks(1, "trades")
            exchange.faults.silent = True
            late_trade = ("BANK1-USD", sink.last_end - 1, 1e9, -1)
            await sink.wait_until(
                lambda: feed.ingestor.buffer.rows.append(late_trade) or feed.status.stale_reason
            )
    assert feed.status.drops["late"] > 0
    assert_blocks_match_exchange(exchange, sink.blocks)


@run_in_event_loop
async def test_disconnect_is_backfilled_from_candles():
    async with create_exchange(3) as exchange, run_feed(create_feed(exchange)) as sink:
        await sink.wait_for_blocks(1, "trades")
        initial_count = len(sink.blocks)
        await exchange.disconnect()
        await sink.wait_for_blocks(1, "candles")
        await sink.wait_for_blocks(1, "trades")
    assert "candles" in [block.origin for block in sink.blocks[initial_count:]]
    assert_blocks_match_exchange(exchange, sink.blocks)


@run_in_event_loop
async def test_failed_backfill_yields_gap_blocks_without_wrong_prices():
    async with create_exchange(2) as exchange, run_feed(create_feed(exchange)) as sink:
        await sink.wait_for_blocks(1, "trades")
        exchange.faults.rest_status = exchange.faults.socket_status = 503
        await exchange.disconnect()
        outage_end = exchange.clock.now() + 3 * HOUR
        await sink.wait_until(lambda: exchange.clock.now() > outage_end)
        assert "gap" not in [block.origin for block in sink.blocks], "closed during the outage"
        exchange.faults.socket_status = None
        await sink.wait_for_blocks(1, "gap")
        await sink.wait_for_blocks(1, "trades")
    assert [block for block in sink.blocks if block.origin == "gap" and not block.symbols]
    for block in sink.blocks:
        assert get_prices(block).items() <= get_expected_prices(exchange, block.end).items()


@run_in_event_loop
async def test_timer_closes_block_when_no_later_message_arrives():
    async with create_exchange(0.5) as exchange, run_feed(create_feed(exchange)) as sink:
        await sink.wait_for_blocks(1, "trades")
        last_end = sink.last_end
        await sink.wait_until(lambda: exchange.clock.now() > last_end + HOUR // 2)
        exchange.faults.silent, exchange.faults.rest_status = True, 404
        await sink.wait_until(lambda: sink.last_end > last_end)
    block = next(block for block in sink.blocks if block.end > last_end)
    assert (block.origin, len(block.symbols)) == ("trades", 6)


@run_in_event_loop
async def test_blocks_missed_during_system_suspend_are_backfilled(monkeypatch):
    async with create_exchange(2) as exchange:
        feed = create_feed(exchange)
        async with run_feed(feed) as sink:
            await sink.wait_for_blocks(1, "trades")
            # The wall clock jumps by 40 s, or 80 blocks, and the socket is open but idle.
            exchange.faults.silent, initial_count = True, exchange.connection_count
            real_time, real_time_ns = time.time, time.time_ns
            monkeypatch.setattr(time, "time", lambda: real_time() + 40)
            monkeypatch.setattr(time, "time_ns", lambda: real_time_ns() + 40 * SECOND)
            await sink.wait_until(lambda: exchange.connection_count > initial_count)
            exchange.faults.silent = False
            await sink.wait_for_blocks(1, "trades")
    assert len(sink.blocks) > 80
    assert_blocks_match_exchange(exchange, sink.blocks)


@run_in_event_loop
async def test_most_traded_symbols_are_selected_and_refreshed_daily():
    async with create_exchange(12) as exchange:
        feed = create_feed(exchange, top=3)
        async with run_feed(feed) as sink:
            await sink.wait_for_blocks(1)
            assert set(sink.blocks[0].symbols) == set(exchange.market.symbols[:3])
            exchange.faults.delisted_symbols = {exchange.market.symbols[0]}
            await sink.wait_until(
                lambda: set(sink.blocks[-1].symbols) == set(exchange.market.symbols[1:4])
            )


@run_in_event_loop
async def test_requested_symbols_ignore_letter_case_and_typos_get_a_suggestion():
    async with create_exchange(1) as exchange:
        feed = create_feed(exchange, symbols=["chip1-usd", "BANK1-USD"])
        await feed.fetch_identity(is_new=True)
        assert feed.connection.symbols == ["BANK1-USD", "CHIP1-USD"]
        with pytest.raises(InputError, match="does not trade 'BANK1USD'; did you mean BANK1-USD"):
            await create_feed(exchange, symbols=["BANK1USD"]).fetch_identity(is_new=True)


@run_in_event_loop
async def test_failing_candles_of_one_symbol_do_not_affect_other_symbols(monkeypatch):
    async def fetch_page_slowly(*args, fetch_page=CandleLoader.fetch_page):
        """Delay the fetch, so that the backfill timeout expires during an attempt."""
        await asyncio.sleep(0 if args[-1] is True else 0.7)
        return await fetch_page(*args)

    monkeypatch.setattr(CandleLoader, "fetch_page", fetch_page_slowly)
    async with create_exchange(2) as exchange:
        exchange.faults.failing_candles = {"BANK1-USD"}
        async with run_feed(create_feed(exchange, history=700 * HOUR)) as sink:
            await sink.wait_until(lambda: len(sink.blocks) > 690)
    for block in sink.blocks[:690]:
        expected = get_expected_prices(exchange, block.end)
        expected.pop("BANK1-USD", None)
        assert (block.origin, get_prices(block)) == ("gap", expected)


@run_in_event_loop
async def test_backfill_waits_for_candle_that_lacks_a_received_trade(monkeypatch):
    monkeypatch.setattr(Coinbase, "candle_lag", HOUR // 4)
    async with create_exchange(1 / 4) as exchange:
        exchange.faults.candle_lag = HOUR // 4
        async with run_feed(create_feed(exchange), MemorySink(START)) as sink:
            await sink.wait_for_blocks(1)
    assert sink.blocks[0].origin == "candles"
    assert_blocks_match_exchange(exchange, sink.blocks)


@run_in_event_loop
async def test_system_clock_step_closes_no_block(monkeypatch):
    async with create_exchange(1 / 3_600) as exchange:
        feed = create_feed(exchange)
        async with run_feed(feed, MemorySink(START)) as sink:
            await sink.wait_until(lambda: feed.status.is_receiving)
            real_time, real_time_ns = time.time, time.time_ns
            monkeypatch.setattr(time, "time", lambda: real_time() + 5 * 3_600)
            monkeypatch.setattr(time, "time_ns", lambda: real_time_ns() + 5 * HOUR)
            exchange.clock.wall_origin += 5 * HOUR
            await sink.wait_until(
                lambda: feed.clock.now() < START + HOUR and feed.status.reconnect_count
            )
            await sink.wait_until(lambda: feed.ingestor.gaps.continuous_since < START + HOUR)
    assert not sink.blocks


@run_in_event_loop
async def test_empty_listing_at_daily_refresh_leaves_symbols_unchanged(caplog):
    async with create_exchange(12) as exchange, run_feed(create_feed(exchange)) as sink:
        await sink.wait_for_blocks(1, "trades")
        exchange.faults.delisted_symbols = set(exchange.market.symbols)
        await sink.wait_until(lambda: "Cannot refresh the symbols" in caplog.text)
        await sink.wait_for_blocks(1)
    assert_blocks_match_exchange(exchange, sink.blocks)


@run_in_event_loop
async def test_feeds_with_one_registry_share_the_venue_rate_limit():
    async with create_exchange(1 / 3_600) as exchange:
        registry = RateLimiterRegistry()
        first, second = (create_feed(exchange, rate_limiters=registry).rest for _ in range(2))
        async with first, second:
            started_at = time.monotonic()
            await asyncio.gather(*(rest.fetch_json("/time") for rest in (first, second) * 5))
            assert time.monotonic() - started_at >= 0.99


@run_in_event_loop
async def test_stored_selection_is_reused_and_its_format_is_stable():
    async with create_exchange(1 / 3_600) as exchange:
        stored_selection = b'{"chosen":[%d,[],2,"USD"],"symbols":["FUEL1-USD"]}' % (START // DAY)
        stored_sink = MemorySink(START)
        stored_sink.metadata["symbols"] = stored_selection
        async with run_feed(feed := create_feed(exchange, top=2), stored_sink) as sink:
            await sink.wait_until(lambda: sink.is_caught_up)
        assert feed.connection.symbols == ["FUEL1-USD"]

        async with run_feed(create_feed(exchange, top=1), stored_sink) as sink:
            await sink.wait_until(lambda: sink.metadata["symbols"] != stored_selection)
        expected = b'{"chosen":[%d,[],1,"USD"],"symbols":["CHIP1-USD"]}' % (START // DAY)
        assert sink.metadata["symbols"] == expected
