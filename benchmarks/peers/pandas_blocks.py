"""Aggregate a CSV file of trades into hourly last prices with pandas, for `benchmarks.files`.

Arguments: the input file, the output file, and the timestamp format (unix or iso).
"""

import sys

import pandas as pd


def main() -> None:
    input_path, output_path, timestamp_format = sys.argv[1:]
    trades = pd.read_csv(input_path, usecols=["time", "symbol", "price"])
    parse_options = {"format": "ISO8601"} if timestamp_format == "iso" else {"unit": "ms"}
    trades["time"] = pd.to_datetime(trades["time"], utc=True, **parse_options)
    hours = pd.Grouper(key="time", freq="1h", label="right")
    blocks = trades.groupby([hours, "symbol"])["price"].last()
    blocks.to_csv(output_path, date_format="%Y-%m-%dT%H:%M:%SZ")


if __name__ == "__main__":
    main()
