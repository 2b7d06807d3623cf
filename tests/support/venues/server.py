"""The base class of the mock venue servers, which record violations of documented limits."""

import asyncio
import json
import time
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from comove_streams.times import DAY, HOUR
from tests.support.venues.tape import TradeTape, create_tickers


class RateLimit:
    """Allows `max_count` uses within any window of `seconds`."""

    def __init__(self, max_count, seconds):
        self.max_count, self.seconds, self._use_times = max_count, seconds, deque()

    def record_use(self, weight=1):
        """Record `weight` uses, and return whether the limit is exceeded."""
        now = time.monotonic()
        while self._use_times and self._use_times[0] <= now - self.seconds:
            self._use_times.popleft()
        self._use_times.extend([now] * weight)
        return len(self._use_times) > self.max_count


@dataclass(eq=False)
class MockClient:
    socket: web.WebSocketResponse
    message_limiter: RateLimit
    last_message_time: float
    channels: dict = field(default_factory=lambda: defaultdict(set))

    async def send(self, message):
        with suppress(ConnectionError):
            await self.socket.send_str(message if isinstance(message, str) else json.dumps(message))


def create_response(body, status=200, **headers):
    return web.json_response(body, status=status, headers=headers)


class MockVenueServer:
    """Serves a `TradeTape` over WebSocket and REST, as an async context manager.

    `symbols` are ordered by traded value. `unranked_symbol` has the highest value but must not be
    selected by `top`. Subscriptions to `delisted` symbols are rejected. The next `throttle_count`
    requests get a rate-limit response.
    """

    symbol_format = "{}"
    unranked_symbol = "ETH-EUR"
    has_sessions = False
    delay = 0
    # Each limit is (max_count, seconds).
    request_limit = connection_limit = message_limit = (10**6, 1)
    # The longest allowed interval between two messages from a client.
    idle_timeout_seconds = float("inf")

    def __init__(self, symbol_count, history=DAY, future=3 * HOUR, poll_interval=1.0):
        now = time.time_ns()
        self.tape = TradeTape(symbol_count, now - history, now + future, self.has_sessions)
        self.symbols = [
            self.symbol_format.format(ticker) for ticker in create_tickers(symbol_count)
        ]
        self.symbol_indices = {symbol: index for index, symbol in enumerate(self.symbols)}
        self.traded_values = {
            symbol: 1e9 / rank
            for rank, symbol in enumerate([self.unranked_symbol, *self.symbols], 1)
        }
        self.violations, self.request_log, self.clients = [], [], []
        self.delisted, self.throttle_count, self.silent, self.connection_count = set(), 0, False, 0
        self._request_limiter = RateLimit(*self.request_limit)
        self._connection_limiter = RateLimit(*self.connection_limit)
        self._poll_interval = poll_interval

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get("/ws", self._handle_websocket)
        app.router.add_get("/{path:.*}", self._handle_http)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        address = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.ws_url, self.rest_url = f"ws://{address}/ws", f"http://{address}"
        self._publish_task = asyncio.create_task(self._publish_trades())
        return self

    async def __aexit__(self, *_):
        if self._publish_task.done():
            self._publish_task.result()
        self._publish_task.cancel()
        await self._runner.cleanup()

    def check_rule(self, condition, violation):
        """Record `violation` unless `condition` is true, and return `condition`."""
        if not condition:
            self.violations.append(violation)
        return condition

    def exceeds_rate_limit(self, path):
        return self._request_limiter.record_use()

    def check_credentials(self, request):
        """Return an error response if `request` lacks a valid API key."""

    async def send_initial_message(self, client):
        pass

    async def send_periodic_messages(self, client, after, until):
        pass

    def get_candles(self, symbol, length, first, last, include_empty=False):
        rows = self.tape.get_candles(self.symbol_indices[symbol], length, first, last)
        return [row for row in rows if row[2] or include_empty]

    async def _handle_http(self, request):
        self.request_log.append((time.monotonic(), request.path))
        if (error_response := self.check_credentials(request)) is not None:
            return error_response
        if self.throttle_count:
            self.throttle_count -= 1
            return self.create_throttle_response()
        if not self.check_rule(not self.exceeds_rate_limit(request.path), "too many requests"):
            return self.create_throttle_response()
        response = self.handle_request(request.path, request.query)
        if not self.check_rule(response is not None, f"bad request {request.path_qs}"):
            return create_response({"message": "bad request"}, 400)
        return response if isinstance(response, web.Response) else create_response(response)

    async def _handle_websocket(self, request):
        self.check_rule(not self._connection_limiter.record_use(), "too many connections")
        self.connection_count += 1
        socket = web.WebSocketResponse(timeout=0.1, autoping=False)
        await socket.prepare(request)
        self.clients.append(
            client := MockClient(socket, RateLimit(*self.message_limit), time.monotonic())
        )
        try:
            await self.send_initial_message(client)
            async for message in socket:
                self.check_rule(not client.message_limiter.record_use(), "too many messages")
                if message.type == WSMsgType.PING:
                    await socket.pong(message.data)
                elif message.type == WSMsgType.TEXT:
                    client.last_message_time = time.monotonic()
                    await self.handle_message(client, message.data)
        finally:
            self.clients.remove(client)
        return socket

    async def _publish_trades(self):
        until = time.time_ns() - self.delay
        while True:
            await asyncio.sleep(self._poll_interval)
            after, until = until, time.time_ns() - self.delay
            for client in [] if self.silent else list(self.clients):
                self.check_rule(
                    time.monotonic() - client.last_message_time <= self.idle_timeout_seconds,
                    "no keep-alive",
                )
                for index, *trade in self.tape.get_trades(after, until):
                    if self.symbols[index] in client.channels["trades"]:
                        for frame in self.build_frames(self.symbols[index], *trade):
                            await client.send(frame)
                await self.send_periodic_messages(client, after, until)
