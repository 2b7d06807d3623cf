"""`comove check`: validate the configuration, and test each source and route."""

from pathlib import Path
from typing import Annotated
lazy import asyncio

from typer import Argument, Exit, Option

from comove_monitor.commands import kafka_options, options
from comove_monitor.commands.options import Flags, add_flags
lazy from comove_monitor.checks.runner import DEFAULT_TIMEOUT_SECONDS, run_checks
lazy from comove_monitor.config.loading import load_service_config
lazy from comove_monitor.live.service import MonitorService


@add_flags(
    options.VENUE,
    {"notify": options.SERVICE["notify"], "holdings": options.HOLDINGS["holdings"]},
    kafka_options.CLUSTER,
    options.CONFIG,
)
def run_check(
    flags: Flags,
    venue: Annotated[
        str | None,
        Argument(
            metavar="[VENUE]", help="Default: the configured one, or coinbase.", show_default=False
        ),
    ] = None,
    record: Annotated[
        Path | None, Option(metavar="FILE", help="Write the raw frames here, for a bug report.")
    ] = None,
    send_test: Annotated[
        bool, Option("--send-test", help="Send a TestAlert through every route.")
    ] = False,
    seconds: Annotated[
        int | None, Option(min=1, max=3_600, metavar="N", help="Timeout. Default: 7.")
    ] = None,
) -> None:
    """Validate the configuration, and test each source from this machine."""
    service = MonitorService(load_service_config({**flags, "venue": venue}))
    timeout = seconds or DEFAULT_TIMEOUT_SECONDS
    raise Exit(asyncio.run(run_checks(service, timeout, record, send_test)))
