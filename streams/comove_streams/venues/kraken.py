"""Kraken spot: the REST protocol and version 2 of the WebSocket protocol."""

from collections.abc import Sequence
from datetime import datetime
from itertools import batched
from typing import Annotated, Any

from msgspec import Meta, Struct, json

from comove_streams.times import DAY, HOUR, MINUTE, SECOND
from comove_streams.venues.base import (
    Candle,
    ControlEvent,
    ErrorEvent,
    FetchJson,
    FrameBuffer,
    RequestRejectedError,
    RetryableError,
    Subscribed,
    Venue,
    parse_traded_value,
    seconds_to_timestamp,
)

SYMBOLS_PER_MESSAGE = 50
RATE_LIMIT_DELAY_SECONDS = 5.0
# REST uses legacy asset names, which the WebSocket API rejects.
_WEBSOCKET_ASSET_NAMES = {"XBT": "BTC", "XDG": "DOGE"}
_REST_ASSET_NAMES = {value: key for key, value in _WEBSOCKET_ASSET_NAMES.items()}


class _KrakenItem(Struct, gc=False):
    symbol: str = ""
    price: float = 0.0
    trade_id: int = -1
    timestamp: Annotated[datetime, Meta(tz=True)] | None = None


class _KrakenMessage(Struct, gc=False):
    channel: str = ""
    type: str = ""
    data: list[_KrakenItem] = []
    method: str = ""
    success: bool = True
    error: str = ""
    symbol: str = ""


_decode_frame = json.Decoder(_KrakenMessage, strict=False).decode


class Kraken(Venue):
    name = "kraken"
    ws_url = "wss://ws.kraken.com/v2"
    rest_url = "https://api.kraken.com"
    quote = "USD"
    has_sequential_ids = True
    reconnect_delay_seconds = 5.0
    keep_alive = ('{"method":"ping"}', 25.0)
    requests_per_second = 0.9
    candle_lengths = (MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, 4 * HOUR, DAY)
    candles_per_page = 720
    max_candle_history = 720

    def build_subscriptions(self, symbols: Sequence[str]) -> list[str]:
        params = {"channel": "trade", "snapshot": False}
        return [
            json.encode({"method": "subscribe", "params": params | {"symbol": batch}}).decode()
            for batch in batched(symbols, SYMBOLS_PER_MESSAGE, strict=False)
        ]

    def count_expected_acks(self, symbols: Sequence[str]) -> int:
        return len(symbols)

    def parse_frame(self, frame: bytes, buffer: FrameBuffer) -> ControlEvent:
        message = _decode_frame(frame)
        if message.channel == "trade":
            if message.type == "snapshot":
                buffer.drops["replayed"] += len(message.data)
                return None
            for trade in message.data:
                if trade.timestamp is None:
                    raise ValueError(f"a trade of {trade.symbol!r} has no timestamp")
                time = seconds_to_timestamp(trade.timestamp.timestamp())
                buffer.rows.append((trade.symbol, time, trade.price, trade.trade_id))
        elif message.channel == "heartbeat":
            buffer.has_heartbeat = True
        elif message.error or not message.success:
            symbol_suffix = "" if message.symbol in message.error else f" ({message.symbol})"
            return ErrorEvent(message.error + symbol_suffix)
        elif message.method == "subscribe":
            return Subscribed()
        return None

    def check_response(self, body: Any) -> None:
        # Entries that start with W are warnings.
        errors = ", ".join(error for error in body["error"] if error.startswith("E"))
        if "Too many" in errors or "Rate limit" in errors or "Throttled" in errors:
            raise RetryableError(f"kraken returned {errors}", RATE_LIMIT_DELAY_SECONDS)
        if "EService" in errors or "Internal" in errors:
            raise RetryableError(f"kraken returned {errors}")
        if errors:
            raise RequestRejectedError(f"kraken returned {errors}")

    async def fetch_clock(self, fetch_json: FetchJson) -> int:
        return int((await fetch_json("/0/public/Time"))["result"]["unixtime"]) * SECOND

    async def fetch_traded_values(self, fetch_json: FetchJson) -> dict[str, float]:
        pairs = (await fetch_json("/0/public/AssetPairs"))["result"]
        tickers = (await fetch_json("/0/public/Ticker"))["result"]
        values = {}
        for key, pair in pairs.items():
            if "wsname" in pair and pair.get("status", "online") in ("online", "limit_only"):
                base, quote = (
                    _WEBSOCKET_ASSET_NAMES.get(name, name) for name in pair["wsname"].split("/")
                )
                ticker = tickers.get(key) if quote == self.quote else None
                values[f"{base}/{quote}"] = parse_traded_value(ticker, ["v", 1], ["p", 1])
        return values

    async def fetch_candles(
        self, fetch_json: FetchJson, symbols: Sequence[str], length: int, start: int, end: int
    ) -> list[Candle]:
        (symbol,) = symbols
        params = {
            "pair": "".join(_REST_ASSET_NAMES.get(name, name) for name in symbol.split("/")),
            "interval": length // MINUTE,
            # The response does not always include the candle that opens at `since`.
            "since": (start - length) // SECOND,
        }
        result = (await fetch_json("/0/public/OHLC", params))["result"]
        # The key of the rows is a third name for the pair, so it cannot be looked up.
        (rows,) = (rows for key, rows in result.items() if key != "last")
        return [
            (symbol, int(row[0]) * SECOND, float(row[4]), float(row[6]), float(row[1]))
            for row in rows
        ]
