"""Test behavior that is specific to one venue."""

import json

import pytest

from comove_streams.errors import InputError, VenueError
from comove_streams.times import DAY, HOUR
from comove_streams.venues import VENUES
from comove_streams.venues.base import ErrorEvent, FrameBuffer, RetryableError, VenueOptions
from tests.support.venues.equity_servers import KEY
from tests.support.venues.runner import (
    SERVER_CLASSES,
    TUESDAY,
    assert_blocks_match_tape,
    create_venue_test_feed,
    fetch_history,
    run_venue_feed,
)
from tests.support.venues.server import create_response
from tests.support.venues.tape import parse_new_york_time
from tests.support.venues.virtual_clock import run_with_virtual_clock


def parse_message(venue, message):
    buffer = FrameBuffer()
    return VENUES[venue](VenueOptions()).parse_frame(json.dumps(message).encode(), buffer), buffer


@pytest.mark.parametrize(
    ("venue", "message", "expected_text"),
    [
        ("binance", {"stream": "!serverShutdown", "data": {"e": "serverShutdown"}}, "shutting"),
        ("kraken", {"method": "subscribe", "success": False, "error": "Exceeded msg rate"}, "rate"),
        ("okx", {"event": "notice", "code": "64008", "msg": "service upgrade"}, "upgrade"),
        ("alpaca", [{"T": "error", "code": 407, "msg": "slow client"}], "slow client"),
        ("massive", [{"ev": "status", "status": "force_disconnect"}], "force_disconnect"),
    ],
)
def test_notice_or_transient_error_requests_reconnect(venue, message, expected_text):
    event, _ = parse_message(venue, message)
    assert isinstance(event, ErrorEvent)
    assert expected_text in event.message
    assert not event.is_fatal


@pytest.mark.parametrize(
    ("venue", "message", "expected_text"),
    [
        ("binance", {"code": 2, "msg": "Invalid request"}, "Invalid request"),
        ("binance", {"error": {"code": 4, "msg": "Too many subscriptions"}, "id": 1}, "Too many"),
        ("okx", {"event": "error", "code": "60012", "msg": "Illegal request"}, "Illegal request"),
        ("alpaca", [{"T": "error", "code": 400, "msg": "invalid syntax"}], "invalid syntax"),
        (
            "massive",
            [
                {
                    "ev": "status",
                    "status": "error",
                    "message": "You don't have access real-time data",
                }
            ],
            "--feed delayed",
        ),
    ],
)
def test_permanent_error_is_fatal(venue, message, expected_text):
    event, _ = parse_message(venue, message)
    assert expected_text in event.message
    assert event.is_fatal


@pytest.mark.parametrize(
    ("fraction", "nanoseconds"), [("", 0), (".5", 500_000_000), (".999999999", 999_999_999)]
)
def test_alpaca_timestamps_have_nanosecond_precision(fraction, nanoseconds):
    trade = {"T": "t", "S": "A", "i": 1, "p": 5, "c": None, "t": f"2026-12-01T15:59:59{fraction}Z"}
    assert parse_message("alpaca", [trade])[1].rows == [
        ("A", parse_new_york_time("2026-12-01 10:59:59") + nanoseconds, 5, 1)
    ]


def test_urls_and_rate_limit_depend_on_feed_and_host():
    def create_venue(venue, **options):
        return VENUES[venue](VenueOptions(**options))

    assert create_venue("alpaca").ws_url == "wss://stream.data.alpaca.markets/v2/iex"
    assert create_venue("alpaca", feed="SIP").ws_url == "wss://stream.data.alpaca.markets/v2/sip"
    assert create_venue("massive").ws_url == "wss://socket.massive.com/stocks"
    assert create_venue("massive", feed="delayed").ws_url == "wss://delayed.massive.com/stocks"
    weight_per_minute = (
        create_venue("binance", rest_url="https://api.binance.us").requests_per_second * 120
    )
    assert weight_per_minute < 1_200


