"""The WebSocket loop for all venues: connect, subscribe, parse, detect idleness and reconnect."""

import asyncio
import logging
import re
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from comove_streams.errors import VenueError
from comove_streams.live.ingestion import TradeIngestor
from comove_streams.live.rest import GEOBLOCK_STATUSES, create_geoblock_error
from comove_streams.live.websocket import CallbackWebSocket
from comove_streams.network import (
    compute_backoff,
    describe_connection_error,
    get_host,
    get_tls_context,
    is_loopback,
    parse_retry_after,
)
from comove_streams.symbols import normalize_symbol
from comove_streams.venues.base import Authenticated, ControlEvent, ErrorEvent, Subscribed, Venue

log = logging.getLogger(__name__)

MAX_FRAME_BYTES = 16 * 2**20
MAX_BUFFERED_ROWS = 8_192
ACK_TIMEOUT_SECONDS = 10.0
CLOSE_TIMEOUT_SECONDS = 0.2
MAX_RECONNECT_DELAY_SECONDS = 60.0
MAX_IDLE_TIMEOUT_SECONDS = 900.0
# A connection that lasts this long resets the reconnect backoff.
BACKOFF_RESET_SECONDS = 60.0
# Rejections that maintenance can also cause are permanent if they repeat this often at startup.
MAX_INITIAL_REJECTIONS = 3
_TRANSIENT_CLIENT_STATUSES = (408, 418, 425, 429)
_PARSE_ERRORS = (
    msgspec.DecodeError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
)


class _ReconnectError(Exception):
    """The current connection must be replaced. The message is the reason."""


