"""Handle SIGHUP, which by default terminates the process without a message."""

import asyncio
import logging
import signal
import sys
from collections.abc import Callable

logger = logging.getLogger(__name__)


def create_hangup_event() -> asyncio.Event:
    """Return an event that each SIGHUP sets, also before the event loop has started."""
    event = asyncio.Event()

    def set_event() -> None:
        try:
            asyncio.get_running_loop().call_soon_threadsafe(event.set)
        except RuntimeError:
            event.set()

    _set_hangup_handler(set_event)
    return event


def ignore_hangup(command_name: str) -> None:
    """Log each SIGHUP, and continue."""
    message = "SIGHUP is ignored, because %s cannot reload; restart it to apply new settings"
    _set_hangup_handler(lambda: logger.warning(message, command_name))


def _set_hangup_handler(handler: Callable[[], None]) -> None:
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, lambda *_: handler())
