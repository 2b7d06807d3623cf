"""`comove watch`: monitor live markets."""

from functools import partial
from typing import Annotated

from typer import Argument

from comove_monitor.commands import kafka_options, options
from comove_monitor.commands.options import Flags, add_flags
lazy from comove_monitor.config.loading import load_service_config
lazy from comove_monitor.lifecycle import run_until_signal
lazy from comove_monitor.live.reload import reload_on_request
lazy from comove_monitor.live.service import MonitorService
lazy from comove_monitor.signals import create_hangup_event
lazy from comove_monitor.sources.feeds import STANDARD_INPUT_VENUE
lazy from comove_streams.kafka.transport.allocator import tune_allocator


@add_flags(
    options.VENUE,
    options.STATE,
    options.SERVICE,
    options.BLOCKS,
    options.DETECTORS,
    options.HOLDINGS,
    kafka_options.CLUSTER,
    kafka_options.CONSUMER,
    kafka_options.WATCH,
    options.CONFIG,
)
def run_watch(
    flags: Flags,
    venue: Annotated[
        str | None,
        Argument(
            metavar="[VENUE]",
            help="Default: coinbase. - reads trades as JSON Lines from standard input.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Watch a live market, send alerts and serve metrics."""
    reload_event = create_hangup_event()
    venue = STANDARD_INPUT_VENUE if venue == "-" else venue
    load_config = partial(load_service_config, {**flags, "venue": venue})
    config = load_config()
    if any(market.kafka for market in config.markets):
        tune_allocator()
    service = MonitorService(config)
    service.background_jobs.append(partial(reload_on_request, service, load_config, reload_event))
    run_until_signal(service.run(), service.stop_event)
