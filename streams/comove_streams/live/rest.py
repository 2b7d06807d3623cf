"""The REST client for all venues: rate limiting, retries and error classification."""

import asyncio
import time
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import Any, Self
from urllib.parse import urlsplit

import aiohttp
import msgspec

from comove_streams.errors import VenueError
from comove_streams.feed import Clock
from comove_streams.live.rate_limiter import RateLimiter
from comove_streams.network import (
    compute_backoff,
    describe_connection_error,
    get_host,
    get_tls_context,
    is_loopback,
    parse_retry_after,
)
from comove_streams.venues.base import RequestRejectedError, RetryableError, Venue

MAX_ATTEMPTS = 3
REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=60, connect=8, sock_read=20)
MAX_RESPONSE_BYTES = 128 * 2**20
# During a longer suspension requests fail instead of waiting, so callers' deadlines still apply.
MAX_SUSPENSION_SECONDS = 90.0
# A larger shift of wall time against monotonic time is a system suspend or a clock step.
CLOCK_STEP_THRESHOLD_SECONDS = 5.0
GEOBLOCK_STATUSES = (403, 451)
REQUEST_ERRORS = (RetryableError, RequestRejectedError, VenueError)


def create_geoblock_error(venue: Venue, status: int) -> VenueError:
    return VenueError(
        f"{venue.name} returned HTTP {status}: it does not serve this country or address. "
        f"Try {venue.geoblock_advice}"
    )


class RestClient:
    """An HTTP client for one venue, used as an async context manager.

    Requests raise `RetryableError` (transient), `RequestRejectedError` (this request is invalid)
    or `VenueError` (every request will fail).
    """

    def __init__(self, venue: Venue, rate_limiter: RateLimiter) -> None:
        self.venue = venue
        self._rate_limiter = rate_limiter
        self._clock_speed = 1.0
        # Wall time minus monotonic time at the last synchronization.
        self._wall_offset: float | None = None

    @property
    def is_synchronized(self) -> bool:
        """Whether `synchronize_clock` has run since the last system suspend or clock step."""
        if self._wall_offset is None:
            return False
        shift = time.time() - time.monotonic() - self._wall_offset
        return abs(shift) < CLOCK_STEP_THRESHOLD_SECONDS

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            headers={"User-Agent": "comove"} | self.venue.build_headers(),
            timeout=REQUEST_TIMEOUT,
            connector=aiohttp.TCPConnector(ssl=get_tls_context()),
            trust_env=not is_loopback(urlsplit(self.venue.rest_url).hostname),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def fetch_json(
        self, path: str, params: dict[str, Any] | None = None, cost: int = 1
    ) -> Any:
        """GET the JSON at a path or URL, in up to `MAX_ATTEMPTS` attempts."""
        for failure_count in range(1, MAX_ATTEMPTS):
            try:
                return await self._send_request(path, params, cost)
            except RetryableError:
                await asyncio.sleep(compute_backoff(failure_count, 0.25, 2))
        return await self._send_request(path, params, cost)

    async def call_venue[T](self, call: Awaitable[T]) -> T:
        """Await a `Venue` method. Raise `RetryableError` if a response has an unexpected shape."""
        try:
            return await call
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise RetryableError(
                f"{self.venue.name} sent an unexpected response ({error!r})"
            ) from None

    async def synchronize_clock(self, clock: Clock) -> None:
        """Set `clock` to the venue's time, since the system clock may be off by minutes."""
        try:
            venue_clock = await self.call_venue(self.venue.fetch_clock(self.fetch_json))
        except RequestRejectedError:
            venue_clock = None
        self._wall_offset = time.time() - time.monotonic()
        if isinstance(venue_clock, int):
            venue_clock = Clock(venue_clock, time.time_ns())
        if venue_clock:
            clock.feed_origin, clock.wall_origin = venue_clock.feed_origin, venue_clock.wall_origin
            clock.speed = self._clock_speed = venue_clock.speed
            clock.simulated = venue_clock.simulated

    async def _send_request(self, path: str, params: dict[str, Any] | None, cost: int) -> Any:
        interval_seconds = cost / self.venue.requests_per_second / self._clock_speed
        if not await self._rate_limiter.acquire_slot(interval_seconds, MAX_SUSPENSION_SECONDS):
            seconds = self._rate_limiter.remaining_suspension_seconds
            raise RetryableError(f"{self.venue.name} rate-limits requests for {seconds:.0f} s more")
        url = self.venue.rest_url + path if path.startswith("/") else path
        with self._handle_errors(url):
            # A redirect would send the API key in the headers to another host.
            async with self._session.get(url, params=params, allow_redirects=False) as response:
                body = bytearray()
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_RESPONSE_BYTES:
                        raise RetryableError(
                            f"a response exceeded the limit of {MAX_RESPONSE_BYTES:,} bytes"
                        )
            if response.status != 200:
                raise self._map_http_error(response, self.venue.redact_secrets(bytes(body))[:200])
            decoded = msgspec.json.decode(body)
            self.venue.check_response(decoded)
        return decoded

    def _map_http_error(self, response: aiohttp.ClientResponse, text: str) -> Exception:
        status = response.status
        message = f"{self.venue.name} returned HTTP {status} {text}".strip()
        if error := self.venue.map_http_error(status, text):
            return error
        if status in GEOBLOCK_STATUSES:
            return create_geoblock_error(self.venue, status)
        if status == 401:
            return VenueError(f"{message}; check the key")
        if status in (418, 429):
            retry_after = parse_retry_after(response.headers.get("Retry-After"))
            return RetryableError(message, max(1.0, retry_after))
        if status < 500 and status != 408:
            return RequestRejectedError(message)
        return RetryableError(message)

    @contextmanager
    def _handle_errors(self, url: str) -> Iterator[None]:
        """Convert transport and decoding errors to `RetryableError`, and apply `retry_after`."""
        host = get_host(url)
        try:
            yield
        except RetryableError as error:
            if error.retry_after:
                self._rate_limiter.suspend_requests(error.retry_after)
            raise
        except msgspec.DecodeError, RecursionError:
            raise RetryableError(f"{host} sent a response that is not JSON") from None
        except (aiohttp.ClientError, OSError) as error:
            cause = describe_connection_error(error)
            raise RetryableError(f"cannot reach {host} ({cause})") from None
