"""OKX spot: version 5 of the WebSocket and REST protocols."""

import time
from collections.abc import Sequence
from itertools import batched
from typing import Any

from msgspec import Struct, json

from comove_streams.times import DAY, HOUR, MILLISECOND, MINUTE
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
)

SYMBOLS_PER_MESSAGE = 250
RATE_LIMIT_DELAY_SECONDS = 2.0
MAX_AGGREGATED_TRADES = 10_000
# `/candles` serves the latest 1,440 candles, and publishes them before `/history-candles` does.
RECENT_CANDLE_COUNT = 1_000
# `/history-candles` used to cap pages at this size, so a page of this size may be truncated.
LEGACY_PAGE_SIZE = 100
_RATE_LIMIT_CODE = "50011"
_SERVER_ERROR_CODES = ("50001", "50004", "50013", "50026")
_SERVICE_UPGRADE_CODE = "64008"
_INVALID_REQUEST_CODE = "60012"
_SPOT_PARAMS = {"instType": "SPOT"}
# The bar `1D` starts at midnight in Hong Kong.
_BAR_NAMES = {
    MINUTE: "1m",
    5 * MINUTE: "5m",
    15 * MINUTE: "15m",
    30 * MINUTE: "30m",
    HOUR: "1H",
    4 * HOUR: "4H",
    DAY: "1Dutc",
}


class _OkxTrade(Struct, gc=False, rename="camel"):
    inst_id: str = ""
    trade_id: int = -1
    px: float = 0.0
    ts: int = 0
    count: int = 1


class _OkxTopic(Struct, gc=False):
    channel: str = ""


class _OkxMessage(Struct, gc=False):
    arg: _OkxTopic | None = None
    data: list[_OkxTrade] = []
    event: str = ""
    code: str = ""
    msg: str = ""


_decode_frame = json.Decoder(_OkxMessage, strict=False).decode


class Okx(Venue):
    name = "okx"
    ws_url = "wss://ws.okx.com/ws/v5/public"
    rest_url = "https://openapi.okx.com"
    quote = "USDT"
    geoblock_advice = (
        "its hosts for the EEA (--ws-url wss://wseea.okx.com/ws/v5/public --rest-url "
        "https://eea.okx.com) or the US (wsus, us), or another venue, as `comove watch coinbase`"
    )
    has_sequential_ids = True
    keep_alive = ("ping", 20.0)
    requests_per_second = 9.0
    candle_lengths = tuple(_BAR_NAMES)
    candles_per_page = 300

    def build_subscriptions(self, symbols: Sequence[str]) -> list[str]:
        topics = (
            [{"channel": "trades", "instId": symbol} for symbol in batch]
            for batch in batched(symbols, SYMBOLS_PER_MESSAGE, strict=False)
        )
        return [json.encode({"op": "subscribe", "args": batch}).decode() for batch in topics]

    def count_expected_acks(self, symbols: Sequence[str]) -> int:
        return len(symbols)

    def parse_frame(self, frame: bytes, buffer: FrameBuffer) -> ControlEvent:
        if frame == b"pong":
            return None
        message = _decode_frame(frame)
        if message.arg and message.arg.channel == "trades":
            for trade in message.data:
                timestamp, last_id = trade.ts * MILLISECOND, trade.trade_id
                # One item aggregates `count` trades. Emit each id, or they would count as lost.
                trade_count = min(trade.count or 1, MAX_AGGREGATED_TRADES)
                for trade_id in range(last_id - trade_count + 1, last_id + 1):
                    buffer.rows.append((trade.inst_id, timestamp, trade.px, trade_id))
            if message.event == "subscribe":
                return Subscribed()
        if message.event == "error" or message.code == _SERVICE_UPGRADE_CODE:
            is_fatal = message.code == _INVALID_REQUEST_CODE
            return ErrorEvent(f"{message.msg} (code {message.code})", is_fatal)
        return None

    def check_response(self, body: Any) -> None:
        if (code := str(body["code"])) != "0":
            error_message = f"okx returned {body.get('msg')} (code {code})"
            if code == _RATE_LIMIT_CODE:
                raise RetryableError(error_message, RATE_LIMIT_DELAY_SECONDS)
            if code in _SERVER_ERROR_CODES:
                raise RetryableError(error_message)
            raise RequestRejectedError(error_message)

    def map_http_error(self, status: int, text: str) -> Exception | None:
        if status == 429:
            return RetryableError(f"okx returned HTTP 429 {text}", RATE_LIMIT_DELAY_SECONDS)
        return None

    async def fetch_clock(self, fetch_json: FetchJson) -> int:
        return int((await fetch_json("/api/v5/public/time"))["data"][0]["ts"]) * MILLISECOND

    async def fetch_traded_values(self, fetch_json: FetchJson) -> dict[str, float]:
        instruments = (await fetch_json("/api/v5/public/instruments", _SPOT_PARAMS))["data"]
        tickers = (await fetch_json("/api/v5/market/tickers", _SPOT_PARAMS))["data"]
        values = {ticker["instId"]: parse_traded_value(ticker, ["volCcy24h"]) for ticker in tickers}
        return {
            row["instId"]: values.get(row["instId"], 0.0) * (row["quoteCcy"] == self.quote)
            for row in instruments
            if row["state"] == "live"
        }

    async def fetch_candles(
        self, fetch_json: FetchJson, symbols: Sequence[str], length: int, start: int, end: int
    ) -> list[Candle]:
        (symbol,) = symbols
        is_recent = time.time_ns() - start < RECENT_CANDLE_COUNT * length
        path = "/api/v5/market/candles" if is_recent else "/api/v5/market/history-candles"
        params = {"instId": symbol, "bar": _BAR_NAMES[length], "limit": self.candles_per_page}
        candles: list[Candle] = []
        while end > start:
            # `after` means older and `before` newer, and both are exclusive.
            range_params = {"after": end // MILLISECOND, "before": start // MILLISECOND - 1}
            rows = (await fetch_json(path, params | range_params))["data"]
            for row in rows:
                # An unconfirmed candle gets no volume, so that it sets no price.
                volume = 0.0 if row[-1] == "0" else float(row[5])
                open_time = int(row[0]) * MILLISECOND
                candles.append((symbol, open_time, float(row[4]), volume, float(row[1])))
            if len(rows) != LEGACY_PAGE_SIZE:
                break
            end = min(end - length, *(int(row[0]) * MILLISECOND for row in rows))
        return candles
