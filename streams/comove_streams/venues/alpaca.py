"""Alpaca: US stocks, as minute bars (unlimited symbols on every plan) or trades."""

import asyncio
import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from itertools import batched
from typing import Any

from msgspec import Struct, json

from comove_streams.errors import VenueError
from comove_streams.sale_conditions import can_set_price
from comove_streams.times import MAX_TIMESTAMP, MINUTE, SECOND, datetime_to_timestamp, format_time
from comove_streams.types import TradeAmendment
from comove_streams.venues.base import (
    Authenticated,
    Candle,
    ControlEvent,
    FetchJson,
    FrameBuffer,
    RequestRejectedError,
    RetryableError,
    Subscribed,
    VenueOptions,
    parse_traded_value,
)
from comove_streams.venues.equities import (
    CONNECTION_LIMIT_ADVICE,
    EquityVenue,
    add_bar,
    create_error_event,
)

API_KEY_VARIABLE = "APCA_API_KEY_ID"
API_SECRET_VARIABLE = "APCA_API_SECRET_KEY"
SYMBOLS_PER_MESSAGE = 1_000
# Limits the URL to 8 kB.
SYMBOLS_PER_SNAPSHOT = 1_000
BARS_PER_RESPONSE = 10_000
# Two such delays exceed the one-minute window of the rate limit.
RATE_LIMIT_DELAY_SECONDS = 31.0
_CHECK_KEY_ADVICE = f"check {API_KEY_VARIABLE} and {API_SECRET_VARIABLE}"
_FATAL_ERROR_ADVICE = {
    400: "check the spelling of the symbols",
    402: _CHECK_KEY_ADVICE,
    405: "your plan allows fewer symbols for trades, so use --channel bars",
    408: "enable market data for the account",
    409: "your plan lacks this feed, so use --feed iex",
    410: "this feed lacks the channel",
}
_CONNECTION_LIMIT_CODE = 406
# The API does not flag funds. Nearly all are listed on these exchanges or match this pattern.
_FUND_EXCHANGES = ("ARCA", "NYSEARCA", "BATS")
_FUND_NAME_PATTERN = re.compile(
    r"\b(ETF|ETNs?|Fund|ProShares|Direxion|iShares|SPDR|QQQ)\b", re.IGNORECASE
)
_TICKER_PATTERN = re.compile(r"[A-Z]+(\.[A-Z]+)*")


class _AlpacaEvent(Struct, gc=False):
    """The union of the fields of all event types, under their names on the wire."""

    T: str
    S: str = ""
    t: str = ""
    p: float = 0.0
    i: int | str = 0
    z: str = ""
    o: float = 0.0
    # The conditions of a trade, or the close of a bar.
    c: list[str] | float | None = None
    oi: int = 0
    op: float = 0.0
    ci: int = 0
    cp: float = 0.0
    cc: list[str] | None = None
    code: int = 0
    msg: str = ""


_decode_frame = json.Decoder(list[_AlpacaEvent]).decode


