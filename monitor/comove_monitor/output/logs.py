"""Configure logging for the command line."""

import json
import logging
import sys
from datetime import UTC, datetime
from types import TracebackType

import comove_monitor
import comove_streams
from comove_monitor.output.console import (
    ConsoleHandler,
    escape_control_characters,
    status_logger,
)

_PACKAGE_LOGGERS = [logging.getLogger(each.__name__) for each in (comove_monitor, comove_streams)]


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        timestamp = datetime.fromtimestamp(record.created, UTC)
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        message = escape_control_characters(record.getMessage())
        traceback = f"\n{self.formatException(record.exc_info)}" if record.exc_info else ""
        return f"{timestamp:%Y-%m-%dT%H:%M:%SZ} {level}{message}{traceback}"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        timestamp = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {
            "time": timestamp.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def configure_logging(log_format: str | None = None, level: str | None = None) -> None:
    """Log comove's records only: libraries log URLs, which may contain secrets."""
    logging.getLogger().handlers = [logging.NullHandler()]
    set_log_format(log_format or "text")
    set_log_level(level or "info")


def set_log_level(level: str) -> None:
    for logger in _PACKAGE_LOGGERS:
        logger.setLevel(level.upper())


def set_log_format(log_format: str) -> None:
    """With "json", also write status messages and an uncaught exception as JSON lines."""
    is_json = log_format == "json"
    handler = ConsoleHandler(_JsonFormatter() if is_json else _TextFormatter())
    for logger in _PACKAGE_LOGGERS:
        logger.handlers = [handler]
    status_logger.handlers = [handler if is_json else ConsoleHandler()]
    sys.excepthook = _log_uncaught_exception if is_json else sys.__excepthook__


def _log_uncaught_exception(
    _: type[BaseException], error: BaseException, __: TracebackType | None
) -> None:
    status_logger.critical("comove stopped on an internal error", exc_info=error)
