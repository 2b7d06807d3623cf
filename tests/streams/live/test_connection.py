"""Test the WebSocket and REST clients against servers that send recorded or malformed data."""

import asyncio
import gzip
import json
import time
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pandas as pd
import pytest
from aiohttp import web

from comove_streams.live import connection
from comove_streams.live.rate_limiter import RateLimiter
from comove_streams.live.rest import RestClient
from comove_streams.times import MINUTE, SECOND
from comove_streams.venues.base import RetryableError, VenueOptions
from comove_streams.venues.binance import Binance
from comove_streams.venues.coinbase import Coinbase
from tests.support.feeds import FastReconnectCoinbase, MemorySink, create_feed, get_prices, run_feed

pytestmark = pytest.mark.integration

ACKS = {
    Binance: '{"result":null,"id":1}',
    Coinbase: '{"type":"subscriptions","channels":[{"name":"matches","product_ids":[]}]}',
}


@asynccontextmanager
async def run_scripted_server(send_frames, handle_rest=None):
    """Call `send_frames` for each socket after its subscription. REST returns 404 by default."""

    async def handle_websocket(request):
        socket = web.WebSocketResponse(timeout=0.1)
        await socket.prepare(request)
        await socket.receive()
        with suppress(ConnectionError):
            await send_frames(socket, request)
            async for _ in socket:
                pass
        return socket

    app = web.Application()
    app.router.add_get("/", handle_websocket)
    if handle_rest:
        app.router.add_get("/rest", handle_rest)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    address = f"127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield SimpleNamespace(ws_url=f"ws://{address}", rest_url=f"http://{address}")
    finally:
        await runner.cleanup()


def load_recorded_frames(data_directory, file_names):
    lines = [
        line.partition(" ")
        for file_name in file_names
        for line in gzip.decompress((data_directory / "frames" / file_name).read_bytes())
        .decode()
        .splitlines()
        if line[:1].isdigit()
    ]
    return [frame for _, _, frame in sorted(lines, key=lambda line: float(line[0].rstrip(":")))]


def parse_trades_with_pandas(venue, frames):
    messages = pd.json_normalize([json.loads(frame) for frame in frames])
    if venue is Coinbase:
        rows = messages[messages["type"] == "match"]
        columns = rows["product_id"], pd.to_datetime(rows["time"]), rows["price"], rows["trade_id"]
    else:
        rows = messages[messages["data.e"].isin(["trade", "aggTrade"])]
        times = pd.to_datetime(rows["data.T"].astype("int64"), unit="ms", utc=True)
        ids = rows["data.t" if (rows["data.e"] == "trade").all() else "data.a"]
        columns = rows["data.s"], times, rows["data.p"], ids
    trades = pd.concat(columns, axis=1, keys=["symbol", "time", "price", "id"])
    return trades.astype({"price": float, "id": "int64"}).sort_values(["time", "id"])


