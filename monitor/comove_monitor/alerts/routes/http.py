"""Send the HTTP requests of webhooks, Alertmanager and the heartbeat."""

from collections.abc import Mapping
from urllib.parse import urlsplit

import aiohttp

from comove_monitor.alerts.routes.base import DeliveryError
from comove_streams.network import get_tls_context, is_loopback

TIMEOUT = aiohttp.ClientTimeout(total=10)


async def send_request(
    url: str, body: bytes | None = None, headers: dict[str, str] | None = None
) -> Mapping[str, str]:
    """POST the JSON `body`, or GET if there is none, and return the response's headers.

    Raise `DeliveryError` unless the status is 2xx.
    """
    headers = {"Content-Type": "application/json", "User-Agent": "comove"} | (headers or {})
    use_proxy = not is_loopback(urlsplit(url).hostname)
    connector = aiohttp.TCPConnector(ssl=get_tls_context())
    try:
        async with (
            aiohttp.ClientSession(
                connector=connector, timeout=TIMEOUT, trust_env=use_proxy
            ) as session,
            # Following a redirect would convert the POST to a GET, and lose the alert.
            session.request(
                "POST" if body else "GET", url, data=body, headers=headers, allow_redirects=not body
            ) as response,
        ):
            if response.status >= 300:
                raise DeliveryError.from_response(response.status, response.headers)
            return response.headers
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # The error's message may include the URL.
        raise DeliveryError(type(error).__name__) from None
