"""The seeded trades that the mock venues serve, and the block prices expected from them."""

import itertools
import string
import time
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd

from comove_streams.times import HOUR, MILLISECOND, MINUTE, datetime_to_timestamp

NEW_YORK = "America/New_York"
HOLIDAYS = {date(2026, 9, 7), date(2026, 11, 26)}
HALF_DAYS = {date(2026, 11, 27)}
TRADE_INTERVAL = 4 * MINUTE
ILLIQUID_SYMBOL_INDEX = 1


def parse_new_york_time(text):
    """Return the timestamp of a local time in New York."""
    return pd.Timestamp(text, tz=NEW_YORK).as_unit("ns").value


def to_datetime(timestamp):
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=timestamp // 1_000)


def format_iso(timestamp):
    return to_datetime(timestamp).isoformat().replace("+00:00", "Z")


def parse_iso(text):
    return datetime_to_timestamp(datetime.fromisoformat(text))


def create_tickers(symbol_count):
    """Return tickers, of which some are English words, as real ones can be."""
    generated = map(
        "".join, itertools.product("KQZ", string.ascii_uppercase, string.ascii_uppercase)
    )
    return ["BTC", "DOGE", "FOR", "YOU", *itertools.islice(generated, symbol_count)][:symbol_count]


def iter_session_blocks(first, last, length):
    """Yield the start and end of each New York session block that ends in `(first, last]`."""
    for day in pd.bdate_range(to_datetime(first).date(), to_datetime(last).date()).date:
        if day not in HOLIDAYS:
            opens = parse_new_york_time(f"{day} 09:30")
            closes = parse_new_york_time(f"{day} {13 if day in HALF_DAYS else 16}:00")
            for start in range(opens // length * length, closes, length):
                if first < start + length <= last:
                    yield max(start, opens), start + length


class TradeTape:
    """Each symbol trades once per `TRADE_INTERVAL`, the illiquid one only in even hours."""

    # Candles omit the trades of this many most recent nanoseconds.
    candle_lag = 0

    def __init__(self, symbol_count, first, last, has_sessions):
        rng = np.random.default_rng(7)
        interval_starts = np.arange(first // TRADE_INTERVAL * TRADE_INTERVAL, last, TRADE_INTERVAL)
        if has_sessions:
            local_times = pd.to_datetime(interval_starts, utc=True).tz_convert(NEW_YORK)
            is_trading = (
                (local_times.day_of_week < 5) & (local_times.hour >= 4) & (local_times.hour < 20)
            )
            interval_starts = interval_starts[
                is_trading & ~pd.Index(local_times.date).isin(HOLIDAYS)
            ]
        market_returns = rng.normal(0, 5e-4, len(interval_starts))
        log_returns = market_returns + rng.normal(0, 7e-4, (symbol_count, len(interval_starts)))
        prices = (100 * np.exp(log_returns.cumsum(axis=1))).round(4)
        phases = rng.integers(0, TRADE_INTERVAL // MILLISECOND - 10, symbol_count) * MILLISECOND
        self.times = [interval_starts + phase for phase in phases]
        self.prices = list(prices)
        mask = self.times[ILLIQUID_SYMBOL_INDEX] // HOUR % 2 == 0
        for column in self.times, self.prices:
            column[ILLIQUID_SYMBOL_INDEX] = column[ILLIQUID_SYMBOL_INDEX][mask]
        self._sorted_trades = pd.concat(
            pd.DataFrame({"time": times, "symbol": symbol_index, "row": np.arange(len(times))})
            for symbol_index, times in enumerate(self.times)
        ).sort_values("time")
        self._sorted_times = self._sorted_trades["time"].to_numpy()
        self._sorted_trades = self._sorted_trades.to_numpy()

    def get_trades(self, after, until):
        """Return (symbol index, time, price, id) for the trades in `(after, until]`."""
        first, last = self._sorted_times.searchsorted([after, until], side="right")
        return [
            (symbol_index, timestamp, float(self.prices[symbol_index][row]), row + 1)
            for timestamp, symbol_index, row in self._sorted_trades[first:last].tolist()
        ]

    def get_candles(self, symbol_index, length, first, last):
        """Return (open time, close, volume) of all started candles that open in `[first, last]`."""
        now, times = time.time_ns() - self.candle_lag, self.times[symbol_index]
        opens = np.arange(-(-first // length) * length, min(last, now) + 1, length)
        end_indices = times.searchsorted(np.minimum(opens + length, now))
        columns = (
            opens,
            self.prices[symbol_index][end_indices - 1],
            end_indices - times.searchsorted(opens),
        )
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def get_first_price(self, symbol_index, start):
        """Return the price of the symbol's first trade at or after `start`."""
        return float(self.prices[symbol_index][self.times[symbol_index].searchsorted(start)])

    def get_closes(self, start, end):
        """Return each symbol's last price in `[start, end)`, by symbol index."""
        return {
            symbol_index: price for symbol_index, _, price, _ in self.get_trades(start - 1, end - 1)
        }
