"""Coinbase Exchange: WebSocket and REST protocols. It needs no API key and has no geoblock."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct, json

from comove_streams.feed import Clock
from comove_streams.times import DAY, HOUR, MINUTE, SECOND, format_time
from comove_streams.venues.base import (
    Candle,
    ControlEvent,
    ErrorEvent,
    FetchJson,
    FrameBuffer,
    RequestRejectedError,
    Subscribed,
    Venue,
    parse_traded_value,
    seconds_to_timestamp,
)


class _CoinbaseMessage(Struct, gc=False):
    type: str
    product_id: str = ""
    price: float = 0.0
    time: Annotated[datetime, Meta(tz=True)] | None = None
    trade_id: int = -1
    last_trade_id: int = 0


_decode_frame = json.Decoder(_CoinbaseMessage, strict=False).decode


class Coinbase(Venue):
    name = "coinbase"
    ws_url = "wss://ws-feed.exchange.coinbase.com"
    rest_url = "https://api.exchange.coinbase.com"
    quote = "USD"
    geoblock_advice = "another venue, as `comove watch kraken`"
    has_sequential_ids = True
    requests_per_second = 9.0
    # Users report candles that are one to seven minutes behind the trades.
    candle_lag = 8 * MINUTE
    candle_lengths = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY)
    candles_per_page = 300

    def build_subscriptions(self, symbols: Sequence[str]) -> list[str]:
        channels = [{"name": name, "product_ids": symbols} for name in ("matches", "heartbeat")]
        return [json.encode({"type": "subscribe", "channels": channels}).decode()]

    def parse_frame(self, frame: bytes, buffer: FrameBuffer) -> ControlEvent:
        message = _decode_frame(frame)
        event_type = message.type
        if event_type == "match" and message.time:
            time = seconds_to_timestamp(message.time.timestamp())
            buffer.rows.append((message.product_id, time, message.price, message.trade_id))
        elif event_type == "heartbeat":
            buffer.has_heartbeat = True
            buffer.last_ids[message.product_id] = message.last_trade_id
            if message.time:
                buffer.watermark = seconds_to_timestamp(message.time.timestamp())
        elif event_type == "last_match":
            buffer.drops["replayed"] += 1
        elif event_type == "subscriptions":
            if any(channel["name"] == "matches" for channel in json.decode(frame)["channels"]):
                return Subscribed()
        elif event_type == "error":
            error = json.decode(frame)
            return ErrorEvent(f"{error.get('message')}: {error.get('reason')}")
        return None

    async def fetch_clock(self, fetch_json: FetchJson) -> Clock | int:
        response = await fetch_json("/time")
        # Only `SimulatedExchange` sends this key.
        if simulation := response.get("simulation"):
            return Clock(simulation["epoch"], simulation["wall"], simulation["speed"], True)
        return seconds_to_timestamp(float(response["epoch"]))

    async def fetch_traded_values(self, fetch_json: FetchJson) -> dict[str, float]:
        products = [
            product
            for product in await fetch_json("/products")
            if product.get("status", "online") == "online" and not product.get("trading_disabled")
        ]
        quoted_symbols = [row["id"] for row in products if row["id"].endswith(f"-{self.quote}")]
        try:
            rows = await fetch_json("/products/stats")
            stats = {name: (row or {}).get("stats_24hour") for name, row in rows.items()}
        except RequestRejectedError, AttributeError:
            stats = {}
        if not any(stats.values()):
            # The endpoint for all products is undocumented, so it may change or be removed.
            responses = await asyncio.gather(
                *(_fetch_product_stats(fetch_json, name) for name in quoted_symbols)
            )
            stats = dict(zip(quoted_symbols, responses, strict=True))
        values = {
            name: parse_traded_value(stats.get(name), ["volume"], ["last"])
            for name in quoted_symbols
        }
        return {product["id"]: 0.0 for product in products} | values

    async def fetch_candles(
        self, fetch_json: FetchJson, symbols: Sequence[str], length: int, start: int, end: int
    ) -> list[Candle]:
        (symbol,) = symbols
        # The `end` parameter is inclusive, and must be after `start`.
        last_open_time = max((end - 1) // length * length, start + length)
        range_params = {"start": format_time(start), "end": format_time(last_open_time)}
        rows = await fetch_json(
            f"/products/{symbol}/candles", {"granularity": length // SECOND} | range_params
        )
        return [
            (symbol, int(row[0]) * SECOND, float(row[4]), float(row[5]), float(row[3]))
            for row in rows
        ]


async def _fetch_product_stats(fetch_json: FetchJson, name: str) -> Any:
    try:
        return await fetch_json(f"/products/{name}/stats")
    except RequestRejectedError:
        return None
