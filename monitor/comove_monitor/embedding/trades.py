"""Convert the arguments of `Monitor.push_trades` and `Monitor.push_block`."""

from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
lazy import pandas as pd

from comove_detectors.analysis.panel import DataError
from comove_detectors.arrays import FloatArray
from comove_monitor.config.factories import load_timezone
from comove_monitor.config.schema import MarketConfig
from comove_streams.kafka.codecs import coercion
from comove_streams.kafka.codecs.arrow import ArrowTable
from comove_streams.kafka.codecs.batches import extract_rows
from comove_streams.symbols import SymbolFilter
from comove_streams.types import Block, TradeBatch

_REQUIRED_FIELDS = ("symbol", "time", "price")


class InputConverter:
    """Applies one market's column names, time zone and symbol filter. Raises `DataError`."""

    def __init__(self, market: MarketConfig) -> None:
        self._timezone = load_timezone(market.timezone) or UTC
        self._symbol_filter = SymbolFilter(market.symbols)
        self._names_by_field = {
            "symbol": [market.symbol_column or "symbol"],
            "time": [market.time_column] if market.time_column else ["time", "timestamp"],
            "price": [market.price_column or "price"],
            "id": ["id"],
        }
        # The keys of the last block, its sorted symbols, and the index of each in those keys.
        self._last_keys: list[Any] = []
        self._last_symbols: tuple[str, ...] = ()
        self._last_order = np.empty(0, np.intp)

    def convert_time(self, value: Any) -> int:
        """Convert a datetime, a date, ISO 8601 text, or an epoch in seconds to nanoseconds."""
        parsed = value
        if isinstance(value, np.generic):
            parsed = (value.astype("M8[us]") if value.dtype.kind == "M" else value).item()
        elif isinstance(value, str) and len(value) == len("2020-01-31") and "-" in value:
            parsed = f"{value}T00:00"
        elif type(value) is date:
            parsed = datetime.combine(value, time())
        is_missing = parsed != parsed
        timestamp = 0 if is_missing else coercion.coerce_time(parsed, self._timezone)
        if timestamp <= coercion.CLOCK_CHANGE_TIME or timestamp == 0:
            raise DataError(f"{value!r} is not an unambiguous datetime, ISO 8601 time or epoch")
        return timestamp

    def convert_block(self, end: int, prices: Any, open_prices: Any) -> Block:
        """Build a block from mappings of symbol to price, omitting None and NaN prices."""
        symbols, values = self._sort_prices(prices, "prices")
        if np.isnan(values).any():
            has_price = ~np.isnan(values)
            symbols, values = tuple(compress(symbols, has_price.tolist())), values[has_price]
        if open_prices is None:
            return Block(end, symbols, values)
        open_symbols, open_values = self._sort_prices(open_prices, "open_prices")
        opens = dict(zip(open_symbols, open_values.tolist(), strict=True))
        aligned_opens = np.array([opens.get(symbol, np.nan) for symbol in symbols])
        return Block(end, symbols, values, open_prices=aligned_opens)

    def convert_trades(self, trades: Any) -> TradeBatch:
        """Convert a frame, a mapping of columns, one trade, or an iterable of dicts or tuples."""
        try:
            table = ArrowTable([0], [pa.table(self._select_columns(trades))], self._timezone)
        except (pa.ArrowException, TypeError, OverflowError) as error:
            raise DataError(f"cannot read the columns of trades: {error}") from None
        symbols = coercion.coerce_symbols(table.get_column("symbol"))
        times = coercion.coerce_times(table.get_column("time"), self._timezone)
        for is_invalid, field in (
            (symbols.build_mask(lambda symbol: symbol is None), "symbol"),
            (times <= coercion.CLOCK_CHANGE_TIME, "time, or an ambiguous local one"),
        ):
            if is_invalid.any():
                raise DataError(f"the trade at index {is_invalid.argmax()} has no valid {field}")
        prices = coercion.coerce_floats(table.get_column("price"))
        ids = coercion.coerce_ids(table.get_column("id"))
        batch = TradeBatch(symbols.values, symbols.indices, times, prices, ids)
        if any(map(self._is_excluded, symbols.values)):
            return extract_rows(batch, ~symbols.build_mask(self._is_excluded))
        return batch

    def _is_excluded(self, symbol: str | None) -> bool:
        return symbol is None or not self._symbol_filter.matches(symbol)

    def _select_columns(self, trades: Any) -> dict[str, Any]:
        """Return the column of each field that `trades` has."""
        if isinstance(trades, pl.DataFrame):
            names = self._find_names(trades.columns)
            return {field: trades[name].to_arrow() for field, name in names.items()}
        if isinstance(trades, Mapping):
            names = self._find_names(trades)
            if not isinstance(trades[names["symbol"]], str):
                return {field: trades[name] for field, name in names.items()}
            trades = [trades]
        elif not isinstance(trades, list) and isinstance(trades, pd.DataFrame):
            is_indexed = any(name not in (None, *trades.columns) for name in trades.index.names)
            frame = trades.reset_index() if is_indexed else trades
            return {field: frame[name] for field, name in self._find_names(frame.columns).items()}
        if not (rows := list(trades)):
            return {field: pa.array([], pa.int64()) for field in _REQUIRED_FIELDS}
        if all(isinstance(row, Mapping) for row in rows):
            names = self._find_names(rows[0])
            return {field: [row.get(name) for row in rows] for field, name in names.items()}
        if isinstance(rows[0], str) or set(map(len, rows)) not in ({3}, {4}):
            raise DataError("each trade must be a dict, or a tuple (symbol, time, price[, id])")
        return dict(zip(self._names_by_field, zip(*rows, strict=True), strict=False))

    def _find_names(self, available: Iterable[Any]) -> dict[str, str]:
        available = list(available)
        names = {
            field: name
            for field, candidates in self._names_by_field.items()
            for name in reversed(candidates)
            if name in available
        }
        for field in _REQUIRED_FIELDS:
            if field not in names:
                raise DataError(
                    f"trades need {' or '.join(self._names_by_field[field])}, but have "
                    f"{available[:12]}; set {field}_column for another name"
                )
        return names

    def _sort_prices(self, prices: Any, parameter: str) -> tuple[tuple[str, ...], FloatArray]:
        try:
            # `values` is a method of a mapping, and an attribute of a pandas series.
            is_mapping = isinstance(prices, Mapping)
            keys = list(prices) if is_mapping else prices.index.tolist()
            values = np.array(list(prices.values()) if is_mapping else prices.values, np.float64)
        except (AttributeError, TypeError, ValueError) as error:
            raise DataError(f"{parameter} must map each symbol to a number ({error})") from None
        if values.ndim != 1:
            raise DataError(f"{parameter} must map each symbol to one number")
        if keys != self._last_keys:
            self._sort_symbols(keys, parameter)
        values = values[self._last_order]
        if (is_invalid := (values <= 0) | (values == np.inf)).any():
            index = is_invalid.argmax()
            raise DataError(
                f"{parameter} has {values[index]} for {self._last_symbols[index]}; a price is "
                "positive and finite, or None or NaN if it is missing"
            )
        return self._last_symbols, values

    def _sort_symbols(self, keys: list[Any], parameter: str) -> None:
        names = [str(key).strip() for key in keys]
        if len(set(names)) < len(names) or "" in names:
            raise DataError(f"{parameter} has an empty or a repeated symbol")
        order = sorted(range(len(names)), key=names.__getitem__)
        if self._symbol_filter:
            order = [index for index in order if self._symbol_filter.matches(names[index])]
        self._last_symbols = tuple(map(names.__getitem__, order))
        self._last_keys, self._last_order = keys, np.array(order, np.intp)