class Alpaca(EquityVenue):
    name = "alpaca"
    rest_url = "https://data.alpaca.markets"
    ws_url = "wss://stream.data.alpaca.markets"
    feeds = ("iex", "sip", "delayed_sip")
    channels = ("bars", "trades")
    requests_per_second = 3.0
    candles_per_page = 1_440
    symbols_per_page = 100

    def __init__(self, options: VenueOptions) -> None:
        super().__init__(options)
        self._key = self.read_api_key(API_KEY_VARIABLE)
        self._secret = self.read_api_key(API_SECRET_VARIABLE)
        self.ws_url = options.ws_url or f"{self.ws_url}/v2/{self.feed}"
        self.sends_amendments = self.channel == "trades"
        # The key of a paper account is valid only on the paper trading host.
        host = "paper-api" if self._key.startswith("PK") else "api"
        self._trading_url = self.rest_url if options.rest_url else f"https://{host}.alpaca.markets"

    def build_headers(self) -> dict[str, str]:
        return {"APCA-API-KEY-ID": self._key, "APCA-API-SECRET-KEY": self._secret}

    def build_auth_message(self) -> str:
        return json.encode({"action": "auth", "key": self._key, "secret": self._secret}).decode()

    def build_subscriptions(self, symbols: Sequence[str]) -> list[str]:
        channels = ("trades",) if self.sends_amendments else ("bars", "updatedBars")
        return [
            json.encode({"action": "subscribe"} | dict.fromkeys(channels, batch)).decode()
            for batch in batched(symbols, SYMBOLS_PER_MESSAGE, strict=False)
        ]

    def parse_frame(self, frame: bytes, buffer: FrameBuffer) -> ControlEvent:
        control_event: ControlEvent = None
        for event in _decode_frame(frame):
            event_type, conditions_or_close = event.T, event.c
            if event_type == "t":
                if isinstance(conditions_or_close, list) and not can_set_price(
                    conditions_or_close, event.z
                ):
                    buffer.count_excluded_trade()
                else:
                    # Trade ids are uint64 and may overflow an int64 column.
                    buffer.rows.append(
                        (event.S, _parse_timestamp(event.t), event.p, int(event.i) % MAX_TIMESTAMP)
                    )
            elif event_type in ("b", "u") and isinstance(conditions_or_close, float):
                add_bar(buffer, event.S, _parse_timestamp(event.t), event.o, conditions_or_close)
            elif event_type == "x":
                buffer.amendments.append(
                    TradeAmendment(event.S, event.p, int(event.i) % MAX_TIMESTAMP)
                )
            elif event_type == "c":
                is_eligible = can_set_price(event.cc or (), event.z)
                corrected = (event.cp, event.ci % MAX_TIMESTAMP) if is_eligible else None
                buffer.amendments.append(
                    TradeAmendment(event.S, event.op, event.oi % MAX_TIMESTAMP, corrected)
                )
            elif event_type == "subscription":
                control_event = Subscribed()
            elif event_type == "success" and event.msg == "authenticated":
                control_event = Authenticated()
            elif event_type == "error":
                advice = (
                    CONNECTION_LIMIT_ADVICE
                    if event.code == _CONNECTION_LIMIT_CODE
                    else _FATAL_ERROR_ADVICE.get(event.code)
                )
                return create_error_event(
                    f"{event.msg} (code {event.code})", advice, event.code in _FATAL_ERROR_ADVICE
                )
        return control_event

    def map_http_error(self, status: int, text: str) -> Exception | None:
        error_message = f"alpaca returned HTTP {status} {text}".strip()
        if status == 429:
            return RetryableError(error_message, RATE_LIMIT_DELAY_SECONDS)
        if status == 403 and "subscription" in text:
            return VenueError(f"{error_message}; {_FATAL_ERROR_ADVICE[409]}")
        return VenueError(f"{error_message}; {_CHECK_KEY_ADVICE}") if status in (401, 403) else None

    async def fetch_clock(self, fetch_json: FetchJson) -> int:
        return _parse_timestamp((await fetch_json(f"{self._trading_url}/v2/clock"))["timestamp"])

    async def fetch_traded_values(self, fetch_json: FetchJson) -> dict[str, float]:
        """Return traded values, with 0 for funds: they only replicate the returns of stocks."""
        params = {"status": "active", "asset_class": "us_equity"}
        assets = [
            asset
            for asset in await fetch_json(f"{self._trading_url}/v2/assets", params)
            if asset["exchange"] != "OTC" and _TICKER_PATTERN.fullmatch(asset["symbol"])
        ]
        stocks = [
            asset["symbol"]
            for asset in assets
            if asset["exchange"] not in _FUND_EXCHANGES
            and not _FUND_NAME_PATTERN.search(asset["name"] or "")
        ]
        values = {asset["symbol"]: 0.0 for asset in assets}
        requests = (
            _fetch_for_valid_symbols(
                fetch_json, "/v2/stocks/snapshots", list(batch), {"feed": self.feed}
            )
            for batch in batched(stocks, SYMBOLS_PER_SNAPSHOT, strict=False)
        )
        for snapshots in await asyncio.gather(*requests):
            for symbol, snapshot in snapshots.items():
                # Today's bar may cover only minutes, so use the larger of two days.
                values[symbol] = max(
                    parse_traded_value(snapshot, [key, "c"], [key, "v"])
                    for key in ("dailyBar", "prevDailyBar")
                )
        return values

    async def fetch_candles(
        self, fetch_json: FetchJson, symbols: Sequence[str], length: int, start: int, end: int
    ) -> list[Candle]:
        params = {
            "timeframe": f"{length // MINUTE}Min",
            "start": format_time(start),
            "end": format_time(end - SECOND),
            "limit": BARS_PER_RESPONSE,
            # Every plan can read SIP history that is older than 15 minutes.
            "feed": self.feed.removeprefix("delayed_"),
            "adjustment": "split",
        }
        requested_symbols, candles = list(symbols), []
        while True:
            page = await _fetch_for_valid_symbols(
                fetch_json, "/v2/stocks/bars", requested_symbols, params
            )
            candles += [
                (
                    symbol,
                    _parse_timestamp(bar["t"]),
                    float(bar["c"]),
                    float(bar["v"]),
                    float(bar["o"]),
                )
                for symbol, bars in (page.get("bars") or {}).items()
                for bar in bars or ()
            ]
            # A short or empty page is not necessarily the last.
            if not (token := page.get("next_page_token")):
                return candles
            if token == params.get("page_token"):
                raise RetryableError("alpaca returned the same next_page_token twice")
            params["page_token"] = token


async def _fetch_for_valid_symbols(
    fetch_json: FetchJson, path: str, symbols: list[str], params: dict[str, Any]
) -> Any:
    """Fetch `path`. One invalid symbol fails the request, so remove it from `symbols` and retry."""
    while True:
        try:
            return await fetch_json(path, params | {"symbols": ",".join(symbols)})
        except RequestRejectedError as error:
            match = re.search(r'invalid symbol: ([^"\s]+)', str(error))
            if not match or match[1] not in symbols or len(symbols) == 1:
                raise
            symbols.remove(match[1])


def _parse_timestamp(text: str) -> int:
    """Parse RFC 3339 to the nanosecond. Rounding could move a trade into the next block."""
    if text[-1] != "Z":
        return datetime_to_timestamp(datetime.fromisoformat(text))
    return _parse_whole_seconds(text[:19]) + int(text[20:-1].ljust(9, "0")[:9])


@lru_cache(4_096)
def _parse_whole_seconds(text: str) -> int:
    return datetime_to_timestamp(datetime.fromisoformat(f"{text}Z"))
