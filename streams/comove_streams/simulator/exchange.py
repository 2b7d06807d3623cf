"""A local server that implements Coinbase Exchange's WebSocket and REST protocols."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import numpy as np
from aiohttp import WSMsgType, web
from msgspec import json

from comove_streams.feed import Clock
from comove_streams.simulator.market import CALM_BLOCK_COUNT, SimulatedMarket
from comove_streams.times import SECOND, datetime_to_timestamp, format_time
from comove_streams.venues.coinbase import Coinbase

SEND_INTERVAL_SECONDS = 0.02
_UNIX_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass
class FaultInjection:
    """Failures to inject. The fields can be changed while the exchange runs."""

    # Send no trades or heartbeats, without closing the socket.
    silent: bool = False
    muted_symbols: set[str] = field(default_factory=set)
    delisted_symbols: set[str] = field(default_factory=set)
    repeat_trades: bool = False
    # Drop each trade whose id is a multiple of this.
    drop_interval: int = 0
    send_heartbeats: bool = True
    send_acks: bool = True
    # Fail each WebSocket handshake or REST request with this HTTP status.
    socket_status: int | None = None
    rest_status: int | None = None
    # Symbols whose candle requests fail.
    failing_candles: set[str] = field(default_factory=set)
    # Candles omit the trades of this many most recent nanoseconds.
    candle_lag: int = 0


class SimulatedExchange:
    """Serves `market` on loopback, as an async context manager.

    Its clock runs at `speed` and reaches `start`, the start of block 0, after `lead_seconds`.
    """

    def __init__(
        self,
        market: SimulatedMarket,
        start: int,
        speed: float,
        lead_seconds: float = 0,
        port: int = 0,
    ) -> None:
        self.market = market
        self.start = start // market.block_length * market.block_length
        self.clock = Clock(self.start, time.time_ns() + int(lead_seconds * SECOND), speed)
        self.faults = FaultInjection()
        self.sockets: set[web.WebSocketResponse] = set()
        self.connection_count = 0
        self._port = port

    async def __aenter__(self) -> Self:
        app = web.Application(middlewares=[self._inject_errors])
        app.router.add_get("/", self._handle_websocket)
        app.router.add_get("/time", self._handle_time)
        app.router.add_get("/products", self._handle_products)
        app.router.add_get("/products/stats", self._handle_stats)
        app.router.add_get("/products/{product}/candles", self._handle_candles)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        address = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.ws_url, self.rest_url = f"ws://{address}", f"http://{address}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    async def disconnect(self) -> None:
        await asyncio.gather(*(socket.close(code=1011) for socket in list(self.sockets)))

    def get_trades(self, after: int, until: int) -> list[tuple[int, int, float, int]]:
        """Return (time, symbol index, price, id) for the trades in `(after, until]`, in order."""
        times, symbols, prices, ids = self._get_trade_columns(after, until, slice(None))
        order = np.argsort(times, kind="stable")
        return list(
            zip(*(column[order].tolist() for column in (times, symbols, prices, ids)), strict=True)
        )

    def _get_trade_columns(self, after: int, until: int, symbols: slice) -> tuple[Any, ...]:
        length = self.market.block_length
        first, last = ((timestamp - self.start) // length for timestamp in (after, until))
        first, last = max(first, -CALM_BLOCK_COUNT), max(last, -CALM_BLOCK_COUNT)
        chunk = self.market.generate_blocks(first, max(first, last))
        offsets, ids = chunk.offsets[:, symbols], chunk.ids[:, symbols]
        times = self.start + (first + np.arange(len(offsets)))[:, None, None] * length + offsets
        mask = (ids > 0) & (times > after) & (times <= until)
        return times[mask], np.nonzero(mask)[1], chunk.prices[:, symbols][mask], ids[mask]

    @web.middleware
    async def _inject_errors(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        status = self.faults.socket_status if request.path == "/" else self.faults.rest_status
        if status:
            return _create_response({"message": "simulated error"}, status)
        return await handler(request)

    def _get_listed_symbols(self) -> list[str]:
        return [
            symbol for symbol in self.market.symbols if symbol not in self.faults.delisted_symbols
        ]

    async def _handle_time(self, _: web.Request) -> web.Response:
        clock, now = self.clock, self.clock.now()
        simulation = {"epoch": clock.feed_origin, "wall": clock.wall_origin, "speed": clock.speed}
        return _create_response(
            {"iso": format_time(now), "epoch": now / SECOND, "simulation": simulation}
        )

    async def _handle_products(self, _: web.Request) -> web.Response:
        product_fields = {"quote_currency": "USD", "status": "online", "trading_disabled": False}
        return _create_response(
            [{"id": symbol} | product_fields for symbol in self._get_listed_symbols()]
        )

    async def _handle_stats(self, _: web.Request) -> web.Response:
        daily_stats = ({"last": "1", "volume": str(1e9 / rank)} for rank in range(1, 10**6))
        return _create_response(
            {symbol: {"stats_24hour": next(daily_stats)} for symbol in self._get_listed_symbols()}
        )

    async def _handle_candles(self, request: web.Request) -> web.Response:
        if (product := request.match_info["product"]) not in self.market.symbols:
            return _create_response({"message": "NotFound"}, 404)
        if product in self.faults.failing_candles:
            return _create_response({"message": "simulated error"}, 500)
        try:
            length = int(request.query["granularity"]) * SECOND
            start, end = (
                datetime_to_timestamp(datetime.fromisoformat(request.query[key]))
                for key in ("start", "end")
            )
        except KeyError, ValueError, TypeError:
            return _create_response({"message": "Invalid request"}, 400)
        if (
            length not in Coinbase.candle_lengths
            or end - start > length * Coinbase.candles_per_page
        ):
            return _create_response(
                {"message": "Unsupported granularity, or too many candles"}, 400
            )
        symbol_index = self.market.symbols.index(product)
        until = min(end // length * length + length - 1, self.clock.now() - self.faults.candle_lag)
        times, _, prices, _ = self._get_trade_columns(
            start - 1, until, slice(symbol_index, symbol_index + 1)
        )
        if not len(times) or product in self.faults.muted_symbols:
            return _create_response([])
        opens, first_indices, counts = np.unique(
            times // length, return_index=True, return_counts=True
        )
        lows, highs = (
            np.minimum.reduceat(prices, first_indices),
            np.maximum.reduceat(prices, first_indices),
        )
        columns = (
            opens * (length // SECOND),
            lows,
            highs,
            prices[first_indices],
            prices[first_indices + counts - 1],
            counts,
        )
        return _create_response(
            list(zip(*(column[::-1].tolist() for column in columns), strict=True))
        )

    async def _handle_websocket(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(timeout=0.1)
        await socket.prepare(request)
        self.sockets.add(socket)
        self.connection_count += 1
        send_task = None
        try:
            async for message in socket:
                if message.type == WSMsgType.TEXT and not send_task and self.faults.send_acks:
                    send_task = asyncio.create_task(
                        self._stream_trades(socket, json.decode(message.data))
                    )
        finally:
            self.sockets.discard(socket)
            if send_task:
                send_task.cancel()
                await asyncio.gather(send_task, return_exceptions=True)
        return socket

    async def _stream_trades(self, socket: web.WebSocketResponse, request: dict[str, Any]) -> None:
        async def send_json(message: dict[str, Any]) -> None:
            await socket.send_frame(json.encode(message), WSMsgType.TEXT)

        subscribed_symbols = {
            symbol for channel in request["channels"] for symbol in channel["product_ids"]
        }
        for symbol in sorted(subscribed_symbols.difference(self._get_listed_symbols())):
            reason = f"{symbol} is not a valid product"
            return await send_json(
                {"type": "error", "message": "Failed to subscribe", "reason": reason}
            )
        sent_until, faults, last_ids = self.clock.now(), self.faults, {}
        await send_json({"type": "subscriptions", "channels": request["channels"]})
        for trade in self.get_trades(sent_until - self.market.block_length, sent_until)[-1:]:
            await send_json(self._build_match_message(trade) | {"type": "last_match"})
        last_heartbeat_time = 0.0
        while True:
            await asyncio.sleep(SEND_INTERVAL_SECONDS)
            trades = self.get_trades(sent_until, sent_until := self.clock.now())
            for match in map(self._build_match_message, [] if faults.silent else trades):
                symbol, trade_id = match["product_id"], match["trade_id"]
                if symbol in subscribed_symbols and symbol not in faults.muted_symbols:
                    last_ids[symbol] = trade_id
                    is_dropped = faults.drop_interval and trade_id % faults.drop_interval == 0
                    for _ in range(0 if is_dropped else 1 + faults.repeat_trades):
                        await send_json(match)
            if (
                faults.send_heartbeats
                and not faults.silent
                and time.monotonic() - last_heartbeat_time >= 1
            ):
                last_heartbeat_time = time.monotonic()
                heartbeat = {"type": "heartbeat", "time": _to_datetime(sent_until)}
                for symbol in subscribed_symbols:
                    await send_json(
                        heartbeat | {"product_id": symbol, "last_trade_id": last_ids.get(symbol, 0)}
                    )

    def _build_match_message(self, trade: tuple[int, int, float, int]) -> dict[str, Any]:
        timestamp, symbol_index, price, trade_id = trade
        return {
            "type": "match",
            "trade_id": trade_id,
            "product_id": self.market.symbols[symbol_index],
            "price": repr(price),
            "size": "1",
            "side": "buy",
            "time": _to_datetime(timestamp),
        }


def _to_datetime(timestamp: int) -> datetime:
    return _UNIX_EPOCH + timedelta(microseconds=timestamp // 1_000)


def _create_response(body: Any, status: int = 200) -> web.Response:
    return web.Response(body=json.encode(body), status=status, content_type="application/json")
