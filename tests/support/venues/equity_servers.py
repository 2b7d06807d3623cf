"""Mock servers for the US equity venues, written from their documentation."""

import json
import time
from datetime import date
from urllib.parse import urlencode

import pytest

from comove_streams.times import DAY, MILLISECOND, MINUTE, SECOND
from tests.support.venues.server import MockVenueServer, RateLimit, create_response
from tests.support.venues.tape import (
    HOLIDAYS,
    format_iso,
    parse_iso,
    parse_new_york_time,
    to_datetime,
)

KEY, SECRET = "PKTESTKEY0000", "not-a-real-secret"
KEYS = {"APCA_API_KEY_ID": KEY, "APCA_API_SECRET_KEY": SECRET, "MASSIVE_API_KEY": SECRET}


@pytest.fixture(autouse=True)
def fake_api_keys(monkeypatch):
    """Set fake API keys, so that a developer's real keys are never used."""
    monkeypatch.delenv("POLYGON_API_KEY", raising=False)
    for variable, key in KEYS.items():
        monkeypatch.setenv(variable, key)


class EquityServer(MockVenueServer):
    """Allows one connection, which a half-closed one occupies until `connection_busy_until`."""

    unranked_symbol, has_sessions = "SPY", True
    connection_busy_until = 0.0
    plan = "paid"

    def build_open_field(self, symbol, open_time):
        return {"o": self.tape.get_first_price(self.symbol_indices[symbol], open_time)}

    def is_connection_available(self):
        self.check_rule(len(self.clients) == 1, "two connections at once")
        return time.monotonic() >= self.connection_busy_until

    async def send_periodic_messages(self, client, after, until):
        """Send each bar with a wrong close 1 s after its end, and its revision after 30 s."""
        for lag, is_revision in (SECOND, False), (30 * SECOND, True):
            if (end := (until - lag) // MINUTE * MINUTE) > after - lag:
                channel = client.channels[self.revision_channel if is_revision else "bars"]
                bars = [
                    self.build_bar(self.symbols[index], end - MINUTE, close, is_revision)
                    | self.build_open_field(self.symbols[index], end - MINUTE)
                    for index, close in self.tape.get_closes(end - MINUTE, end).items()
                    if self.symbols[index] in channel
                ]
                if bars:
                    await client.send([bar | {"c": bar["c"] + (not is_revision)} for bar in bars])


class AlpacaServer(EquityServer):
    request_limit = (200, 60)
    revision_channel = "updatedBars"
    plan = "free"

    def create_throttle_response(self):
        return create_response({"message": "too many requests."}, 429)

    def check_credentials(self, request):
        credentials = [request.headers.get(f"APCA-API-{key}") for key in ("KEY-ID", "SECRET-KEY")]
        return (
            None
            if credentials == [KEY, SECRET]
            else create_response({"message": f"forbidden: {credentials}"}, 403)
        )

    def handle_request(self, path, query):
        symbols = sorted(query.get("symbols", "").split(","))
        for symbol in self.delisted.intersection(symbols):
            return create_response({"message": f"invalid symbol: {symbol}"}, 400)
        match path, query.get("feed"):
            case "/v2/clock", _:
                return {"timestamp": to_datetime(time.time_ns()).isoformat()}
            case "/v2/assets", _:
                return [
                    {
                        "symbol": symbol,
                        "name": f"{symbol} Inc.",
                        "exchange": "ARCA" if symbol == "SPY" else "NYSE",
                    }
                    for symbol in self.traded_values
                ]
            case "/v2/stocks/snapshots", "iex" | "sip" | "delayed_sip":
                return {
                    symbol: {"prevDailyBar": {"c": 2, "v": self.traded_values[symbol] / 2}}
                    for symbol in symbols
                }
            case "/v2/stocks/bars", "iex" | "sip" if int(query["limit"]) <= 10_000:
                return self._get_bars_page(symbols, query)
        return None

    def _get_bars_page(self, symbols, query):
        first, last = parse_iso(query["start"]), parse_iso(query["end"])
        if self.plan == "free" and query["feed"] == "sip" and last > time.time_ns() - 15 * MINUTE:
            return create_response(
                {"message": "subscription does not permit querying recent SIP data"}, 403
            )
        minutes = int(query["timeframe"].removesuffix("Min"))
        rows = [
            (symbol, row)
            for symbol in symbols
            for row in self.get_candles(symbol, minutes * MINUTE, first, last)
        ]
        # Return short pages, as if `limit` counted the underlying minute bars.
        offset = int(query.get("page_token", 0))
        next_offset, bars = offset + int(query["limit"]) // minutes, {}
        for symbol, (open_time, close, volume) in rows[offset:next_offset]:
            bars.setdefault(symbol, []).append(
                {"t": format_iso(open_time), "c": close, "v": volume}
                | self.build_open_field(symbol, open_time)
            )
        return {
            "bars": bars,
            "next_page_token": str(next_offset) if next_offset < len(rows) else None,
        }

    async def send_initial_message(self, client):
        await client.send([{"T": "success", "msg": "connected"}])

    async def handle_message(self, client, text):
        request = json.loads(text)
        if (action := request.pop("action")) == "auth":
            response = {"T": "success", "msg": "authenticated"}
            if request != {"key": KEY, "secret": SECRET}:
                response = {"T": "error", "code": 402, "msg": f"auth failed for {text}"}
            elif not self.is_connection_available():
                response = {"T": "error", "code": 406, "msg": "connection limit exceeded"}
            client.is_authenticated = response["T"] == "success"
        elif not self.check_rule(
            action == "subscribe" and client.is_authenticated, "not authenticated"
        ):
            response = {"T": "error", "code": 401, "msg": "not authenticated"}
        elif self.plan == "free" and len(request.get("trades", ())) > 30:
            response = {"T": "error", "code": 405, "msg": "symbol limit exceeded"}
        else:
            self.check_rule(len(text) <= 32_768, "over 32 KiB in a message")
            for channel, symbols in request.items():
                client.channels[channel].update(symbols)
            response = {"T": "subscription"} | {
                channel: sorted(symbols) for channel, symbols in client.channels.items()
            }
        await client.send([response])

    def build_bar(self, symbol, open_time, close, is_revision):
        return {
            "T": "u" if is_revision else "b",
            "S": symbol,
            "c": close,
            "v": 1,
            "t": format_iso(open_time),
        }

    def build_frames(self, symbol, timestamp, price, trade_id):
        """Return a trade that is corrected, then trades that are cancelled or set no price."""

        def build_event(event_type, time_offset, **fields):
            return {
                "T": event_type,
                "S": symbol,
                "x": "V",
                "z": "A",
                "t": format_iso(timestamp + time_offset),
            } | fields

        trades = [
            build_event("t", 0, i=trade_id, p=price * 10, c=[" "]),
            build_event("t", MILLISECOND, i=2**63 + trade_id, p=price * 3, c=[" ", "F"]),
            build_event("t", 2 * MILLISECOND, i=7, p=price / 2, c=[" ", "B"]),
            build_event("t", 3 * MILLISECOND, i=8, p=price / 3, c=["I"]),
        ]
        correction = build_event(
            "c", 0, oi=trade_id, op=price * 10, ci=trade_id + 1, cp=price, cc=[" "]
        )
        return [
            trades,
            [correction, build_event("x", 0, i=2**63 + trade_id, p=price * 3, s=9, a="C")],
        ]


class MassiveServer(EquityServer):
    request_limit = (100, 1)
    revision_channel = "bars"
    history_years = 5

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self._free_plan_limiter = RateLimit(5, 60)

    def create_throttle_response(self):
        return create_response({"status": "ERROR", "error": "Too many requests"}, 429)

    def check_credentials(self, request):
        if (credentials := request.headers.get("Authorization")) != f"Bearer {SECRET}":
            return create_response(
                {"status": "ERROR", "error": f"Unknown API Key {credentials}"}, 401
            )
        if self.plan == "free" and self._free_plan_limiter.record_use():
            self.request_log.append((time.monotonic(), "429"))
            error = "You've exceeded the maximum requests per minute, please wait or upgrade"
            return create_response({"status": "ERROR", "error": error}, 429)
        return None

    def handle_request(self, path, query):
        match path.split("/")[1:]:
            case ["v1", "marketstatus", "now"]:
                return {"serverTime": to_datetime(time.time_ns()).isoformat(timespec="seconds")}
            case ["v3", "reference", "tickers"] if query["type"] == "CS":
                return self._build_page(
                    path, query, [{"ticker": symbol} for symbol in self.symbols], 200
                )
            case ["v2", "aggs", "grouped", "locale", "us", "market", "stocks", day]:
                if self.plan == "free" and parse_new_york_time(day) + DAY > time.time_ns():
                    return _create_plan_error(
                        "Attempted to request today's data before end of day."
                    )
                if date.fromisoformat(day) in HOLIDAYS:
                    return {"status": "OK", "resultsCount": 0}
                values = self.traded_values | {"SpY": 1e12}
                return {
                    "results": [
                        {"T": symbol, "c": 2, "v": value / 2} for symbol, value in values.items()
                    ]
                }
            case ["v2", "aggs", "ticker", symbol, "range", minutes, "minute", first, last]:
                first, last = int(first) * MILLISECOND, int(last) * MILLISECOND
                if last < time.time_ns() - self.history_years * 365 * DAY:
                    return _create_plan_error("Your plan doesn't include this data timeframe.")
                rows = self.get_candles(symbol, int(minutes) * MINUTE, first, last)
                bars = [
                    {"t": open_time // MILLISECOND, "c": close, "v": volume}
                    | self.build_open_field(symbol, open_time)
                    for open_time, close, volume in rows
                ]
                # `limit` counts the underlying minute bars.
                limit = min(int(query.get("limit", 5_000)), 50_000)
                return self._build_page(path, query, bars, limit // int(minutes))
        return None

    def _build_page(self, path, query, rows, page_size):
        offset = int(query.get("cursor", 0))
        page = {"status": "OK"} | ({"results": rows[offset : offset + page_size]} if rows else {})
        if offset + page_size < len(rows):
            # Nothing listens on this port, so the client must ignore the host.
            page["next_url"] = (
                f"http://127.0.0.1:1{path}?{urlencode({**query, 'cursor': offset + page_size})}"
            )
        return page

    async def send_initial_message(self, client):
        await client.send([_build_status("connected", "Connected Successfully")])

    async def handle_message(self, client, text):
        request = json.loads(text)
        if request["action"] == "auth":
            response = _build_status("auth_success", "authenticated")
            if request["params"] != SECRET:
                response = _build_status(
                    "auth_failed", f"authentication failed for {request['params']}"
                )
            elif self.plan == "free":
                response = _build_status(
                    "auth_failed", "Your plan doesn't include websocket access."
                )
            elif not self.is_connection_available():
                message = "You have reached the connection limit for your account."
                response = _build_status("max_connections", message)
            client.is_authenticated = response["status"] == "auth_success"
            await client.send([response])
        elif self.check_rule(client.is_authenticated, "not authenticated"):
            topics = request["params"].split(",")
            if self.plan == "starter" and topics[0].startswith("T."):
                await client.send([_build_status("error", "not authorized")])
                return
            for event_type, _, symbol in (topic.partition(".") for topic in topics):
                client.channels[{"T": "trades", "AM": "bars"}[event_type]].add(symbol)
            acks = [_build_status("success", f"subscribed to: {topic}") for topic in topics]
            for frame in acks[:1], acks[1:]:
                await client.send(frame)

    def build_bar(self, symbol, open_time, close, is_revision):
        time_range = {"s": open_time // MILLISECOND, "e": (open_time + MINUTE) // MILLISECOND}
        return {"ev": "AM", "sym": symbol, "c": close, "v": 1, "z": 55} | time_range

    def build_frames(self, symbol, timestamp, price, trade_id):
        """Return the trade, an earlier one, and two that set no price, all in one millisecond."""
        variants = [
            (1, 2, {}),
            (1.01, 1, {"c": [41]}),
            (0.5, 3, {"c": [2]}),
            (2, 4, {"c": [41, 37]}),
        ]
        common_fields = {
            "ev": "T",
            "sym": symbol,
            "i": "71",
            "s": 100,
            "t": timestamp // MILLISECOND,
        }
        return [
            [
                common_fields | {"p": price * factor, "q": 9 * trade_id + sequence} | extra_fields
                for factor, sequence, extra_fields in variants
            ]
        ]


def _build_status(status, message):
    return {"ev": "status", "status": status, "message": message}


def _create_plan_error(message):
    return create_response({"status": "NOT_AUTHORIZED", "message": message}, 403)
