"""`comove simulate`: serve the simulated exchange."""

import time
from typing import Annotated
lazy import asyncio

from typer import Option

from comove_streams.errors import InputError
lazy from comove_monitor.lifecycle import run_until_signal
lazy from comove_streams.simulator.exchange import SimulatedExchange
lazy from comove_streams.simulator.market import SimulatedMarket
lazy from comove_streams.times import HOUR


def run_simulate(
    port: Annotated[int, Option(help="Port on 127.0.0.1.", min=0, max=65535)] = 9809,
    symbols: Annotated[int, Option(help="Number of symbols.", min=3, max=5000)] = 40,
    speed: Annotated[float, Option(help="Multiple of wall-clock speed.", min=1, max=1e6)] = 3600,
    seed: Annotated[int, Option(help="Random seed of the market.", min=0)] = 1,
) -> None:
    """Serve the simulated exchange alone, for `comove watch` to connect to."""
    stop_event = asyncio.Event()

    async def serve_exchange() -> None:
        market = SimulatedMarket(seed, symbols, HOUR)
        async with SimulatedExchange(market, time.time_ns(), speed, port=port) as exchange:
            urls = f"--ws-url {exchange.ws_url} --rest-url {exchange.rest_url}"
            print(f"Simulated. Connect with: comove watch --market simulated {urls}", flush=True)
            await stop_event.wait()

    try:
        run_until_signal(serve_exchange(), stop_event)
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {error.strerror}") from None
