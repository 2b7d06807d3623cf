"""The interface that each venue implements for the WebSocket connection and the REST client."""

import difflib
import math
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from typing import Any, ClassVar, Protocol, Self

from comove_streams.errors import InputError
from comove_streams.feed import Clock
from comove_streams.times import MICROSECOND, MIN_TIMESTAMP, SECOND
from comove_streams.types import TradeAmendment, TradeRow

# Symbol, open time, close price, volume and open price.
Candle = tuple[str, int, float, float, float]


class FetchJson(Protocol):
    async def __call__(self, path: str, params: dict[str, Any] | None = None, cost: int = 1) -> Any:
        """GET the JSON at a path or URL. The request counts `cost` times toward the rate limit."""


class RequestRejectedError(Exception):
    """The venue rejected this request, and a retry would fail too."""


class RetryableError(Exception):
    """A request failed transiently. All requests are then delayed for `retry_after` seconds."""

    def __init__(self, reason: str, retry_after: float = 0.0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


@dataclass(slots=True)
class FrameBuffer:
    """The data parsed from WebSocket frames since the last flush."""

    rows: list[TradeRow] = field(default_factory=list)
    amendments: list[TradeAmendment] = field(default_factory=list)
    drops: Counter[str] = field(default_factory=Counter)
    # Set by a message that proves the data channel is alive. A pong does not prove that.
    has_heartbeat: bool = False
    # The venue has sent all trades up to this time.
    watermark: int = MIN_TIMESTAMP
    # The id of the last trade that the venue reports having sent, by symbol.
    last_ids: dict[str, int] = field(default_factory=dict)

    def count_excluded_trade(self) -> None:
        """Count a trade excluded by its sale conditions. It still serves as a heartbeat."""
        self.drops["sale_condition"] += 1
        self.has_heartbeat = True


@dataclass(frozen=True, slots=True)
class Authenticated:
    """The venue accepted the authentication message and is ready for subscriptions."""


@dataclass(frozen=True, slots=True)
class Subscribed:
    """The venue sent `count` of the acknowledgements that `Venue.count_expected_acks` counts."""

    count: int = 1


@dataclass(frozen=True, slots=True)
class ErrorEvent:
    """The venue reported an error that requires a reconnect.

    `is_fatal` means that only another key, plan or setting can fix it. If `may_name_symbols`, the
    symbols that occur in `message` are excluded from the next subscription. It must be false where
    tickers can be English words, such as FOR and YOU.
    """

    message: str
    is_fatal: bool = False
    may_name_symbols: bool = True


ControlEvent = Authenticated | Subscribed | ErrorEvent | None


@dataclass(frozen=True, slots=True)
class VenueOptions:
    """Overrides of a venue's defaults."""

    ws_url: str | None = None
    rest_url: str | None = None
    quote: str | None = None
    feed: str | None = None
    requests_per_second: float | None = None
    channel: str | None = None
    # False for an instance that only parses frames.
    read_api_keys: bool = True


class Venue(ABC):
    """A venue's protocol and limits. Durations are nanoseconds unless named `*_seconds`."""

    name: ClassVar[str]
    ws_url: str
    rest_url: str
    quote: str = ""
    # What to suggest when the venue returns HTTP 451 or 403.
    geoblock_advice: ClassVar[str] = "another venue, as `comove watch coinbase`"
    calendar: ClassVar[str | None] = None
    # Valid values of the settings `feed` and `channel`. The first is the default.
    feeds: ClassVar[Sequence[str]] = ("realtime",)
    channels: ClassVar[Sequence[str]] = ("trades",)
    # How far trades and candles lag the clock.
    delay: int = 0
    # The maximum delay until a candle includes a trade, in addition to `delay`.
    candle_lag: ClassVar[int] = 90 * SECOND
    # For a channel of bars: their length, and how long after its end a bar may be revised.
    bar_length: int = 0
    revision_window: int = 0
    # Whether the venue sends cancels and corrections.
    sends_amendments: bool = False
    max_symbols: ClassVar[int] = 1_000
    # Whether each symbol's trade ids increase by one, so that a skipped id is a lost trade.
    has_sequential_ids: ClassVar[bool] = False
    messages_per_second: ClassVar[float] = 2.0
    reconnect_delay_seconds: ClassVar[float] = 1.0
    # The keep-alive message and its interval in seconds.
    keep_alive: ClassVar[tuple[str, float] | None] = None
    requests_per_second: float
    candle_lengths: ClassVar[Sequence[int]]
    candles_per_page: ClassVar[int]
    symbols_per_page: ClassVar[int] = 1
    # The number of most recent candles available, or None if all are.
    max_candle_history: ClassVar[int | None] = None

    def __init__(self, options: VenueOptions) -> None:
        self.ws_url = options.ws_url or self.ws_url
        self.rest_url = (options.rest_url or self.rest_url).rstrip("/")
        self.quote = (options.quote or self.quote).upper()
        self.requests_per_second = options.requests_per_second or self.requests_per_second
        self.feed = self._validate_choice("feed", options.feed, self.feeds)
        self.channel = self._validate_choice("channel", options.channel, self.channels)
        self._should_read_api_keys = options.read_api_keys
        self._secrets: list[str] = []

    @classmethod
    def create_parser(cls, channel: str | None = None) -> Self:
        """Return an instance for `parse_frame` only, which needs no API key."""
        return cls(VenueOptions(channel=channel, read_api_keys=False))

    def _validate_choice(self, setting: str, value: str | None, choices: Sequence[str]) -> str:
        if (choice := (value or choices[0]).lower()) not in choices:
            suggestion = difflib.get_close_matches(choice, choices, 1, 0)[0]
            raise InputError(
                f"{self.name} has no {setting} {value!r}; did you mean {suggestion}? "
                f"({', '.join(choices)})"
            )
        return choice

    def read_api_key(self, variable: str, *fallback_variables: str) -> str:
        """Read a secret from the environment and register it with `redact_secrets`."""
        if not self._should_read_api_keys:
            return ""
        for name in (variable, *fallback_variables):
            if key := os.environ.get(name, "").strip():
                if not (key.isascii() and key.isprintable()):
                    raise InputError(
                        f"the environment variable {name} must contain only printable ASCII"
                    )
                self._secrets.append(key)
                return key
        raise InputError(f"{self.name} needs the environment variable {variable}, which is not set")

    def redact_secrets(self, payload: bytes) -> str:
        """Decode a payload from the venue for display, replacing any API key that it echoes."""
        text = payload.decode(errors="replace")
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "[key]")
        return text

    def build_headers(self) -> dict[str, str]:
        """Return the headers of REST requests."""
        return {}

    def build_auth_message(self) -> str | None:
        """Return the first message to send, if any. Subscribing then waits for `Authenticated`."""
        return None

    @abstractmethod
    def build_subscriptions(self, symbols: Sequence[str]) -> list[str]:
        """Return the messages that subscribe to `symbols`."""

    def count_expected_acks(self, symbols: Sequence[str]) -> int:
        """Return the number of acknowledgements that complete the subscription to `symbols`."""
        return len(self.build_subscriptions(symbols))

    @abstractmethod
    def parse_frame(self, frame: bytes, buffer: FrameBuffer) -> ControlEvent:
        """Add the frame's data to `buffer`, and return its control event, if any.

        A malformed frame may raise `ValueError` or `msgspec.DecodeError`.
        """

    def check_response(self, body: Any) -> None:  # noqa: B027
        """Raise `RetryableError` or `RequestRejectedError` for an error sent with HTTP 200."""

    def map_http_error(self, status: int, text: str) -> Exception | None:
        """Return the exception for a status with a venue-specific meaning, or None."""
        return None

    async def fetch_clock(self, fetch_json: FetchJson) -> Clock | int | None:
        """Return the venue's time, or None if it has no endpoint for it."""
        return None

    @abstractmethod
    async def fetch_traded_values(self, fetch_json: FetchJson) -> dict[str, float]:
        """Return the last day's traded value of each active symbol (0 if not quoted in `quote`)."""

    @abstractmethod
    async def fetch_candles(
        self, fetch_json: FetchJson, symbols: Sequence[str], length: int, start: int, end: int
    ) -> list[Candle]:
        """Return all candles that open in `[start, end)`, in any order. Extra ones are ignored.

        Callers request at most `symbols_per_page` symbols and `candles_per_page` candles of each.
        `end` need not be a multiple of `length`. Include the candle that is still open, since it
        shows that the previous one is finished.
        """


def parse_traded_value(row: Any, *paths: Sequence[str | int]) -> float:
    """Return the product of the numbers at `paths` in `row`, or 0 if one is missing or invalid.

    New and suspended symbols have incomplete rows, which must not fail the whole listing.
    """
    try:
        value = math.prod(float(reduce(getitem, path, row)) for path in paths)
    except LookupError, TypeError, ValueError:
        return 0.0
    return value if 0 < value < math.inf else 0.0


def seconds_to_timestamp(seconds: float) -> int:
    """Convert Unix seconds, rounding to the microsecond: a float has no more precision."""
    return round(seconds * 1e6) * MICROSECOND
