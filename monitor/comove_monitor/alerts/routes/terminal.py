"""Print alerts to standard output."""

from collections.abc import Sequence

from comove_monitor.alerts.alert import DAILY_DIGEST, MONITOR_STARTED, MONITOR_STOPPED, Alert
from comove_monitor.alerts.routes.base import DeliveryError, Route
from comove_monitor.config.schema import RouteConfig
from comove_monitor.output.console import escape_control_characters
from comove_monitor.output.formatting import format_alert


class TerminalRoute(Route):
    """The built-in route, which prints one line for each alert."""

    route_type = "terminal"

    def __init__(self) -> None:
        super().__init__(RouteConfig(url="terminal"), position=0)

    def accepts(self, alert: Alert) -> bool:
        # Standard error already has their content.
        return alert.name not in (MONITOR_STARTED, MONITOR_STOPPED, DAILY_DIGEST)

    async def send(self, alerts: Sequence[Alert]) -> None:
        try:
            for alert in alerts:
                print(escape_control_characters(format_alert(alert)), flush=True)
        except OSError as error:
            raise DeliveryError(f"standard output: {error.strerror}") from None
