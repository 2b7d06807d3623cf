"""Send alerts through Apprise, to Slack, Telegram, e-mail, ntfy, PagerDuty and other services."""

import asyncio
import re
from collections.abc import Sequence
from typing import Any

import apprise
import requests

from comove_monitor.alerts.alert import Alert
from comove_monitor.alerts.links import build_alert_url
from comove_monitor.alerts.routes.apprise_services import AppriseService
from comove_monitor.alerts.routes.base import DeliveryError, Route
from comove_monitor.alerts.routes.response_capture import capture_responses
from comove_monitor.alerts.severity import sort_by_urgency
from comove_monitor.alerts.text import format_message_paragraphs, format_message_title
from comove_monitor.config.schema import RouteConfig
from comove_monitor.output.console import escape_control_characters

_NOTIFY_TYPES = {"critical": "failure", "warning": "warning", "info": "info"}
_HOMOGLYPHS = str.maketrans("<>*`~|", "\u2039\u203a\u2217\u02cb\u223c\u2223")


class AppriseRoute(Route):
    """Send a title and summaries as plain text, or open and resolve an incident for each alert."""

    route_type = "apprise"

    def __init__(self, config: RouteConfig, position: int, service: AppriseService) -> None:
        super().__init__(config, position)
        self.opens_incidents = service.opens_incidents
        self.merges_alerts = not service.opens_incidents
        self._service = service

    def accepts(self, alert: Alert) -> bool:
        # An informational notice would open an incident that nothing resolves.
        is_opt_in = self.opens_incidents and (alert.status, alert.severity) == ("notice", "info")
        return super().accepts(alert) and (not is_opt_in or alert.name in self._config.names)

    async def send(self, alerts: Sequence[Alert]) -> None:
        # Version 0.1.0 enqueued merged warnings for incident services too.
        for message in [alerts] if self.merges_alerts else ([alert] for alert in alerts):
            await asyncio.to_thread(self._send_message, message)

    def _send_message(self, alerts: Sequence[Alert]) -> None:
        alert = sort_by_urgency(alerts)[0]
        link = self.public_url and build_alert_url(self.public_url, alert)
        paragraphs = [*map(_escape_markup, format_message_paragraphs(alerts)), link]
        body = "\n\n".join(filter(None, paragraphs))
        plugin = self._service.get_plugin(alert, link)
        with capture_responses() as responses:
            if alert.status == "resolved" and (url := self._service.get_close_url(plugin)):
                is_sent = _close_by_alias(plugin, url, body)
            else:
                with apprise.Apprise(plugin, asset=plugin.asset).notify(
                    title=_escape_markup(format_message_title(alerts)),
                    body=body,
                    notify_type=_get_notify_type(alert),
                    body_format="text",
                ) as result:
                    is_sent = bool(result)
        for response in (redirect for final in responses for redirect in final.history):
            # `requests` follows it with a GET that has no body, and Apprise reports success.
            if response.status_code == 301 and response.request.body:
                raise DeliveryError("HTTP 301; configure the URL that it redirects to")
        if is_sent:
            return
        if failures := [response for response in responses if not response.ok]:
            raise DeliveryError.from_response(failures[-1].status_code, failures[-1].headers)
        raise DeliveryError("the service cannot be reached, or refused the message")


def _get_notify_type(alert: Alert) -> str:
    return "success" if alert.status == "resolved" else _NOTIFY_TYPES[alert.severity]


def _close_by_alias(plugin: Any, url: str, note: str) -> bool:
    """Close an Opsgenie or Jira alert. Return whether the request was accepted.

    Apprise closes only by the request id that it cached, and reports success if it has none.
    """
    try:
        response = requests.post(
            url,
            params={"identifierType": "alias"},
            json={"source": plugin.app_id, "note": note},
            headers={"Authorization": f"GenieKey {plugin.apikey}", "User-Agent": plugin.app_id},
            verify=plugin.verify_certificate,
            timeout=plugin.request_timeout,
            allow_redirects=False,
        )
    except requests.RequestException:
        return False
    return response.status_code < 300


def _escape_markup(text: str) -> str:
    """Disable mentions, links, tags and emphasis in the markup dialects of all services."""
    text = re.sub(r"(@|\]|:(?=//))", "\\1\N{ZERO WIDTH SPACE}", escape_control_characters(text))
    text = re.sub(r"(?<!\w)_|_(?!\w)|__", "\N{FULLWIDTH LOW LINE}", text)
    return text.translate(_HOMOGLYPHS)
