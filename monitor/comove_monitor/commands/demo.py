"""`comove demo`: run the live path against the simulated exchange, on an accelerated clock."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated
lazy import asyncio
lazy import tempfile

from typer import Option
lazy from msgspec.structs import replace

from comove_monitor.commands import options
from comove_monitor.commands.options import Flags, add_flags
lazy from comove_detectors.pipeline import Pipeline
lazy from comove_detectors.portfolio.positions import Position
lazy from comove_detectors.portfolio.settings import PortfolioSettings
lazy from comove_detectors.settings import DetectorSettings
lazy from comove_monitor.config.loading import load_config
lazy from comove_monitor.config.schema import Config
lazy from comove_monitor.lifecycle import run_until_signal
lazy from comove_monitor.live.service import MonitorService
lazy from comove_monitor.output.console import print_status
lazy from comove_streams.live.ingestion import compile_kernels
lazy from comove_streams.simulator.exchange import SimulatedExchange
lazy from comove_streams.simulator.market import SimulatedMarket
lazy from comove_streams.times import HOUR, SECOND

SEED = 1
SYMBOL_COUNT = 40
BLOCKS_PER_SECOND = 5
# Time for the monitor to backfill before the first simulated crash begins.
LEAD_SECONDS = 2.0


@add_flags(options.SERVICE, options.HOLDINGS)
def run_demo(
    flags: Flags,
    seconds: Annotated[float | None, Option(help="Stop after this many seconds.", min=0)] = None,
    rules: Annotated[
        Path | None, Option(help="Try the rules of this configuration file.", metavar="FILE")
    ] = None,
) -> None:
    """Run the monitor against a simulated exchange, with no network."""
    config, stop_event = load_config(flags), asyncio.Event()
    if rules:
        # The file's routes are ignored, so that a simulated crash sends no notification.
        file_rules = load_config({"config": rules}).rules
        config = replace(config, rules=[replace(rule, markets=[]) for rule in file_rules])
    run_until_signal(_watch_simulated_market(config, seconds, stop_event), stop_event)


async def _watch_simulated_market(
    config: Config, duration: float | None, stop_event: asyncio.Event
) -> None:
    print_status("This market is SIMULATED, and says nothing about real ones. Ctrl-C stops it.")
    print_status(f"It correlates, crashes and recovers, at {BLOCKS_PER_SECOND} hours a second.")
    market = SimulatedMarket(SEED, SYMBOL_COUNT, HOUR)
    await asyncio.to_thread(_precompile_kernels, market, bool(config.markets[0].holdings))
    speed = BLOCKS_PER_SECOND * HOUR / SECOND
    async with SimulatedExchange(market, time.time_ns(), speed, LEAD_SECONDS) as exchange:
        with tempfile.TemporaryDirectory(prefix="comove-demo-") as state_directory:
            market_config = replace(
                config.markets[0],
                name="simulated",
                history="45d",
                ws_url=exchange.ws_url,
                rest_url=exchange.rest_url,
            )
            service = MonitorService(
                replace(config, state=state_directory, markets=[market_config])
            )
            service.stop_event = stop_event
            service_task = asyncio.create_task(service.run())
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(service_task), duration)
            stop_event.set()
            await service_task


def _precompile_kernels(market: SimulatedMarket, has_holdings: bool) -> None:
    """Compile the kernels before the accelerated clock starts, or the monitor would lag it."""
    compile_kernels()
    settings = DetectorSettings(
        HOUR, 10, 20, portfolio=PortfolioSettings() if has_holdings else None
    )
    pipeline = Pipeline(settings)
    pipeline.portfolio.set_holdings((Position(market.symbols[0], 1.0),))
    closes = market.generate_blocks(-settings.warm_up_blocks - 1, -1).prices[..., -1]
    for index, prices in enumerate(closes):
        pipeline.update(index * HOUR, market.symbols, prices)
    pipeline.build_portfolio_reports()
