"""Read files and data frames of trades or bars into trade batches and blocks.

Each file passes through these stages:

1. `sources` expands the paths to byte streams.
2. `formats` opens a stream as a `RawTable`.
3. `schema` maps its columns to those of a `PriceTable`.
4. `reader` converts the rows to trades, with the parsers in `values`.
5. `alignment` moves each bar to its end time.
6. `aggregation` adds the trades to blocks, and checks for `conflicts`.

`inspection` runs stages 2 to 4 on a sample of every file, and `loading` drives the full read.
"""

from comove_streams.files.diagnostics import ReadDiagnostics
from comove_streams.files.inspection import TableInput
from comove_streams.files.loading import read_history, read_open_prices, read_trades
from comove_streams.files.options import ReadOptions

__all__ = [
    "ReadDiagnostics",
    "ReadOptions",
    "TableInput",
    "read_history",
    "read_open_prices",
    "read_trades",
]
