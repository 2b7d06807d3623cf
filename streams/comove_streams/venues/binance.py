"""Binance spot: WebSocket and REST protocols."""

from collections.abc import Sequence
from itertools import batched
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct, json

from comove_streams.times import DAY, HOUR, MILLISECOND, MINUTE, format_duration
from comove_streams.venues.base import (
    Candle,
    ControlEvent,
    ErrorEvent,
    FetchJson,
    FrameBuffer,
    Subscribed,
    Venue,
    VenueOptions,
    parse_traded_value,
)

# Messages over about 4 kB have been observed to get no response.
STREAMS_PER_MESSAGE = 100
# Binance.US allows one fifth of the request weight of the global hosts.
US_REQUESTS_PER_SECOND = 8.0
# An unknown property, an invalid value, request or JSON, and too many subscriptions.
_INVALID_REQUEST_CODES = range(5)


class _BinanceEvent(Struct, gc=False):
    """An event, or the envelope in which `/stream` sends one."""

    e: str = ""
    s: str = ""
    p: float = 0.0
    T: int = 0
    t: int = -1
    a: Any = -1
    data: _BinanceEvent | None = None


_decode_frame = json.Decoder(_BinanceEvent, strict=False).decode


class Binance(Venue):
    name = "binance"
    ws_url = "wss://stream.binance.com:9443/stream"
    rest_url = "https://api.binance.com"
    quote = "USDT"
    geoblock_advice = (
        "its hosts for market data (--ws-url wss://data-stream.binance.vision/stream "
        "--rest-url https://data-api.binance.vision), or another market, as `comove watch coinbase`"
    )
    max_symbols = 1_024
    has_sequential_ids = True
    reconnect_delay_seconds = 2.0
    # A request has a weight of 2, so this uses under half of the limit of 6,000 per minute.
    requests_per_second = 20.0
    candle_lengths = (MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, 4 * HOUR, DAY)
    candles_per_page = 1_000

    def __init__(self, options: VenueOptions) -> None:
        if (urlsplit(options.rest_url or "").hostname or "").endswith("binance.us"):
            self.requests_per_second = US_REQUESTS_PER_SECOND
        super().__init__(options)

    def build_subscriptions(self, symbols: Sequence[str]) -> list[str]:
        streams = [f"{symbol.lower()}@aggTrade" for symbol in symbols]
        return [
            json.encode({"method": "SUBSCRIBE", "params": batch, "id": request_id}).decode()
            for request_id, batch in enumerate(
                batched(streams, STREAMS_PER_MESSAGE, strict=False), 1
            )
        ]

    def parse_frame(self, frame: bytes, buffer: FrameBuffer) -> ControlEvent:
        message = _decode_frame(frame)
        event = message.data or message
        if event.e == "aggTrade":
            buffer.rows.append((event.s, event.T * MILLISECOND, event.p, int(event.a)))
        elif event.e == "trade":
            buffer.rows.append((event.s, event.T * MILLISECOND, event.p, event.t))
        elif event.e == "serverShutdown":
            return ErrorEvent("the server is shutting down")
        elif not event.e and not message.data:
            response = json.decode(frame)
            error = response.get("error", response)
            if "code" in error:
                is_fatal = error["code"] in _INVALID_REQUEST_CODES
                return ErrorEvent(f"{error.get('msg')} (code {error['code']})", is_fatal)
            if "result" in response:
                return Subscribed()
        return None

    async def fetch_clock(self, fetch_json: FetchJson) -> int:
        return int((await fetch_json("/api/v3/time"))["serverTime"]) * MILLISECOND

    async def fetch_traded_values(self, fetch_json: FetchJson) -> dict[str, float]:
        instruments = (await fetch_json("/api/v3/exchangeInfo", cost=10))["symbols"]
        tickers = await fetch_json("/api/v3/ticker/24hr", cost=40)
        values = {
            ticker["symbol"]: parse_traded_value(ticker, ["quoteVolume"]) for ticker in tickers
        }
        return {
            row["symbol"]: values.get(row["symbol"], 0.0) * (row["quoteAsset"] == self.quote)
            for row in instruments
            if row["status"] == "TRADING"
        }

    async def fetch_candles(
        self, fetch_json: FetchJson, symbols: Sequence[str], length: int, start: int, end: int
    ) -> list[Candle]:
        (symbol,) = symbols
        params = {
            "symbol": symbol,
            "interval": format_duration(length),
            "startTime": start // MILLISECOND,
            "endTime": end // MILLISECOND - 1,
            "limit": self.candles_per_page,
        }
        rows = await fetch_json("/api/v3/klines", params)
        return [
            (symbol, int(row[0]) * MILLISECOND, float(row[4]), float(row[5]), float(row[1]))
            for row in rows
        ]
