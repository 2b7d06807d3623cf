"""Bybit spot: version 5 of the WebSocket and REST protocols."""

from collections.abc import Sequence
from itertools import batched
from typing import Any

from msgspec import Struct, json

from comove_streams.times import DAY, HOUR, MILLISECOND, MINUTE
from comove_streams.types import NO_ID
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

TOPICS_PER_MESSAGE = 10
RATE_LIMIT_DELAY_SECONDS = 5.0
BAN_SECONDS = 600.0
_RATE_LIMIT_CODES = (10006, 10018)
_SERVER_ERROR_CODES = (10000, 10016)
_SPOT_PARAMS = {"category": "spot"}


class _BybitTrade(Struct, gc=False):
    s: str
    T: int
    p: float
    BT: bool = False


class _BybitMessage(Struct, gc=False):
    """A WebSocket message. `type` is ignored, because it is `snapshot` for live trades too."""

    data: list[_BybitTrade] = []
    op: str = ""
    success: bool = True
    ret_msg: str = ""


_decode_frame = json.Decoder(_BybitMessage, strict=False).decode


class Bybit(Venue):
    name = "bybit"
    ws_url = "wss://stream.bybit.com/v5/public/spot"
    rest_url = "https://api.bybit.com"
    quote = "USDT"
    geoblock_advice = (
        "its host for your region (--ws-url, --rest-url), or another venue, as "
        "`comove watch coinbase`"
    )
    # The topics of one connection are limited to 21,000 characters.
    max_symbols = 750
    messages_per_second = 10.0
    keep_alive = ('{"op":"ping"}', 15.0)
    requests_per_second = 40.0
    candle_lengths = (MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, 4 * HOUR, DAY)
    candles_per_page = 1_000

    def build_subscriptions(self, symbols: Sequence[str]) -> list[str]:
        topics = [f"publicTrade.{symbol}" for symbol in symbols]
        return [
            json.encode({"op": "subscribe", "req_id": str(request_id), "args": batch}).decode()
            for request_id, batch in enumerate(batched(topics, TOPICS_PER_MESSAGE, strict=False), 1)
        ]

    def parse_frame(self, frame: bytes, buffer: FrameBuffer) -> ControlEvent:
        message = _decode_frame(frame)
        for trade in message.data:
            if trade.BT:
                # A block trade is negotiated outside the order book.
                buffer.count_excluded_trade()
            else:
                # Trade ids are opaque, but trades arrive in time order.
                buffer.rows.append((trade.s, trade.T * MILLISECOND, trade.p, NO_ID))
        if not message.success:
            return ErrorEvent(message.ret_msg)
        return Subscribed() if message.op == "subscribe" else None

    def check_response(self, body: Any) -> None:
        if code := body["retCode"]:
            error_message = f"bybit returned {body.get('retMsg')} (code {code})"
            if code in _RATE_LIMIT_CODES:
                raise RetryableError(error_message, RATE_LIMIT_DELAY_SECONDS)
            if code in _SERVER_ERROR_CODES:
                raise RetryableError(error_message)
            raise RequestRejectedError(error_message)

    def map_http_error(self, status: int, text: str) -> Exception | None:
        # Only the response body distinguishes a rate-limit ban from a geoblock.
        if status == 403 and "too frequent" in text.lower():
            return RetryableError("bybit banned this IP address for too many requests", BAN_SECONDS)
        return None

    async def fetch_clock(self, fetch_json: FetchJson) -> int:
        return int((await fetch_json("/v5/market/time"))["result"]["timeNano"])

    async def fetch_traded_values(self, fetch_json: FetchJson) -> dict[str, float]:
        instruments = (await fetch_json("/v5/market/instruments-info", _SPOT_PARAMS))["result"][
            "list"
        ]
        tickers = (await fetch_json("/v5/market/tickers", _SPOT_PARAMS))["result"]["list"]
        values = {
            ticker["symbol"]: parse_traded_value(ticker, ["turnover24h"]) for ticker in tickers
        }
        return {
            row["symbol"]: values.get(row["symbol"], 0.0) * (row["quoteCoin"] == self.quote)
            for row in instruments
            if row["status"] == "Trading"
        }

    async def fetch_candles(
        self, fetch_json: FetchJson, symbols: Sequence[str], length: int, start: int, end: int
    ) -> list[Candle]:
        (symbol,) = symbols
        params = {
            "symbol": symbol,
            "interval": "D" if length == DAY else length // MINUTE,
            "start": start // MILLISECOND,
            "end": end // MILLISECOND - 1,
            "limit": self.candles_per_page,
        }
        rows = (await fetch_json("/v5/market/kline", params | _SPOT_PARAMS))["result"]["list"]
        return [
            (symbol, int(row[0]) * MILLISECOND, float(row[4]), float(row[5]), float(row[1]))
            for row in rows
        ]
