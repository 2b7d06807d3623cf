"""Time WebSocket frames from a local server into blocks, against a loop that only receives."""

import asyncio
import multiprocessing
import socket
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from multiprocessing.synchronize import Event
from statistics import median

from msgspec import json
from websockets.asyncio.client import connect
from websockets.frames import Frame, Opcode
from websockets.server import ServerProtocol

from benchmarks.common import create_parser, print_table_header, print_table_row
from benchmarks.simulation import create_symbols, simulate_returns
from comove_detectors.algorithms.state_model import StateModel
from comove_streams.block_grid import BlockGrid
from comove_streams.live.ingestion import compile_kernels
from comove_streams.live.venue_feed import VenueFeed, VenueFeedConfig
from comove_streams.times import HOUR
from comove_streams.venues import VENUES
from comove_streams.venues.base import VenueOptions

SYMBOLS = create_symbols(500)
REFIT_WINDOW_LENGTH = 480
SERVER_TIMEOUT_SECONDS = 120
UNUSED_REST_URL = "http://127.0.0.1:1"


def encode_trade(venue_name: str, index: int) -> bytes:
    """Encode the trade at `index` of the burst in the venue's format."""
    symbol, trade_id = SYMBOLS[index % len(SYMBOLS)], index // len(SYMBOLS) + 1
    if venue_name == "binance":
        now = time.time_ns() // 10**6
        event = {"e": "aggTrade", "E": now, "s": symbol, "a": trade_id, "p": "37000.51000000"}
        event |= {"q": "0.02000000", "f": trade_id, "l": trade_id, "T": now, "m": True, "M": True}
        return json.encode({"stream": f"{symbol}@aggTrade", "data": event})
    return json.encode(
        {
            "type": "match",
            "trade_id": trade_id,
            "maker_order_id": "0" * 36,
            "taker_order_id": "0" * 36,
            "side": "buy",
            "size": "0.02",
            "price": "37000.51",
            "product_id": symbol,
            "sequence": index,
            "time": datetime.now(UTC),
        }
    )


def serve_frames(
    listener: socket.socket, venue_name: str, frame_count: int, ready_event: Event
) -> None:
    """Send each client one burst, serialized in advance so the server is not the bottleneck."""
    burst = b"".join(
        Frame(Opcode.TEXT, encode_trade(venue_name, index)).serialize(mask=False)
        for index in range(frame_count)
    )
    ready_event.set()
    while True:
        with listener.accept()[0] as client, suppress(OSError):
            protocol = ServerProtocol()
            protocol.receive_data(client.recv(65_536))
            protocol.send_response(protocol.accept(protocol.events_received()[0]))
            client.sendall(b"".join(protocol.data_to_send()) + burst)
            while client.recv(65_536):
                pass


async def measure_receive_loop(url: str, frame_count: int) -> float:
    """Return the seconds that `websockets` takes to receive the frames without decoding them."""
    async with connect(url, proxy=None, compression=None, close_timeout=0.1) as connection:
        start_time = time.perf_counter()
        for _ in range(frame_count):
            await connection.recv(decode=False)
        return time.perf_counter() - start_time


async def measure_feed(url: str, venue_name: str, frame_count: int) -> float:
    """Return the seconds from the first frame until every trade is in a block."""
    venue = VENUES[venue_name](VenueOptions(url, UNUSED_REST_URL))
    feed = VenueFeed(venue, BlockGrid(HOUR), VenueFeedConfig())
    feed.connection.symbols = SYMBOLS
    connection_task = asyncio.create_task(feed.connection.connect_once())
    while not feed.ingestor.buffer.rows and not feed.status.trade_count:
        await asyncio.sleep(0)
    start_time = time.perf_counter()
    while feed.status.trade_count < frame_count:
        await asyncio.sleep(0.01)
        feed.ingestor.flush()
    elapsed_seconds = time.perf_counter() - start_time
    connection_task.cancel()
    await asyncio.gather(connection_task, return_exceptions=True)
    if feed.status.drops.total():
        sys.exit(f"the {venue_name} feed dropped trades: {dict(feed.status.drops)}")
    return elapsed_seconds


async def measure_feed_during_refits(url: str, venue_name: str, frame_count: int) -> float:
    """Run `measure_feed` while another thread refits the state model continuously."""
    rows = simulate_returns(REFIT_WINDOW_LENGTH, len(SYMBOLS))
    mask = rows[0] != 0
    model, stop_event = StateModel(), threading.Event()
    # An index of -1 marks a new symbol.
    model.reindex_symbols(-mask.astype(int))

    def refit_until_stopped() -> None:
        while not stop_event.is_set():
            model.fit(rows, mask, 0)

    refit_future = asyncio.get_running_loop().run_in_executor(None, refit_until_stopped)
    try:
        return await measure_feed(url, venue_name, frame_count)
    finally:
        stop_event.set()
        await refit_future


def measure_rates(venue_name: str, frame_count: int, run_count: int) -> list[float]:
    """Return the median frames per second of the receive loop, the feed, and it during refits."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ready_event = multiprocessing.Event()
        server = multiprocessing.Process(
            target=serve_frames, args=(listener, venue_name, frame_count, ready_event), daemon=True
        )
        server.start()
        if not ready_event.wait(SERVER_TIMEOUT_SECONDS):
            sys.exit(f"the frame server did not start within {SERVER_TIMEOUT_SECONDS} s")
        url = f"ws://127.0.0.1:{listener.getsockname()[1]}"
        runs = [
            (
                asyncio.run(measure_receive_loop(url, frame_count)),
                asyncio.run(measure_feed(url, venue_name, frame_count)),
                asyncio.run(measure_feed_during_refits(url, venue_name, frame_count)),
            )
            for _ in range(run_count)
        ]
        server.kill()
    return [frame_count / median(seconds) for seconds in zip(*runs, strict=True)]


def main() -> None:
    options = create_parser(__doc__).parse_args()
    # A burst lasts under a second, so it needs more runs than the other benchmarks.
    frame_count, run_count = (2_000, 1) if options.quick else (200_000, 15)
    compile_kernels()
    print("WebSocket, frames per second")
    print_table_header("Venue", "Receive loop", "Into blocks", "Ratio", "During refits")
    for venue_name in "coinbase", "binance":
        loop_rate, feed_rate, refit_rate = measure_rates(venue_name, frame_count, run_count)
        print_table_row(
            venue_name,
            f"{loop_rate:,.0f}",
            f"{feed_rate:,.0f}",
            f"{feed_rate / loop_rate:.0%}",
            f"{refit_rate:,.0f}",
        )


if __name__ == "__main__":
    main()
