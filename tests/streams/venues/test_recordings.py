"""Compare each venue's parser with a reference parser on recorded frames."""

import gzip
import json

import pandas as pd
import pytest

from comove_streams.venues import VENUES
from comove_streams.venues.base import FrameBuffer, Subscribed, VenueOptions

# For each venue: a function that extracts a message's trades, and the keys of symbol, time, price.
REFERENCE_PARSERS = {
    "coinbase": (
        lambda message: [message] * (message["type"] == "match"),
        "product_id",
        "time",
        "price",
    ),
    "binance": (
        lambda message: [message["data"]] * message["stream"].endswith("rade"),
        "s",
        "T",
        "p",
    ),
    "kraken": (lambda message: message["data"], "symbol", "timestamp", "price"),
    "bybit": (lambda message: message["data"], "s", "T", "p"),
    "okx": (
        lambda message: message.get("data", []) * (message["arg"]["channel"] == "trades"),
        "instId",
        "ts",
        "px",
    ),
    "alpaca": (lambda message: message, "S", "t", "p"),
}


def iter_received_frames(path):
    """Yield the received frames. A line that starts with a URL is a sent frame."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines:
        for line in lines:
            if line.strip() and not line.startswith(b"wss://"):
                yield line.partition(b" ")[2] if line[:1].isdigit() else line


def parse_timestamp(value):
    return int(value) * 10**6 if str(value).isdigit() else pd.Timestamp(value).as_unit("ns").value


@pytest.mark.parametrize(
    ("file_name", "ack_count"),
    [
        ("coinbase_exchange_2021.txt.gz", 1),
        ("binance_spot_2021.txt.gz", 0),
        ("binance_spot_btcusdt_2024.txt.gz", 0),
        ("binance_spot_ethusdt_2024.txt.gz", 0),
        ("kraken_v2_2026.jsonl", 0),
        ("bybit_v5_2023.jsonl", 0),
        ("okx_2022.txt.gz", 6),
        ("alpaca_2023.jsonl", 0),
    ],
)
def test_parsed_trades_match_reference_parser(data_directory, file_name, ack_count):
    venue, buffer = VENUES[file_name.partition("_")[0]](VenueOptions()), FrameBuffer()
    extract_trades, symbol_key, time_key, price_key = REFERENCE_PARSERS[venue.name]
    frames = list(iter_received_frames(data_directory / "frames" / file_name))
    events = [event for frame in frames if (event := venue.parse_frame(frame, buffer))]
    expected = [
        (trade[symbol_key], parse_timestamp(trade[time_key]), float(trade[price_key]))
        for frame in frames
        for trade in extract_trades(json.loads(frame))
    ]
    assert expected
    assert [row[:3] for row in buffer.rows] == expected
    assert events == [Subscribed()] * ack_count
    if venue.has_sequential_ids:
        ids = pd.DataFrame(buffer.rows).groupby(0)[3]
        assert set(ids.diff().dropna()) <= {1}