@pytest.mark.parametrize(
    ("venue", "file_names"),
    [
        (Coinbase, ["coinbase_exchange_2021.txt.gz"]),
        (Binance, ["binance_spot_2021.txt.gz"]),
        (Binance, ["binance_spot_btcusdt_2024.txt.gz", "binance_spot_ethusdt_2024.txt.gz"]),
    ],
)
def test_blocks_from_recorded_frames_match_pandas(data_directory, venue, file_names):
    frames = load_recorded_frames(data_directory, file_names)
    trades = parse_trades_with_pandas(venue, frames)
    ends = trades["time"].dt.floor("1min") + pd.Timedelta("1min")
    expected = {
        end.value: block.groupby("symbol")["price"].last().to_dict()
        for end, block in trades.groupby(ends)
    }
    first_end, last_end = min(expected), max(expected)

    async def collect_blocks():
        async def send_frames(socket, _):
            await socket.send_str(ACKS[venue])
            await sink.wait_until(lambda: feed.ingestor.gaps.continuous_since < first_end)
            feed.clock.feed_origin += last_end - first_end + 3 * MINUTE
            for frame in frames:
                await socket.send_str(frame)
            # Advance the watermark, or the last block would close only after a real minute.
            await sink.wait_until(lambda: feed.status.trade_count == len(trades))
            feed.builder.validator.advance_watermark(last_end + MINUTE // 2)

        async with run_scripted_server(send_frames) as server:
            feed = create_feed(server, venue, MINUTE, symbols=sorted(set(trades["symbol"])))
            feed.clock.feed_origin, feed.clock.wall_origin = first_end - 2 * MINUTE, time.time_ns()
            async with run_feed(feed, MemorySink(first_end - MINUTE)) as sink:
                await sink.wait_until(lambda: sink.last_end == last_end)
        assert feed.status.drops.keys() <= {"replayed"}
        return sink.blocks

    assert {block.end: get_prices(block) for block in asyncio.run(collect_blocks())} == expected


def build_match(trade_id, **fields):
    now = (datetime.now(UTC) + timedelta(seconds=5)).isoformat()
    trade = {"type": "match", "product_id": "A-USD", "price": "1", "time": now}
    return json.dumps(trade | {"trade_id": trade_id} | fields)


def run_feed_until(send_frames, condition):
    async def run_scenario():
        async with run_scripted_server(send_frames) as server:
            feed = create_feed(server, symbols=["A-USD"], history=0, stale_after=5 * SECOND)
            async with run_feed(feed) as sink:
                await sink.wait_until(lambda: condition(feed))
        return feed

    return asyncio.run(run_scenario())


def test_peer_that_floods_and_never_reads_does_not_block_closing():
    connections = []

    async def send_frames(socket, request):
        connections.append(socket)
        if len(connections) == 1:
            request.transport.pause_reading()
            await socket.send_str('{"type":"error","message":"going away"}')
            while request.transport:
                await socket.send_str(build_match(1, padding="x" * 50_000))
                await asyncio.sleep(0)
            return
        await socket.send_str(ACKS[Coinbase])
        await socket.send_str(build_match(2))

    run_feed_until(send_frames, lambda feed: feed.status.trade_count and len(connections) > 1)
    assert len(connections) == 2


def test_large_frame_is_accepted_and_oversized_frame_logs_the_limit(caplog):
    async def send_frames(socket, _):
        await socket.send_str(ACKS[Coinbase])
        await socket.send_str(build_match(1, padding="x" * 10 * 2**20))
        await socket.send_str(build_match(2, padding="x" * connection.MAX_FRAME_BYTES))

    feed = run_feed_until(send_frames, lambda feed: feed.status.reconnect_count)
    assert feed.status.trade_count >= 1
    assert f"exceeds limit of {connection.MAX_FRAME_BYTES} bytes" in caplog.text


def test_fragmented_message_is_parsed_as_one_trade():
    async def send_frames(socket, request):
        await socket.send_str(ACKS[Coinbase])
        head, tail = build_match(1).encode()[:20], build_match(1).encode()[20:]
        request.transport.write(b"\x01\x14" + head + bytes([0x80, len(tail)]) + tail)

    assert not run_feed_until(send_frames, lambda feed: feed.status.trade_count == 1).status.drops


def test_malformed_frames_are_counted_and_future_timestamps_do_not_advance_watermark():
    async def send_frames(socket, _):
        await socket.send_str(ACKS[Coinbase])
        await socket.send_str(build_match(1, time="2100-01-01T00:00:00Z"))
        await socket.send_str(build_match(2, time="9999-01-01T00:00:00Z"))
        for frame in "<html>", "[]", build_match(2, price="invalid"), "[" * 100_000, build_match(2):
            await socket.send_str(frame)

    feed = run_feed_until(send_frames, lambda feed: feed.status.is_receiving)
    assert feed.status.drops == {"malformed": 5, "future": 1}
    assert (feed.status.watermark or 0) <= time.time_ns() + MINUTE


def test_rest_client_obeys_retry_after_and_fails_fast_during_long_ban():
    request_times, responses = [], [(429, "2"), (200, ""), (418, "3600")]

    async def handle_rest(_):
        request_times.append(time.monotonic())
        status, retry_after = responses.pop(0)
        return web.json_response([1], status=status, headers={"Retry-After": retry_after})

    async def send_requests():
        async with (
            run_scripted_server(None, handle_rest) as server,
            RestClient(
                FastReconnectCoinbase(VenueOptions(rest_url=server.rest_url)), RateLimiter()
            ) as client,
        ):
            assert await client.fetch_json("/rest") == [1]
            with pytest.raises(RetryableError, match="rate-limits requests for"):
                await client.fetch_json("/rest")

    asyncio.run(send_requests())
    assert len(request_times) == 3
    assert request_times[1] - request_times[0] >= 2
