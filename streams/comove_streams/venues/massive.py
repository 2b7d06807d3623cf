"""Massive, formerly Polygon.io: US stocks, as trades or minute bars."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import batched
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from msgspec import Struct, json

from comove_streams.errors import VenueError
from comove_streams.sale_conditions import can_set_price_by_ids
from comove_streams.times import MILLISECOND, MINUTE, datetime_to_timestamp
from comove_streams.types import NO_ID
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

API_KEY_VARIABLE = "MASSIVE_API_KEY"
SYMBOLS_PER_MESSAGE = 500
MINUTES_PER_RESPONSE = 50_000
FREE_REQUESTS_PER_SECOND = 1 / 12.5
RATE_LIMIT_DELAY_SECONDS = 60.0
MAX_CLOSURE_DAYS = 10
_HOST_BY_FEED = {"realtime": "socket", "delayed": "delayed"}
_PLAN_ADVICE = (
    "streaming needs a paid plan, and a smaller one needs --feed delayed or --channel bars"
)
# One such message is "You don't have access real-time data".
_ENTITLEMENT_PHRASES = ("not authorized", "your plan", "have access", "not entitled")
_ERROR_STATUSES = ("error", "auth_timeout", "max_connections", "slow_consumer", "force_disconnect")


class _MassiveEvent(Struct, gc=False):
    """The union of the fields of all event types, under their names on the wire."""

    ev: str
    sym: str = ""
    p: float = 0.0
    o: float = 0.0
    t: int = 0
    q: int = NO_ID
    # The conditions of a trade, or the close of a bar.
    c: list[int] | float | None = None
    # The start of a bar, or the size of a trade.
    s: float = 0.0
    status: str = ""
    message: str = ""


_decode_frame = json.Decoder(list[_MassiveEvent]).decode


class Massive(EquityVenue):
    name = "massive"
    ws_url = "wss://{}.massive.com/stocks"
    rest_url = "https://api.massive.com"
    feeds = tuple(_HOST_BY_FEED)
    channels = ("trades", "bars")
    requests_per_second = 40.0
    # Users report aggregates that are over five minutes behind the trades.
    candle_lag = 8 * MINUTE
    # 70 days of 30-minute candles. With extended hours that is 48,000 minutes, or one response.
    candles_per_page = 3_360

    def __init__(self, options: VenueOptions) -> None:
        super().__init__(options)
        self._key = self.read_api_key(API_KEY_VARIABLE, "POLYGON_API_KEY")
        self.ws_url = options.ws_url or self.ws_url.format(_HOST_BY_FEED[self.feed])

    def build_headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._key}"}

    def build_auth_message(self) -> str:
        return json.encode({"action": "auth", "params": self._key}).decode()

    def build_subscriptions(self, symbols: Sequence[str]) -> list[str]:
        topics = [f"{'AM' if self.bar_length else 'T'}.{symbol}" for symbol in symbols]
        return [
            json.encode({"action": "subscribe", "params": ",".join(batch)}).decode()
            for batch in batched(topics, SYMBOLS_PER_MESSAGE, strict=False)
        ]

    def count_expected_acks(self, symbols: Sequence[str]) -> int:
        return len(symbols)

    def parse_frame(self, frame: bytes, buffer: FrameBuffer) -> ControlEvent:
        ack_count, is_authenticated = 0, False
        for event in _decode_frame(frame):
            event_type, conditions_or_close, status = event.ev, event.c, event.status
            if event_type == "T":
                if isinstance(conditions_or_close, list) and not can_set_price_by_ids(
                    conditions_or_close
                ):
                    buffer.count_excluded_trade()
                else:
                    # `q` orders a ticker's trades, whereas `i` is a counter per exchange.
                    buffer.rows.append((event.sym, event.t * MILLISECOND, event.p, event.q))
            elif event_type == "AM" and isinstance(conditions_or_close, float):
                add_bar(buffer, event.sym, int(event.s) * MILLISECOND, event.o, conditions_or_close)
            elif status == "success":
                ack_count += event.message.count(",") + 1
            elif status == "auth_success":
                is_authenticated = True
            elif status == "auth_failed":
                return create_error_event(
                    event.message, f"check {API_KEY_VARIABLE}; {_PLAN_ADVICE}", is_fatal=True
                )
            elif status in _ERROR_STATUSES:
                if any(word in event.message.lower() for word in _ENTITLEMENT_PHRASES):
                    return create_error_event(event.message, _PLAN_ADVICE, is_fatal=True)
                advice = CONNECTION_LIMIT_ADVICE if status == "max_connections" else None
                return create_error_event(event.message or status, advice, is_fatal=False)
        return Authenticated() if is_authenticated else Subscribed(ack_count) if ack_count else None

    def check_response(self, body: Any) -> None:
        if body.get("status") == "ERROR":
            raise RetryableError("massive returned the status ERROR")

    def map_http_error(self, status: int, text: str) -> Exception | None:
        error_message = f"massive returned HTTP {status} {text}".strip()
        if status == 429:
            # Only the free plan has a per-minute limit, and only this response reveals the plan.
            if "per minute" in text:
                self.requests_per_second = min(self.requests_per_second, FREE_REQUESTS_PER_SECOND)
            return RetryableError(error_message, RATE_LIMIT_DELAY_SECONDS)
        if status == 401:
            return VenueError(f"{error_message}; check {API_KEY_VARIABLE}")
        if status == 403 and "NOT_AUTHORIZED" in text:
            return RequestRejectedError(error_message)
        return None

    async def fetch_clock(self, fetch_json: FetchJson) -> int:
        server_time = (await fetch_json("/v1/marketstatus/now"))["serverTime"]
        return datetime_to_timestamp(datetime.fromisoformat(server_time))

    async def fetch_traded_values(self, fetch_json: FetchJson) -> dict[str, float]:
        """Return traded values, with 0 for funds: they only replicate the returns of stocks."""
        bars = await _fetch_last_daily_bars(fetch_json)
        params = {"market": "stocks", "type": "CS", "active": "true", "limit": 1_000}
        stocks = {
            row["ticker"]
            for row in await _fetch_all_pages(fetch_json, "/v3/reference/tickers", params)
        }
        # Lowercase letters denote preferred shares. Omit them, so that TpC cannot match TPC.
        return dict.fromkeys(stocks, 0.0) | {
            bar["T"]: parse_traded_value(bar, ["c"], ["v"]) * (bar["T"] in stocks)
            for bar in bars
            if bar["T"].isupper()
        }

    async def fetch_candles(
        self, fetch_json: FetchJson, symbols: Sequence[str], length: int, start: int, end: int
    ) -> list[Candle]:
        (symbol,) = symbols
        range_path = f"{length // MINUTE}/minute/{start // MILLISECOND}/{end // MILLISECOND - 1}"
        params = {"adjusted": "true", "sort": "asc", "limit": MINUTES_PER_RESPONSE}
        try:
            bars = await _fetch_all_pages(
                fetch_json, f"/v2/aggs/ticker/{quote(symbol, '')}/range/{range_path}", params
            )
        except RequestRejectedError as error:
            if not _is_outside_plan(error):
                raise
            return []
        return [
            (symbol, int(bar["t"]) * MILLISECOND, float(bar["c"]), float(bar["v"]), float(bar["o"]))
            for bar in bars
        ]


async def _fetch_last_daily_bars(fetch_json: FetchJson) -> list[Any]:
    """Return every ticker's daily bar for the most recent completed session."""
    today = datetime.fromtimestamp(time.time(), UTC).date()
    for days_ago in range(1, MAX_CLOSURE_DAYS):
        if (day := today - timedelta(days_ago)).weekday() < 5:
            try:
                if bars := await _fetch_all_pages(
                    fetch_json, f"/v2/aggs/grouped/locale/us/market/stocks/{day}"
                ):
                    return bars
            except RequestRejectedError as error:
                if not _is_outside_plan(error):
                    raise
    raise RequestRejectedError(f"massive has no daily bars of the last {MAX_CLOSURE_DAYS} days")


async def _fetch_all_pages(
    fetch_json: FetchJson, path: str, params: dict[str, Any] | None = None
) -> list[Any]:
    results: list[Any] = []
    while True:
        page = await fetch_json(path, params)
        results += page.get("results") or []
        if not page.get("next_url"):
            return results
        # Ignore the host in `next_url`, so that the API key is sent only to the configured host.
        next_url = urlsplit(page["next_url"])
        next_request = f"/{next_url.path.lstrip('/')}", dict(parse_qsl(next_url.query))
        if next_request == (path, params):
            raise RetryableError("massive returned the same next_url twice")
        path, params = next_request


def _is_outside_plan(error: RequestRejectedError) -> bool:
    """Return whether the plan excludes the period: too old, or today on the free plan."""
    return "timeframe" in str(error) or "before end of day" in str(error)
