"""Detect returns that are passed as prices, and compound returns to a price index."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from comove_streams.files.errors import FileError
from comove_streams.files.options import ReturnKind
from comove_streams.files.values.symbols import encode_symbols
from comove_streams.types import NO_ID, TradeBatch

INDEX_BASE = 100.0
RETURNS_ADVICE = (
    "pass --returns simple (0.01 is 1%), --returns percent (1 is 1%) or --returns log to read "
    "them as returns"
)

_MIN_NEGATIVE_COUNT = 3
_MIN_NEGATIVE_FRACTION = 0.25
_MAX_MEDIAN_PERCENT = 10
_MAX_MEDIAN_RETURN = 0.1
_MIN_FACTOR_COUNT = 20
_MAX_PEG_DEVIATION = 0.002
# Kenneth French's files mark a missing return as -99.99 percent.
_MIN_GROWTH_FACTOR = 1.001e-4


def convert_to_growth_factors(returns: pl.Series, kind: ReturnKind) -> pl.Series:
    """Return the ratio of each close to the previous one, and 0 where it is missing."""
    if kind == "log":
        return returns.exp()
    factors = 1 + returns / (100 if kind == "percent" else 1)
    return factors.set((factors < _MIN_GROWTH_FACTOR).fill_null(False), 0)


def check_value_kind(sample: Sequence[TradeBatch], kind: ReturnKind | None) -> None:
    """Reject prices that are often negative, and returns that are too large for `kind`."""
    for batch in sample:
        if kind:
            # The zero factors include missing returns.
            scale = float(np.median(np.abs(np.r_[1, batch.prices[batch.prices > 0]] - 1)))
            if scale > _MAX_MEDIAN_RETURN:
                raise FileError(
                    f"with --returns {kind}, the median move is {scale:.0%}; pass --returns "
                    "percent if 1 is 1%, or omit --returns if the values are prices"
                )
        elif (is_negative := batch.prices < 0).any():
            _check_negative_prices(batch, is_negative)
        elif _are_growth_factors(batch):
            raise FileError(
                "the values scatter around 1, so they are gross returns, not prices; "
                "subtract 1 from them, and pass --returns simple"
            )


def _are_growth_factors(batch: TradeBatch) -> bool:
    """Return whether all values are near 1 and the first symbol's are noise, wider than a peg's."""
    if not 0 < batch.prices.min() <= batch.prices.max() < 2:
        return False
    deviations = batch.prices[batch.symbol_indices == 0] - 1
    scale = np.abs(deviations).mean()
    return bool(
        len(deviations) >= _MIN_FACTOR_COUNT
        and _MAX_PEG_DEVIATION < scale < np.abs(np.diff(deviations)).mean()
    )


def _check_negative_prices(batch: TradeBatch, is_negative: NDArray[np.bool_]) -> None:
    negative_counts = np.bincount(batch.symbol_indices, is_negative)
    nonzero_counts = np.bincount(batch.symbol_indices, batch.prices != 0)
    # A cross-section of one date has a single value per symbol.
    negative_counts, nonzero_counts = (
        np.r_[counts.sum(), counts] for counts in (negative_counts, nonzero_counts)
    )
    is_suspect = negative_counts >= np.maximum(
        _MIN_NEGATIVE_COUNT, _MIN_NEGATIVE_FRACTION * nonzero_counts
    )
    if not is_suspect.any():
        return
    index = int(is_suspect.argmax())
    share = f"{negative_counts[index] / nonzero_counts[index]:.0%} of the values"
    if index:
        raise FileError(
            f"{share} of {batch.symbols[index - 1]} are negative, so they are returns or changes, "
            "not prices; remove them, or select the other symbols with --symbols"
        )
    if np.median(np.abs(batch.prices)) < _MAX_MEDIAN_PERCENT:
        raise FileError(f"{share} are negative, so they are returns, not prices; {RETURNS_ADVICE}")
    raise FileError(f"{share} are negative; prices must be above zero")


def compound_growth_factors(batches: Iterable[TradeBatch]) -> TradeBatch:
    """Return each symbol's price index in time order. Of repeated rows, the last one is used."""
    frames = [
        pl.DataFrame({"time": batch.times, "factor": batch.prices}).with_columns(
            symbol=pl.Series(batch.symbols, dtype=pl.Categorical).gather(batch.symbol_indices)
        )
        for batch in batches
    ]
    if not frames:
        return TradeBatch.from_rows([])
    rows = (
        pl.concat(frames)
        .filter(pl.col("factor").is_between(0, np.inf, closed="none"))
        .unique(["symbol", "time"], keep="last")
        .sort("time")
        .with_columns(price=INDEX_BASE * pl.col("factor").cum_prod().over("symbol"))
    )
    return TradeBatch(
        *encode_symbols(rows["symbol"]),
        rows["time"].to_numpy(writable=True),
        rows["price"].to_numpy(writable=True),
        np.full(rows.height, NO_ID),
    )