@pytest.mark.parametrize(("key", "host"), [(KEY, "paper-api"), ("AKLIVE", "api")])
def test_alpaca_trading_host_depends_on_key_type(monkeypatch, key, host):
    async def fetch_json(path):
        assert path == f"https://{host}.alpaca.markets/v2/clock"
        return {"timestamp": "2026-12-01T10:40:20.000000001-05:00"}

    monkeypatch.setenv("APCA_API_KEY_ID", key)
    assert (
        run_with_virtual_clock(TUESDAY, VENUES["alpaca"](VenueOptions()).fetch_clock(fetch_json))
        == TUESDAY
    )


@pytest.mark.parametrize(
    ("venue", "options", "expected_text"),
    [
        ("alpaca", {"feed": "delayed"}, "did you mean delayed_sip"),
        ("kraken", {"channel": "bars"}, "kraken has no channel 'bars'"),
    ],
)
def test_unsupported_feed_or_channel_is_rejected(venue, options, expected_text):
    with pytest.raises(InputError, match=expected_text):
        VENUES[venue](VenueOptions(**options))


@pytest.mark.integration
def test_okx_history_is_complete_with_short_pages():
    async def run_scenario():
        server = SERVER_CLASSES["okx"](2, history=71 * DAY)
        server.max_history_page_size = 100
        blocks = await fetch_history(server, history="70d")
        assert len(blocks) == 70 * 24
        assert_blocks_match_tape(server, blocks)

    run_with_virtual_clock(TUESDAY, run_scenario())


@pytest.mark.parametrize(
    ("text", "error_type", "expected_text"),
    [
        ("access too frequent", RetryableError, "for (599|600) s more"),
        ("blocked", VenueError, "this country"),
    ],
)
@pytest.mark.integration
def test_bybit_http_403_is_not_retried(text, error_type, expected_text):
    async def run_scenario():
        async with SERVER_CLASSES["bybit"](2) as server:
            server.check_credentials = lambda _: create_response(text, 403)
            async with create_venue_test_feed(server).rest as client:
                with pytest.raises(error_type, match=expected_text):
                    await client.fetch_json("/v5/market/time")
            assert len(server.request_log) == 1

    run_with_virtual_clock(TUESDAY, run_scenario())


@pytest.mark.integration
def test_massive_adapts_to_free_plan_rate_limit():
    async def run_scenario():
        server = SERVER_CLASSES["massive"](6, history=141 * DAY)
        server.plan = "free"
        blocks = await fetch_history(server, history="135d")
        assert_blocks_match_tape(server, blocks)
        paths = [path for _, path in server.request_log]
        # Only requests already in flight get HTTP 429. Each other request covers 70 days.
        assert 0 < paths.count("429") <= 6
        assert sum("/range/" in path for path in paths) == 6 * 2 + paths.count("429")

    run_with_virtual_clock(parse_new_york_time("2026-12-01 21:00"), run_scenario())


@pytest.mark.integration
def test_massive_history_starts_at_plan_limit():
    async def run_scenario():
        server = SERVER_CLASSES["massive"](2, history=400 * DAY)
        server.history_years = 0.25
        blocks = await fetch_history(server, history="1y")
        assert TUESDAY - 170 * DAY < blocks[0].end < TUESDAY - 91 * DAY
        assert_blocks_match_tape(
            server, [block for block in blocks if block.end > TUESDAY - 91 * DAY]
        )

    run_with_virtual_clock(TUESDAY, run_scenario())


@pytest.mark.integration
def test_alpaca_batches_symbols_despite_an_invalid_one():
    async def run_scenario():
        async with SERVER_CLASSES["alpaca"](500) as server:
            async with run_venue_feed(create_venue_test_feed(server, history="3h")) as sink:
                server.delisted, initial_request_count = {"KAB"}, len(server.request_log)
                await sink.wait_until(lambda: sink.is_caught_up)
        assert set(server.symbols) - set(sink.blocks[0].symbols) == {"KAB"}
        assert sink.blocks[0].end == TUESDAY // HOUR * HOUR
        assert len(server.request_log) - initial_request_count <= 10

    run_with_virtual_clock(TUESDAY, run_scenario())
