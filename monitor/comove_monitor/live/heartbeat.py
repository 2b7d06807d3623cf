"""Send periodic requests to an external dead man's switch."""

import asyncio
import logging
from collections.abc import Callable

from comove_monitor.alerts.routes.base import DeliveryError
from comove_monitor.alerts.routes.http import send_request

logger = logging.getLogger(__name__)

HEARTBEAT_INTERVAL_SECONDS = 60.0
HEALTH_POLL_INTERVAL_SECONDS = 1.0


async def send_heartbeats(url: str, is_healthy: Callable[[], bool]) -> None:
    """GET `url` periodically, but only while `is_healthy`, so that any failure trips the switch."""
    while True:
        if not is_healthy():
            await asyncio.sleep(HEALTH_POLL_INTERVAL_SECONDS)
            continue
        try:
            await send_request(url)
        except DeliveryError as error:
            logger.warning("Cannot send the heartbeat (%s)", error)
        await asyncio.sleep(HEARTBEAT_INTERVAL_SECONDS)
