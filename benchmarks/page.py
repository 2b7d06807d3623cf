"""Measure how long the page takes to draw a past time, and the latency of alerts meanwhile.

The real service has 1,200 hourly blocks of 500 simulated symbols. Chromium selects times that no
cache has, and then steps block by block. A measurement ends with the first frame after the heat
map, the changes, the spectrum, the molecules and the timeline have all been rendered. A rule fires
and resolves on live blocks, which arrive every second in a further pass.
"""

import multiprocessing
import os
import sys
import time
from contextlib import redirect_stdout
from multiprocessing.connection import Connection

import numpy as np
import psutil

from benchmarks.common import create_parser, print_table_header, print_table_row
from comove_monitor.config.schema import RouteConfig, RuleConfig
from comove_monitor.output.console import console
from comove_streams.times import HOUR, format_time
from tests.monitor.web.client import START_TIME, ControlledFeed, run_service
from tests.monitor.web.page.helpers import open_page, show_state
from tests.support.browser import launch_browser
from tests.support.network import WebhookReceiver
from tests.support.polling import wait_until

# The history ends this many blocks into the simulated market's scenario.
END_BLOCK_INDEX = 300
WARM_UP_BLOCKS = 600
BLOCK_INTERVAL_SECONDS = 1.0
BACKFILL_TIMEOUT_SECONDS = 900
RULE = RuleConfig(name="Rise", measure="index", over="1h", relative=True, above=0, resolve_at=0)
PRICE_FACTOR = 1.03
MEASURE_DRAW = """async (fragment) => {
    const waitForFrame = () => new Promise(requestAnimationFrame);
    const start = performance.now();
    location.hash = fragment;
    await new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
    while (document.querySelector("[aria-busy]:not([hidden])")) await waitForFrame();
    await waitForFrame();
    const caption = document.querySelector("#matrix .caption").textContent;
    return [(performance.now() - start) / 1000, caption];
}"""


def run_browser(pipe: Connection) -> None:
    """Receive the service's URL, and then lists of states. Reply with the seconds for each."""
    with launch_browser() as browser, open_page(browser, pipe.recv()) as page:
        show_state(page, view="structure")
        pipe.send([])
        while times := pipe.recv():
            durations = []
            for block_time, order in times:
                fragment = f"view=structure&time={block_time}" + (order and f"&order={order}")
                seconds, caption = page.evaluate(MEASURE_DRAW, fragment)
                if block_time[:16].replace("T", " ") not in caption:
                    sys.exit(f"the heat map of {block_time} has the caption {caption!r}")
                durations.append(seconds)
            pipe.send(durations)


def measure_alert_latency(feed: ControlledFeed, receiver: WebhookReceiver) -> float:
    """Send a block that changes the rule's state, and return the seconds until its webhook."""
    feed.scale = PRICE_FACTOR if feed.scale == 1 else 1
    (block,) = feed.generate_blocks(1)
    request_count, start_time = len(receiver.requests), time.monotonic()
    feed.write_blocks([block])
    request = wait_until(lambda: receiver.requests[request_count:])[0]
    time.sleep(max(0, start_time + BLOCK_INTERVAL_SECONDS - time.monotonic()))
    return float(request.time - start_time)


def get_cpu_seconds() -> float:
    """Return the CPU time of the service, its worker and the browser."""
    process = psutil.Process()
    return sum(
        sum(member.cpu_times()[:2]) for member in (process, *process.children(recursive=True))
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--symbols", type=int, default=500, help="symbol count")
    options = parser.parse_args()
    symbol_count, block_count, count = (
        (30, 700, 2) if options.quick else (options.symbols, 1_200, 8)
    )
    feed = ControlledFeed(END_BLOCK_INDEX - block_count, block_count, symbol_count)
    indices = np.arange(END_BLOCK_INDEX - block_count + WARM_UP_BLOCKS, END_BLOCK_INDEX - count)
    indices = np.random.default_rng(0).permutation(indices)[: 2 * count]
    jumps = [(format_time(START_TIME + int(index) * HOUR), "") for index in indices]
    step_times = [format_time(START_TIME + (int(indices[0]) + n) * HOUR) for n in range(count + 1)]
    steps = [(step_time, step_times[0]) for step_time in step_times[1:]]
    pipe, child_pipe = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=run_browser, args=(child_pipe,))
    console.quiet = True
    results: dict[str, list[float]] = {}
    cpu_seconds: dict[str, float] = {}
    with (
        redirect_stdout(None),
        WebhookReceiver() as receiver,
        run_service(
            {"bench": feed},
            {},
            timeout=BACKFILL_TIMEOUT_SECONDS,
            rules=[RULE],
            routes=[RouteConfig(url=receiver.url, names=[RULE.name])],
        ) as client,
    ):
        start_time = time.monotonic()
        wait_until(lambda: client.get_json("/api/prepare")["ready"], BACKFILL_TIMEOUT_SECONDS)
        results["Index the history, once"] = [time.monotonic() - start_time]
        # After this fall the rule is resolved, whatever its state was.
        feed.scale = PRICE_FACTOR
        feed.advance()
        measure_alert_latency(feed, receiver)
        time.sleep(BLOCK_INTERVAL_SECONDS)
        results["Alert, page closed"] = [
            measure_alert_latency(feed, receiver) for _ in range(count)
        ]
        process.start()
        child_pipe.close()
        pipe.send(client.url)
        pipe.recv()
        for label, times in ("Draw a random moment", jumps[:count]), ("Draw the next block", steps):
            start_cpu_seconds = get_cpu_seconds()
            pipe.send(times)
            results[label] = pipe.recv()
            cpu_seconds[label] = (get_cpu_seconds() - start_cpu_seconds) / count
        pipe.send(jumps[count:])
        latencies = [measure_alert_latency(feed, receiver)]
        while not pipe.poll():
            latencies.append(measure_alert_latency(feed, receiver))
        results["Draw a random moment, with a block every second"] = pipe.recv()
        results["Alert, while moments are drawn"] = latencies
        pipe.send([])
        process.join()
    if process.exitcode:
        sys.exit("the page logged an error")

    print(
        f"{symbol_count:,} symbols, {block_count:,} blocks; load average {os.getloadavg()[0]:.1f}"
    )
    print_table_header("Work", "Count", "Median", "Maximum", "Mean CPU time")
    for label, seconds in results.items():
        durations = np.median(seconds), max(seconds), cpu_seconds.get(label)
        print_table_row(
            label,
            len(seconds),
            *(f"{duration:.2f} s" if duration else "" for duration in durations),
        )


if __name__ == "__main__":
    main()
