"""Measure the latency of scrapes and of alerts while the service is under load.

The real service processes a block of 2,000 symbols every 0.4 s. Another process scrapes it,
receives its webhooks, and polls everything that an open page does. The market falls on a block
with a state refit, so that an alert has to wait for a refit.
"""

import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Collection
from contextlib import redirect_stdout
from multiprocessing.connection import Connection
from typing import get_args

import numpy as np

from benchmarks.common import create_parser, print_table_header, print_table_row
from comove_detectors.settings import DetectorSettings
from comove_detectors.state_transition import REFITS_PER_WINDOW
from comove_monitor.config.schema import RouteConfig
from comove_monitor.output.console import console
from comove_monitor.web.figures.request import FigureType
from comove_streams.times import HOUR, format_time
from tests.monitor.web.client import START_TIME, ControlledFeed, run_service
from tests.support.network import WebhookReceiver, fetch_url
from tests.support.polling import wait_until

SETTINGS = DetectorSettings.for_block(HOUR)
REFIT_INTERVAL_BLOCKS = SETTINGS.long_window // REFITS_PER_WINDOW
BLOCK_COUNT = 2 * REFIT_INTERVAL_BLOCKS
# The run ends this many blocks into the simulated market's scenario.
END_BLOCK_INDEX = 60
CRASH_PRICE_FACTOR = 0.85
SCRAPE_INTERVAL_SECONDS = 0.01
PAGE_POLL_INTERVAL_SECONDS = 0.2
BACKFILL_TIMEOUT_SECONDS = 900
PAGE_API_PATHS = [
    "status",
    "timeline",
    "alerts",
    *(f"figure?window=long&kind={figure_type}" for figure_type in get_args(FigureType)),
]

# The start and end, in seconds of time.monotonic().
type TimeSpan = tuple[float, float]


def run_clients(pipe: Connection) -> None:
    """Scrape the service, poll its page and receive its webhooks until `pipe` has a message.

    Send the webhook URL and receive the service URL first. At the end, send the time span of each
    scrape, the set of HTTP statuses, and each alert's block time with its arrival time.
    """

    def poll_page() -> None:
        while not pipe.poll(PAGE_POLL_INTERVAL_SECONDS):
            for path in PAGE_API_PATHS:
                statuses.append(fetch_url(f"{service_url}/api/{path}")[0])

    scrape_spans: list[TimeSpan] = []
    statuses: list[int] = []
    with WebhookReceiver() as receiver:
        pipe.send(receiver.url)
        service_url = pipe.recv()
        threading.Thread(target=poll_page, daemon=True).start()
        while not pipe.poll(SCRAPE_INTERVAL_SECONDS):
            start_time = time.monotonic()
            statuses.append(fetch_url(f"{service_url}/metrics")[0])
            scrape_spans.append((start_time, time.monotonic()))
        arrivals = [
            (alert["time"], request.time)
            for alert, request in zip(receiver.accepted, receiver.requests, strict=True)
        ]
        pipe.send((scrape_spans, set(statuses), arrivals))


def send_blocks(
    feed: ControlledFeed, interval_seconds: float
) -> tuple[dict[str, TimeSpan], dict[str, TimeSpan]]:
    """Return the processing spans of all blocks and of those with a refit, by block time."""
    block_spans, refit_spans = {}, {}
    for _ in range(BLOCK_COUNT):
        has_refit = (START_TIME // HOUR + feed.next_index + 1) % REFIT_INTERVAL_BLOCKS == 0
        if has_refit and not refit_spans:
            feed.scale *= CRASH_PRICE_FACTOR
        (block,) = feed.generate_blocks(1)
        start_time = time.monotonic()
        feed.write_blocks([block])
        block_time = format_time(block.end)
        block_spans[block_time] = start_time, time.monotonic()
        if has_refit:
            refit_spans[block_time] = block_spans[block_time]
        time.sleep(max(0, start_time + interval_seconds - time.monotonic()))
    return block_spans, refit_spans


def select_durations(spans: Collection[TimeSpan], periods: Collection[TimeSpan]) -> list[float]:
    """Return the duration of each of `spans` that overlaps one of `periods`."""
    return [
        end - start
        for start, end in spans
        if any(start < period_end and end > period_start for period_start, period_end in periods)
    ]


def print_latencies(label: str, seconds: list[float]) -> None:
    percentiles = np.percentile(seconds, [50, 99, 100]) if seconds else [np.nan] * 3
    print_table_row(label, len(seconds), *(f"{1e3 * value:.1f} ms" for value in percentiles))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--symbols", type=int, default=2_000, help="symbol count")
    options = parser.parse_args()
    symbol_count, interval_seconds = (30, 0.02) if options.quick else (options.symbols, 0.4)
    pipe, child_pipe = multiprocessing.Pipe()
    context = multiprocessing.get_context("spawn")
    context.Process(target=run_clients, args=(child_pipe,), daemon=True).start()
    history_count = SETTINGS.warm_up_blocks + 20
    first_index = END_BLOCK_INDEX - BLOCK_COUNT - history_count
    feed = ControlledFeed(first_index, history_count, symbol_count)
    routes = [RouteConfig(url=pipe.recv(), severity="warning")]
    console.quiet = True
    with (
        redirect_stdout(None),
        run_service({"bench": feed}, {}, timeout=BACKFILL_TIMEOUT_SECONDS, routes=routes) as client,
    ):
        market = client.markets["bench"]
        pipe.send(client.url)
        block_spans, refit_spans = send_blocks(feed, interval_seconds)
        feed.has_open_block, start_time = True, time.monotonic()
        wait_until(lambda: market.provisional)
        provisional_span = start_time, time.monotonic()
        pipe.send("stop")
        scrape_spans, statuses, arrivals = pipe.recv()
    if statuses != {200}:
        sys.exit(f"expected only HTTP status 200, but received {sorted(statuses)}")
    if market.status.failure_counts:
        sys.exit(f"detectors failed: {market.status.failure_counts}")

    print(f"{symbol_count:,} symbols, {BLOCK_COUNT} blocks; load average {os.getloadavg()[0]:.1f}")
    print_table_header("Latency", "Count", "Median", "99th percentile", "Maximum")
    for label, periods in (
        ("Scrape", [(0, provisional_span[1])]),
        ("Scrape during a state refit", refit_spans.values()),
        ("Scrape during a provisional reading", [provisional_span]),
    ):
        print_latencies(label, select_durations(scrape_spans, periods))
    for label, spans in ("Alert", block_spans), ("Alert on a block with a refit", refit_spans):
        latencies = [
            arrival_time - spans[block_time][0]
            for block_time, arrival_time in arrivals
            if block_time in spans
        ]
        if not latencies:
            sys.exit(f"no webhook arrived for the row {label!r}")
        print_latencies(label, latencies)


if __name__ == "__main__":
    main()
