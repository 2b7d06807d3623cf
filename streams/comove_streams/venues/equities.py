"""Settings and helpers shared by the US equity venues."""

from comove_streams.times import DAY, HOUR, MINUTE, SECOND
from comove_streams.types import NO_ID
from comove_streams.venues.base import ErrorEvent, FrameBuffer, Venue, VenueOptions

DELAYED_FEED_LAG = 15 * MINUTE
# If trades were reported late, a bar is resent 30 seconds after its end.
BAR_REVISION_WINDOW = 35 * SECOND
CONNECTION_LIMIT_ADVICE = (
    "this key allows one connection, and another program or a half-closed connection is using it"
)
# The times of day in UTC that cover 09:30 to 10:00 in New York, in summer and in winter.
_OPENING_PERIOD = range(13 * HOUR + 30 * MINUTE, 15 * HOUR)


class EquityVenue(Venue):
    """A venue for US stocks, with a trade channel and a minute-bar channel."""

    quote = "USD"
    calendar = "XNYS"
    max_symbols = 5_000
    # The account's single connection is not released immediately after a disconnect.
    reconnect_delay_seconds = 3.0
    # Longer candles would straddle the open at 09:30.
    candle_lengths = (MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE)

    def __init__(self, options: VenueOptions) -> None:
        super().__init__(options)
        if self.feed.startswith("delayed"):
            self.delay = DELAYED_FEED_LAG
        if self.channel == "bars":
            self.bar_length, self.revision_window = MINUTE, BAR_REVISION_WINDOW


def add_bar(buffer: FrameBuffer, symbol: str, start: int, open_price: float, close: float) -> None:
    """Add a minute bar's close as a trade. Early in a session, add its open too."""
    if open_price and start % DAY in _OPENING_PERIOD:
        # Under the rule `nearest`, it then ties with the previous close, which is earlier and so
        # has priority.
        buffer.rows.append((symbol, start + 1, open_price, NO_ID))
    # With no id, a revised bar replaces the original because it arrives later.
    buffer.rows.append((symbol, start + MINUTE - 1, close, NO_ID))


def create_error_event(message: str, advice: str | None, is_fatal: bool) -> ErrorEvent:
    """Return an event that excludes no symbol, since stock tickers can be English words."""
    text = f"{message}; {advice}" if advice else message
    return ErrorEvent(text, is_fatal, may_name_symbols=False)
