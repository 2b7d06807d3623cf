"""Stream readings and alerts as server-sent events.

Each stream reads the store, so a slow client uses no queue and misses no event.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from aiohttp import web
from msgspec import json

from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.live.status import MarketStatus
from comove_monitor.store.market_store import PAGE_SIZE
from comove_monitor.store.queries import iter_alerts_newest_first
from comove_monitor.web.connections import IDLE_TIMEOUT_SECONDS, get_connection_limit
from comove_monitor.web.errors import ApiError, UnavailableError
from comove_monitor.web.history import serialize_reading
from comove_monitor.web.schema.openapi import Endpoint
from comove_monitor.web.schema.parameters import AFTER, MARKETS, select_markets
from comove_monitor.web.state.reader import is_restoring
from comove_streams.times import MAX_TIMESTAMP, MIN_TIMESTAMP, format_time

MEDIA_TYPE = "text/event-stream"
MAX_STREAMS = 32
POLL_INTERVAL_SECONDS = 0.1
# Proxies close a connection that is idle for 30 to 60 seconds.
KEEPALIVE_INTERVAL_SECONDS = 15.0


class EventCursor:
    """A stream's position in one market. `end` is the last block whose reading was returned."""

    def __init__(self, market: MarketRunner, end: int) -> None:
        self.market = market
        self.end = end
        self._read_status: MarketStatus | None = None
        # A recomputation renumbers the alerts' rows, so they are selected by time and deduplicated.
        self._returned_alerts: set[tuple[str, str]] = set()

    @property
    def has_update(self) -> bool:
        return self.market.status is not self._read_status and not is_restoring(self.market)

    def skip_stored_alerts(self) -> None:
        alerts = iter_alerts_newest_first(self.market.store, self.end)
        self._returned_alerts = {(alert.id, alert.status) for alert in alerts}

    def read_events(self) -> list[tuple[str, Any, int | None]]:
        """Return the next (name, data, block end) tuples. A reading follows its block's alerts."""
        store, status = self.market.store, self.market.status
        readings = list(islice(store.iter_readings(self.end), PAGE_SIZE))
        is_last_page = len(readings) < PAGE_SIZE
        until = MAX_TIMESTAMP if is_last_page else readings[-1][0]
        alerts = list(iter_alerts_newest_first(store, self.end, until))[::-1]
        events: list[tuple[str, str, Any, int | None]] = [
            (alert.time, "alert", alert, None)
            for alert in alerts
            if (alert.id, alert.status) not in self._returned_alerts
        ]
        events += [
            (format_time(end), "reading", serialize_reading(store.market_name, end, reading), end)
            for end, reading in readings
        ]
        self._returned_alerts = {(alert.id, alert.status) for alert in alerts}
        self._read_status = status if is_last_page else None
        return [event[1:] for event in sorted(events, key=lambda event: event[:2])]


class EventHandlers:
    def __init__(self, markets: Sequence[MarketRunner]) -> None:
        self._markets = markets
        # A stream's connection is never idle, so most connections are reserved for other requests.
        self._max_stream_count = min(MAX_STREAMS, get_connection_limit() // 4)
        self._stream_count = 0
        self._read_lock = asyncio.Lock()
        self._is_closed = False

    def list_endpoints(self) -> list[Endpoint]:
        return [Endpoint("/api/events", self.stream_events, MEDIA_TYPE, (MARKETS, AFTER))]

    def close(self) -> None:
        """End all streams, after the events that are already stored."""
        self._is_closed = True

    async def stream_events(self, request: web.Request) -> web.StreamResponse:
        """Stream the events `reading` and `alert`. `Last-Event-ID` resumes a stream."""
        markets = select_markets(request, self._markets)
        resume_ends = _parse_resume_ends(request, len(markets))
        if self._stream_count >= self._max_stream_count:
            raise UnavailableError(f"The limit of {self._max_stream_count} streams is reached.")
        ends = resume_ends or [market.last_end or MIN_TIMESTAMP for market in markets]
        cursors = list(map(EventCursor, markets, ends, strict=True))
        headers = {"Content-Type": MEDIA_TYPE, "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        self._stream_count += 1
        try:
            for cursor in () if resume_ends else cursors:
                await asyncio.to_thread(cursor.skip_stored_alerts)
            with suppress(ConnectionError):
                await response.prepare(request)
                if request.method != "HEAD":
                    await self._write_events(request, response, cursors)
        except TimeoutError:
            if request.transport:
                request.transport.abort()
        finally:
            self._stream_count -= 1
        return response

    async def _write_events(
        self, request: web.Request, response: web.StreamResponse, cursors: Sequence[EventCursor]
    ) -> None:
        await response.write(_encode_event_id(cursors) + b"\n")
        last_write_time, is_final_read = time.monotonic(), False
        while request.transport and not is_final_read:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            chunk, is_final_read = b"", self._is_closed
            if any(cursor.has_update for cursor in cursors):
                async with self._read_lock:
                    chunk = await asyncio.to_thread(_encode_events, cursors)
            if chunk or time.monotonic() - last_write_time > KEEPALIVE_INTERVAL_SECONDS:
                async with asyncio.timeout(IDLE_TIMEOUT_SECONDS):
                    await response.write(chunk or b": keepalive\n\n")
                last_write_time = time.monotonic()


def _parse_resume_ends(request: web.Request, market_count: int) -> list[int]:
    """Return the block end to resume after for each market, or nothing for a new stream."""
    if not (event_id := request.headers.get("Last-Event-ID")):
        after = AFTER.get_value(request)
        return [] if after is None else [after] * market_count
    with suppress(ValueError):
        ends = list(map(int, event_id.split(",")))
        if len(ends) == market_count and all(abs(end) <= MAX_TIMESTAMP for end in ends):
            return ends
    raise ApiError("Last-Event-ID must be an id from a stream of the same markets.")


def _encode_events(cursors: Sequence[EventCursor]) -> bytes:
    """Encode the next events of `cursors`, and advance them."""
    chunks = []
    for cursor in cursors:
        for name, data, end in cursor.read_events() if cursor.has_update else ():
            if end is not None:
                cursor.end = end
                chunks.append(_encode_event_id(cursors))
            chunks.append(b"event: %s\ndata: %s\n\n" % (name.encode(), json.encode(data)))
    return b"".join(chunks)


def _encode_event_id(cursors: Sequence[EventCursor]) -> bytes:
    return f"id: {','.join(str(cursor.end) for cursor in cursors)}\n".encode()
