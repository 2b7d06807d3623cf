"""Mock servers for the crypto venues, written from their documentation."""

import json
import time
from collections import defaultdict

from comove_streams.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, parse_duration
from tests.support.venues.server import MockVenueServer, RateLimit, create_response
from tests.support.venues.tape import format_iso, parse_iso


def get_unix_time(unit):
    return time.time_ns() // unit


def to_strings(*values):
    return [str(value) for value in values]


class CoinbaseServer(MockVenueServer):
    symbol_format = "{}-USD"
    request_limit, connection_limit, message_limit = (10, 1), (8, 1), (100, 1)

    def create_throttle_response(self):
        return create_response({"message": "Public rate limit exceeded"}, 429)

    def handle_request(self, path, query):
        match path.split("/")[1:]:
            case ["time"]:
                return {"epoch": time.time()}
            case ["products"]:
                return [{"id": symbol, "status": "online"} for symbol in self.traded_values]
            case ["products", "stats"]:
                return {
                    symbol: {"stats_24hour": {"last": "2", "volume": str(value / 2)}}
                    for symbol, value in self.traded_values.items()
                }
            case ["products", symbol, "candles"]:
                length = int(query["granularity"]) * SECOND
                first, last = parse_iso(query["start"]), parse_iso(query["end"])
                if length // MINUTE in (1, 5, 15, 60, 360, 1440) and last - first < 300 * length:
                    rows = self.get_candles(symbol, length, first, last)[::-1]
                    return [
                        [open_time // SECOND, 1, 999, 2, close, volume]
                        for open_time, close, volume in rows
                    ]
        return None

    async def handle_message(self, client, text):
        channels = json.loads(text)["channels"]
        requested = {channel["name"]: set(channel["product_ids"]) for channel in channels}
        for symbol in requested["matches"] & self.delisted:
            reason = f"{symbol} is not a valid product"
            await client.send({"type": "error", "message": "Failed to subscribe", "reason": reason})
            return
        client.channels["trades"] |= requested["matches"]
        await client.send({"type": "subscriptions", "channels": channels})
        (last_match,) = self.build_frames(self.symbols[0], time.time_ns() - DAY, 1.0, 1)
        await client.send(last_match | {"type": "last_match"})

    def build_frames(self, symbol, timestamp, price, trade_id):
        trade = {
            "trade_id": trade_id,
            "product_id": symbol,
            "price": str(price),
            "time": format_iso(timestamp),
        }
        return [{"type": "match", "sequence": 17 * trade_id, "size": "1", "side": "buy"} | trade]


class BinanceServer(MockVenueServer):
    symbol_format, unranked_symbol = "{}USDT", "ETHEUR"
    request_limit, connection_limit, message_limit = (6_000, 60), (300, 300), (5, 1)

    def exceeds_rate_limit(self, path):
        weights = {"/api/v3/exchangeInfo": 20, "/api/v3/ticker/24hr": 80}
        return self._request_limiter.record_use(weights.get(path, 2))

    def create_throttle_response(self):
        return create_response(
            {"code": -1003, "msg": "Too much weight"}, 429, **{"Retry-After": "7"}
        )

    def handle_request(self, path, query):
        match path.removeprefix("/api/v3/"):
            case "time":
                return {"serverTime": get_unix_time(MILLISECOND)}
            case "exchangeInfo":
                rows = [
                    {"symbol": symbol, "status": "TRADING", "quoteAsset": symbol[-4:]}
                    for symbol in self.traded_values
                ]
                return {"symbols": rows}
            case "ticker/24hr":
                return [
                    {"symbol": symbol, "quoteVolume": str(value)}
                    for symbol, value in self.traded_values.items()
                ]
            case "klines" if (limit := int(query.get("limit", 500))) <= 1_000:
                time_range = (int(query[key]) * MILLISECOND for key in ("startTime", "endTime"))
                rows = self.get_candles(
                    query["symbol"], parse_duration(query["interval"]), *time_range, True
                )
                return [
                    [open_time // MILLISECOND, *to_strings(2, 999, 1, close, volume)]
                    for open_time, close, volume in rows[:limit]
                ]
        return None

    async def handle_message(self, client, text):
        request = json.loads(text)
        if self.check_rule(len(text) < 4_096, "a message of over 4 kB"):
            for stream in request["params"]:
                self.check_rule(stream.endswith("usdt@aggTrade"), f"unknown stream {stream}")
                client.channels["trades"].add(stream.partition("@")[0].upper())
            self.check_rule(len(client.channels["trades"]) <= 1_024, "too many streams")
            await client.send({"result": None, "id": request["id"]})

    def build_frames(self, symbol, timestamp, price, trade_id):
        trade = {"s": symbol, "a": trade_id, "p": str(price), "T": timestamp // MILLISECOND}
        event = {"e": "aggTrade", "E": get_unix_time(MILLISECOND), "f": 3 * trade_id} | trade
        return [{"stream": f"{symbol.lower()}@aggTrade", "data": event}]


class KrakenServer(MockVenueServer):
    symbol_format, unranked_symbol = "{}/USD", "ETH/EUR"
    request_limit, connection_limit, idle_timeout_seconds = (1, 1), (1, 5), 60

    def create_throttle_response(self):
        return create_response({"error": ["EGeneral:Too many requests"]})

    def handle_request(self, path, query):
        legacy_names = {
            symbol.replace("BTC", "XBT").replace("DOGE", "XDG"): symbol
            for symbol in self.traded_values
        }
        match path.removeprefix("/0/public/"):
            case "Time":
                result = {"unixtime": get_unix_time(SECOND)}
            case "AssetPairs":
                result = {
                    f"X{symbol}": {"wsname": symbol, "status": "online"} for symbol in legacy_names
                }
            case "Ticker":
                result = {
                    f"X{symbol}": {
                        "v": to_strings(0, self.traded_values[current_name] / 2),
                        "p": to_strings(0, 2),
                    }
                    for symbol, current_name in legacy_names.items()
                }
            case "OHLC" if int(query["interval"]) in (1, 5, 15, 30, 60, 240, 1440):
                symbol = {
                    pair.replace("/", ""): current_name
                    for pair, current_name in legacy_names.items()
                }[query["pair"]]
                length, now = int(query["interval"]) * MINUTE, time.time_ns()
                first = max(int(query["since"]) * SECOND, now - 720 * length) + 1
                rows = [
                    [open_time // SECOND, *to_strings(2, 999, 1, close, 50, volume), volume]
                    for open_time, close, volume in self.get_candles(
                        symbol, length, first, now, include_empty=True
                    )
                ]
                result = {"last": rows[-1][0], f"X{query['pair']}Z": rows}
            case _:
                return None
        return {"error": [], "result": result}

    async def send_initial_message(self, client):
        status = {"system": "online", "connection_id": 2**63 + 5, "version": "2.0.9"}
        await client.send({"channel": "status", "type": "update", "data": [status]})

    async def handle_message(self, client, text):
        request = json.loads(text)
        if request["method"] == "ping":
            await client.send({"method": "pong"})
            return
        self.check_rule(request["params"]["channel"] == "trade", "unknown channel")
        for symbol in request["params"]["symbol"]:
            if symbol in self.symbol_indices and symbol not in self.delisted:
                client.channels["trades"].add(symbol)
                response = {"success": True, "result": {"channel": "trade", "symbol": symbol}}
            else:
                error = f"Currency pair not supported {symbol}"
                response = {"success": False, "error": error, "symbol": symbol}
            await client.send({"method": "subscribe"} | response)

    async def send_periodic_messages(self, client, after, until):
        if client.channels["trades"] and not self.tape.get_trades(after, until):
            await client.send({"channel": "heartbeat"})

    def build_frames(self, symbol, timestamp, price, trade_id):
        trade = {
            "symbol": symbol,
            "price": price,
            "trade_id": trade_id,
            "timestamp": format_iso(timestamp),
        }
        return [{"channel": "trade", "type": "update", "data": [trade | {"qty": 1}]}]


class BybitServer(MockVenueServer):
    symbol_format, unranked_symbol = "{}USDT", "ETHEUR"
    request_limit, connection_limit, idle_timeout_seconds = (600, 5), (500, 300), 20

    def create_throttle_response(self):
        return create_response({"retCode": 10006, "retMsg": "Too many visits!", "result": {}})

    def handle_request(self, path, query):
        match path.removeprefix("/v5/market/"), query.get("category"):
            case "time", _:
                return {"retCode": 0, "result": {"timeNano": str(time.time_ns())}}
            case "instruments-info", "spot":
                rows = [
                    {"symbol": symbol, "status": "Trading", "quoteCoin": symbol[-4:]}
                    for symbol in self.traded_values
                ]
            case "tickers", "spot":
                rows = [
                    {"symbol": symbol, "turnover24h": str(value)}
                    for symbol, value in self.traded_values.items()
                ]
            case "kline", "spot" if (limit := int(query.get("limit", 200))) <= 1_000:
                length = DAY if query["interval"] == "D" else int(query["interval"]) * MINUTE
                time_range = (int(query[key]) * MILLISECOND for key in ("start", "end"))
                rows = self.get_candles(query["symbol"], length, *time_range, True)[::-1][:limit]
                rows = [
                    to_strings(open_time // MILLISECOND, 2, 999, 1, close, volume, close * volume)
                    for open_time, close, volume in rows
                ]
            case _:
                return None
        return {"retCode": 0, "retMsg": "OK", "result": {"list": rows}}

    async def handle_message(self, client, text):
        request = json.loads(text)
        response = {"success": True, "ret_msg": request["op"].replace("ping", "pong")}
        symbols = {topic.removeprefix("publicTrade.") for topic in request.get("args", [])}
        if not self.check_rule(len(symbols) <= 10, "over 10 topics in a message"):
            response = {"success": False, "ret_msg": "args size >10"}
        elif rejected := symbols & self.delisted:
            response = {
                "success": False,
                "ret_msg": f"Invalid symbol :[publicTrade.{rejected.pop()}]",
            }
        elif symbols:
            client.channels["trades"] |= symbols
            topics = [f"publicTrade.{symbol}" for symbol in client.channels["trades"]]
            self.check_rule(len(json.dumps(topics)) <= 21_000, "over 21,000 characters of topics")
        await client.send(response | {"op": request["op"], "req_id": request.get("req_id", "")})

    def build_frames(self, symbol, timestamp, price, trade_id):
        """Return an earlier trade in the same millisecond, the trade and an outlier block trade."""
        trades = [
            {
                "T": timestamp // MILLISECOND,
                "s": symbol,
                "p": str(price * factor),
                "i": trade_key,
                "BT": is_block_trade,
            }
            for factor, trade_key, is_block_trade in (
                (1.01, "f-1", False),
                (1, "a-1", False),
                (0.5, "9", True),
            )
        ]
        return [{"topic": f"publicTrade.{symbol}", "type": "snapshot", "data": trades}]


class OkxServer(MockVenueServer):
    symbol_format = "{}-USDT"
    connection_limit, message_limit, idle_timeout_seconds = (3, 1), (480, 3_600), 30
    max_history_page_size = 300

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self._limiter_by_path = defaultdict(
            lambda: RateLimit(20, 2), {"/api/v5/market/candles": RateLimit(40, 2)}
        )

    def exceeds_rate_limit(self, path):
        return self._limiter_by_path[path].record_use()

    def create_throttle_response(self):
        return create_response({"code": "50011", "msg": "Too Many Requests", "data": []})

    def handle_request(self, path, query):
        match path.removeprefix("/api/v5/"), query.get("instType"):
            case "public/time", _:
                rows = [{"ts": str(get_unix_time(MILLISECOND))}]
            case "public/instruments", "SPOT":
                rows = [
                    {"instId": symbol, "state": "live", "quoteCcy": symbol[-4:]}
                    for symbol in self.traded_values
                ]
            case "market/tickers", "SPOT":
                rows = [
                    {"instId": symbol, "volCcy24h": str(value)}
                    for symbol, value in self.traded_values.items()
                ]
            case "market/candles", _:
                rows = self._get_candle_rows(query, 1_440, 300)
            case "market/history-candles", _:
                rows = self._get_candle_rows(query, 10**5, self.max_history_page_size)
            case _:
                return None
        return {"code": "0", "msg": "", "data": rows}

    def _get_candle_rows(self, query, history_limit, max_count):
        length = {"15m": 15 * MINUTE, "1H": HOUR, "1Dutc": DAY}[query["bar"]]
        now = time.time_ns()
        first = max((int(query["before"]) + 1) * MILLISECOND, now - history_limit * length)
        rows = self.get_candles(
            query["instId"], length, first, int(query["after"]) * MILLISECOND - 1, True
        )
        return [
            to_strings(
                open_time // MILLISECOND,
                2,
                999,
                1,
                close,
                volume,
                0,
                0,
                int(open_time + length <= now),
            )
            for open_time, close, volume in rows[::-1][
                : min(int(query.get("limit", 100)), max_count)
            ]
        ]

    async def handle_message(self, client, text):
        if text == "ping":
            await client.send("pong")
            return
        self.check_rule(len(text) <= 65_536, "over 64 KB in a message")
        for topic in json.loads(text)["args"]:
            if (symbol := topic["instId"]) in self.delisted:
                message = f"Wrong URL or channel:trades,instId:{symbol} doesn't exist."
                await client.send({"event": "error", "code": "60018", "msg": message})
            else:
                client.channels[topic["channel"]].add(symbol)
                await client.send({"event": "subscribe", "arg": topic, "connId": "a1"})

    def build_frames(self, symbol, timestamp, price, trade_id):
        values = to_strings(symbol, 3 * trade_id, price, timestamp // MILLISECOND, 3)
        trade = dict(zip(("instId", "tradeId", "px", "ts", "count"), values, strict=True))
        return [{"arg": {"channel": "trades", "instId": symbol}, "data": [trade | {"seqId": 5}]}]
