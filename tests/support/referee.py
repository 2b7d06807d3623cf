"""Load the independent reference implementation's market with comove's index."""

from dataclasses import replace

import numpy as np
import pandas as pd


def load_market_with_index(reference, bars_path, readings_path, output_directory):
    """Return the reference market for `bars_path`, labelled by the index in `readings_path`.

    The reference index is the mean log return. All prices are scaled by a common factor that
    makes it equal to comove's, so `reference` still computes every label.
    """
    market = reference["load_market"](bars_path)
    readings = pd.read_csv(readings_path, index_col="time", parse_dates=True)
    log_index = np.log(readings["index"]).reindex(market.move.index, method="ffill")
    offsets = (log_index.diff() - market.move).fillna(0).cumsum()
    bars = pd.read_parquet(bars_path, columns=["time", "symbol", "close"])
    # Offsets are labelled by block end, and bars by their start.
    ends = bars["time"].dt.as_unit("ns") + offsets.index.to_series().diff().min()
    rows = offsets.index.get_indexer(ends, method="ffill")
    bars["close"] = bars["close"] * np.exp(np.where(rows < 0, 0, offsets.to_numpy()[rows]))
    bars.to_parquet(scaled_path := output_directory / "scaled_bars.parquet")
    return replace(reference["load_market"](scaled_path), returns=market.returns)
