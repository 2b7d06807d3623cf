"""Run the servers that comove connects to, on loopback."""

import asyncio
import json
import shutil
import subprocess
import threading
from contextlib import contextmanager

from comove_streams.simulator.exchange import SimulatedExchange
from comove_streams.simulator.market import SimulatedMarket
from comove_streams.times import HOUR
from tests.support.environment import skip_or_fail
from tests.support.network import fetch_url, find_free_port
from tests.support.polling import wait_until


@contextmanager
def run_server(command, ready_url):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: fetch_url(ready_url)[0] == 200 or server.poll() is not None)
            assert server.poll() is None, f"{command[0]} did not start"
            yield server
        finally:
            server.kill()


@contextmanager
def run_alertmanager(directory, receiver_url, port=None, resolve_timeout="5m"):
    """Run a real Alertmanager that notifies `receiver_url` within 1 s. Yield its address."""
    executable = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
    address = f"127.0.0.1:{port or find_free_port()}"
    route = {"receiver": "test", "group_by": ["..."], "group_wait": "1s", "group_interval": "1s"}
    config = {
        "global": {"resolve_timeout": resolve_timeout},
        "route": route,
        "receivers": [{"name": "test", "webhook_configs": [{"url": receiver_url}]}],
    }
    (directory / "alertmanager.yml").write_text(json.dumps(config))
    command = [
        executable or skip_or_fail("needs Alertmanager"),
        f"--config.file={directory / 'alertmanager.yml'}",
        f"--storage.path={directory / 'alertmanager'}",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    ]
    with run_server(command, f"http://{address}/-/ready"):
        yield address


@contextmanager
def run_simulated_exchange(blocks_per_second, symbol_count=12, seed=1, start_block=0):
    """Run the simulated exchange on a background thread. Its `flags` point `watch` at it."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    market = SimulatedMarket(seed, symbol_count, HOUR)
    lead_seconds = -start_block / blocks_per_second
    exchange = SimulatedExchange(
        market, 1_700_000_000 * 10**9, 3_600 * blocks_per_second, lead_seconds
    )
    exchange.call = lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop).result()
    exchange.call(exchange.__aenter__())
    exchange.flags = ("--ws-url", exchange.ws_url, "--rest-url", exchange.rest_url)
    try:
        yield exchange
    finally:
        exchange.call(exchange.__aexit__())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
