"""Build the links to the monitor's page that messages contain."""

import os
import socket
from urllib.parse import quote, unquote, urlsplit

from comove_monitor.alerts.alert import (
    DAILY_DIGEST,
    DATA_LOSS,
    MONITOR_STARTED,
    MONITOR_STOPPED,
    OUTAGE_SUMMARY,
    TEST_ALERT,
    Alert,
)
from comove_monitor.config.values import expand_environment_variables, validate_url
from comove_streams.errors import InputError

RUNBOOK_PATH = "runbook"
# The store does not have these notices, or not with the id that a route sends.
_VIEWS_BY_NOTICE_NAME = frozendict(
    {
        **dict.fromkeys((MONITOR_STARTED, MONITOR_STOPPED, DAILY_DIGEST, TEST_ALERT), "overview"),
        DATA_LOSS: "health",
        OUTAGE_SUMMARY: "alerts",
    }
)


def parse_public_url(public_url: str) -> str:
    """Return the setting with a trailing slash. Raise `InputError` if it could leak a secret."""
    url = validate_url(expand_environment_variables(public_url, "public_url").strip(), "public_url")
    parts, token = urlsplit(url), os.environ.get("COMOVE_TOKEN")
    has_token = token in unquote(parts.path).split("/") if token else False
    if "@" in parts.netloc or "?" in url or "#" in url or has_token:
        raise InputError(
            "public_url appears in every message, so it cannot have a user, a password, a token, "
            "a query or a fragment"
        )
    return url.rstrip("/") + "/"


def resolve_listen_url(listen_url: str) -> str:
    """Replace a wildcard address, which no browser can open, by this machine's host name."""
    parts = urlsplit(listen_url)
    is_wildcard = parts.hostname in ("0.0.0.0", "::")
    return f"http://{socket.gethostname()}:{parts.port}/" if is_wildcard else listen_url


def build_alert_url(page_url: str, alert: Alert) -> str:
    """Return the link that opens `alert`, or the view that has its details if it is not stored."""
    view = _VIEWS_BY_NOTICE_NAME.get(alert.name)
    target = f"view={view}" if view else f"alert={alert.id}"
    return f"{page_url}#market={quote(alert.market, safe='')}&{target}"


def build_runbook_url(page_url: str, alert_name: str) -> str:
    return f"{page_url}{RUNBOOK_PATH}#{quote(alert_name, safe='')}"
