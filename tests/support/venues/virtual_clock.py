"""Run real sockets on a virtual clock, which advances to the next timer when the loop is idle.

Per-minute rate limits and overnight closures are thus tested unscaled, whatever the CPU load.
"""

import asyncio
import math
import selectors
from unittest.mock import patch

from comove_streams.times import SECOND


class _VirtualClockSelector(selectors.DefaultSelector):
    elapsed = 0
    has_data_in_flight = False

    def select(self, timeout=None):
        events = super().select(0)
        if not events and timeout != 0:
            if self.has_data_in_flight:
                events = super().select(0.05)
            if not events:
                self.elapsed += math.ceil(timeout * SECOND) + 1
            self.has_data_in_flight = False
        if events:
            self.has_data_in_flight = False
        return events


class _VirtualClockLoop(asyncio.SelectorEventLoop):
    def __init__(self, selector):
        super().__init__(selector)
        self.selector = selector

    def run_in_executor(self, executor, function, *args):
        """Run `function` inline, since the virtual clock would advance while a thread runs."""
        future = self.create_future()
        try:
            future.set_result(function(*args))
        except Exception as error:
            future.set_exception(error)
        return future

    def _make_socket_transport(self, *args, **kwargs):
        transport = super()._make_socket_transport(*args, **kwargs)
        write = transport.write

        def record_write(data):
            self.selector.has_data_in_flight = True
            write(data)

        transport.write = record_write
        return transport


def run_with_virtual_clock(start, coroutine, poll_interval=1.0):
    """Run `coroutine` from the timestamp `start`, with feeds polling every `poll_interval` s."""
    selector = _VirtualClockSelector()
    clocks = {
        "time_ns": lambda: start + selector.elapsed,
        "time": lambda: (start + selector.elapsed) / SECOND,
        "monotonic": lambda: 1_000 + selector.elapsed / SECOND,
    }
    with (
        patch.multiple("time", **clocks),
        patch("comove_streams.live.venue_feed.POLL_INTERVAL_SECONDS", poll_interval),
        asyncio.Runner(loop_factory=lambda: _VirtualClockLoop(selector)) as runner,
    ):
        return runner.run(coroutine)
