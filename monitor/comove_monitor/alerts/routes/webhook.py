"""Post each alert to a webhook as JSON."""

import hmac
import os
from collections.abc import Sequence

from msgspec import json, structs

from comove_monitor.alerts.alert import Alert
from comove_monitor.alerts.links import build_alert_url
from comove_monitor.alerts.routes.base import Route
from comove_monitor.alerts.routes.http import send_request


class WebhookRoute(Route):
    """Post alerts with an idempotency key, and with an HMAC signature if a secret is set."""

    route_type = "webhook"

    async def send(self, alerts: Sequence[Alert]) -> None:
        secret = self._config.secret or os.environ.get("COMOVE_WEBHOOK_SECRET")
        for alert in alerts:
            payload = structs.asdict(alert)
            if self.public_url:
                payload["url"] = build_alert_url(self.public_url, alert)
            body = json.encode(payload)
            headers = {"Idempotency-Key": f"{alert.id}-{alert.status}"}
            if secret:
                signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
                headers["X-Comove-Signature"] = f"sha256={signature}"
            await send_request(self._config.url, body, headers)