class VenueConnection:
    """Subscribes to `symbols` over WebSocket, and parses frames into the ingestor's buffer.

    `on_frame` receives every raw frame. A rejection by the venue raises `VenueError` only if no
    trade has arrived yet. Later ones are retried, and are the reason of the stale feed.
    """

    def __init__(
        self,
        venue: Venue,
        ingestor: TradeIngestor,
        symbols: Sequence[str],
        on_frame: Callable[[bytes], None] | None = None,
    ) -> None:
        self.symbols = list(symbols)
        self._venue = venue
        self._ingestor = ingestor
        self._status = ingestor.status
        self._on_frame = on_frame
        self._authenticated = asyncio.Event()
        self._pending_ack_count = 0
        self._has_subscribed = False
        self._rejection_count = 0
        self._idle_timeout = ingestor.staleness.timeout_seconds

    async def run(self) -> None:
        """Connect, and reconnect with backoff, until cancelled."""
        failure_count = 0
        while True:
            started_at = time.monotonic()
            reason, retry_after = await self.attempt_connection()
            self._ingestor.handle_disconnect(reason)
            was_stable = time.monotonic() - started_at > BACKOFF_RESET_SECONDS
            failure_count = 1 if was_stable else failure_count + 1
            backoff = compute_backoff(
                failure_count, self._venue.reconnect_delay_seconds, MAX_RECONNECT_DELAY_SECONDS
            )
            delay = max(retry_after, backoff)
            log.warning("%s: %s; reconnecting in %.0f s", self._venue.name, reason, delay)
            await asyncio.sleep(delay)

    async def attempt_connection(self) -> tuple[str, float]:
        """Run one connection. Return why it ended, and the venue's `Retry-After` in seconds."""
        retry_after = 0.0
        try:
            await self.connect_once()
        except InvalidStatus as error:
            reason = self._handle_handshake_failure(error.response.status_code)
            retry_after = parse_retry_after(error.response.headers.get("Retry-After"))
        except _ReconnectError as error:
            reason = str(error)
        except ConnectionClosed as error:
            reason = f"the connection closed ({self._venue.redact_secrets(str(error).encode())})"
        except ImportError:
            raise VenueError(
                "SOCKS proxies are not supported; set HTTPS_PROXY to an HTTP proxy"
            ) from None
        except (OSError, EOFError, WebSocketException) as error:
            cause = describe_connection_error(error)
            reason = f"cannot reach {get_host(self._venue.ws_url)} ({cause})"
            if isinstance(error, ssl.SSLCertVerificationError):
                self._record_rejection(reason)
        return reason, retry_after

    async def connect_once(self) -> None:
        """Run one connection until it fails, and raise the cause."""
        url = self._venue.ws_url
        self._events: asyncio.Queue[ControlEvent | Exception] = asyncio.Queue()
        connection_factory: Any = partial(CallbackWebSocket, on_message=self._handle_frame)
        async with connect(
            url,
            create_connection=connection_factory,
            proxy=None if is_loopback(urlsplit(url).hostname) else True,
            ssl=get_tls_context() if urlsplit(url).scheme == "wss" else None,
            compression=None,
            max_size=MAX_FRAME_BYTES,
        ) as socket:
            rejected_symbols = self._status.rejected_symbols
            symbols = [symbol for symbol in self.symbols if symbol not in rejected_symbols]
            self._authenticated.clear()
            self._pending_ack_count = self._venue.count_expected_acks(symbols)
            tasks = [
                asyncio.create_task(self._process_events(socket, symbols)),
                asyncio.create_task(self._send_messages(socket, symbols)),
                asyncio.create_task(self._run_watchdog()),
            ]
            try:
                await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
                # Full socket buffers can block the closing handshake indefinitely.
                with suppress(TimeoutError):
                    await asyncio.wait_for(socket.close(), CLOSE_TIMEOUT_SECONDS)
                socket.transport.abort()

    def _handle_frame(self, frame: bytes) -> None:
        buffer = self._ingestor.buffer
        try:
            if self._on_frame:
                self._on_frame(frame)
            try:
                event = self._venue.parse_frame(frame, buffer)
            except _PARSE_ERRORS:
                self._count_malformed_frame(frame)
                return
            if event:
                self._events.put_nowait(event)
            elif len(buffer.rows) >= MAX_BUFFERED_ROWS:
                self._ingestor.flush()
        except Exception as error:
            # This callback must not raise, so `_process_events` raises the error instead.
            self._events.put_nowait(error)

    def _count_malformed_frame(self, frame: bytes) -> None:
        drops = self._status.drops
        drops["malformed"] += 1
        # Log only when the count is a power of two, to bound the log volume.
        if drops["malformed"].bit_count() == 1:
            excerpt = self._venue.redact_secrets(frame)[:200]
            log.warning("%s sent a malformed frame: %r", self._venue.name, excerpt)

    async def _process_events(self, socket: ClientConnection, symbols: Sequence[str]) -> None:
        # The close is queued after earlier events, so a final error message is the reported reason.
        events = self._events
        closed = asyncio.ensure_future(socket.wait_closed())
        closed.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                if isinstance(event, Exception):
                    raise event
                self._handle_event(event, symbols)
        finally:
            closed.cancel()
        raise socket.protocol.close_exc

    def _handle_event(self, event: ControlEvent, symbols: Sequence[str]) -> None:
        match event:
            case Authenticated():
                self._authenticated.set()
            case Subscribed(count):
                if 0 < self._pending_ack_count <= count:
                    self._has_subscribed = True
                    self._ingestor.handle_subscription()
                self._pending_ack_count -= count
            case ErrorEvent(message):
                reason = f"the venue reported: {self._venue.redact_secrets(message.encode())[:300]}"
                if event.is_fatal and not self._status.trade_count:
                    raise VenueError(f"{self._venue.name} rejected the connection; {reason}")
                candidates = symbols if event.may_name_symbols else ()
                named_symbols = _find_named_symbols(message, candidates)
                if len(named_symbols) == len(symbols):
                    self._record_rejection(reason)
                elif named_symbols:
                    self._status.rejected_symbols |= dict.fromkeys(named_symbols, message[:300])
                    names = ", ".join(sorted(self._status.rejected_symbols))
                    self._status.losses.record_gap(
                        "rejected_symbols", f"Not watching {names}, because {reason}."
                    )
                raise _ReconnectError(reason)

    async def _send_messages(self, socket: ClientConnection, symbols: Sequence[str]) -> None:
        await self._authenticate_socket(socket)
        await self._send_subscriptions(socket, symbols)
        if self._venue.keep_alive:
            message, interval_seconds = self._venue.keep_alive
            while True:
                await asyncio.sleep(interval_seconds)
                await socket.send(message)

    async def _authenticate_socket(self, socket: ClientConnection) -> None:
        if auth_message := self._venue.build_auth_message():
            await socket.send(auth_message)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._authenticated.wait(), ACK_TIMEOUT_SECONDS)
            if not self._authenticated.is_set():
                raise _ReconnectError(f"authentication timed out after {ACK_TIMEOUT_SECONDS:g} s")

    async def _send_subscriptions(self, socket: ClientConnection, symbols: Sequence[str]) -> None:
        for index, message in enumerate(self._venue.build_subscriptions(symbols)):
            await asyncio.sleep(1 / self._venue.messages_per_second if index else 0)
            await socket.send(message)
        deadline = time.monotonic() + ACK_TIMEOUT_SECONDS
        while self._pending_ack_count > 0:
            if time.monotonic() > deadline:
                raise _ReconnectError(
                    "the venue did not acknowledge the subscription "
                    f"within {ACK_TIMEOUT_SECONDS:g} s"
                )
            await asyncio.sleep(0.1)

    async def _run_watchdog(self) -> None:
        """Raise `_ReconnectError` after a clock jump, a change of symbols or an idle timeout."""
        status, staleness = self._status, self._ingestor.staleness
        symbols, started_at, trade_count = self.symbols, time.time(), status.trade_count
        while True:
            await asyncio.sleep(min(1.0, self._idle_timeout / 4))
            if self._ingestor.has_clock_jumped:
                raise _ReconnectError("the system was suspended, or its clock jumped")
            if self.symbols != symbols:
                raise _ReconnectError("the list of symbols changed")
            if status.trade_count > trade_count and not status.stale_reason:
                self._idle_timeout, trade_count = staleness.timeout_seconds, status.trade_count
            idle_seconds = min(staleness.idle_seconds, time.time() - started_at)
            if idle_seconds > self._idle_timeout:
                # The market may be inactive, so the timeout doubles until trades arrive.
                self._idle_timeout = min(2 * self._idle_timeout, MAX_IDLE_TIMEOUT_SECONDS)
                raise _ReconnectError(f"no data for {idle_seconds:.0f} s")

    def _record_rejection(self, reason: str) -> None:
        """Raise `VenueError` after `MAX_INITIAL_REJECTIONS`, unless a subscription has worked."""
        self._rejection_count += 1
        if self._rejection_count >= MAX_INITIAL_REJECTIONS and not self._has_subscribed:
            raise VenueError(f"cannot subscribe to {self._venue.name}: {reason}") from None

    def _handle_handshake_failure(self, http_status: int) -> str:
        """Return the reason to report, or raise `VenueError` for a geoblock before any trade."""
        if http_status not in GEOBLOCK_STATUSES:
            reason = f"the WebSocket handshake returned HTTP {http_status}"
            if http_status < 500 and http_status not in _TRANSIENT_CLIENT_STATUSES:
                self._record_rejection(f"{reason}; check ws_url and the API key")
            return reason
        error = create_geoblock_error(self._venue, http_status)
        if not self._status.trade_count:
            raise error from None
        return str(error)


def _find_named_symbols(message: str, symbols: Sequence[str]) -> list[str]:
    """Return the symbols that occur in `message` as a word or a topic (`publicTrade.BTCUSDT`)."""
    words = {normalize_symbol(word).strip(".") for word in re.findall(r"[\w./-]+", message)}
    words |= {word.partition(".")[2] for word in words}
    return [symbol for symbol in symbols if normalize_symbol(symbol) in words]
