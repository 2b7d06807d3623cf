"""Control read access to the server, which has no endpoint that changes state."""

import hmac
import os
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import BasicAuth, web
from aiohttp.typedefs import Handler, Middleware

from comove_monitor.config.schema import Config
from comove_streams.errors import InputError
from comove_streams.network import is_loopback

PROBE_PATHS = ("/healthz", "/readyz")


def parse_listen_address(config: Config) -> tuple[str, int]:
    """Return the host and port of `config.listen`.

    Raise `InputError` if it is malformed, or not loopback without a token or `no_token`.
    """
    try:
        address = urlsplit(f"//{config.listen}")
        host, port = address.hostname or "127.0.0.1", address.port
    except ValueError:
        port = None
    if port is None:
        raise InputError(f"listen must be HOST:PORT, such as 127.0.0.1:9808, not {config.listen!r}")
    if not (is_loopback(host) or config.no_token or os.environ.get("COMOVE_TOKEN")):
        raise InputError(
            f"listening on {host} allows remote access: set COMOVE_TOKEN, or pass --no-token"
        )
    return host, port


def create_auth_middleware(config: Config) -> Middleware:
    """Require `COMOVE_TOKEN` if it is set, and otherwise a loopback Host unless `no_token`."""
    token = os.environ.get("COMOVE_TOKEN")

    def get_auth_error(request: web.Request) -> web.HTTPException | None:
        if token and not hmac.compare_digest(_extract_token(request), token.encode()):
            return web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="comove"'})
        if request.path == "/metrics" or is_host_trusted(request, config):
            return None
        return web.HTTPForbidden(text="Use 127.0.0.1, or set COMOVE_TOKEN or --no-token.\n")

    @web.middleware
    async def authorize_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        if (error := get_auth_error(request)) is None:
            return await handler(request)
        if request.path not in PROBE_PATHS:
            raise error
        # A probe's status code is public, but its body names markets and hosts.
        status = (await handler(request)).status
        return web.Response(text="ok\n" if status == 200 else "not ok\n", status=status)

    return authorize_request


def _extract_token(request: web.Request) -> bytes:
    """Return the Basic authentication password or the bearer token."""
    header = request.headers.get("Authorization", "")
    with suppress(ValueError):
        return str(BasicAuth.decode(header, "utf-8").password).encode()
    return header.partition(" ")[2].encode(errors="replace")


def is_host_trusted(request: web.Request, config: Config) -> bool:
    """Return False if `request` may come from another site's page, through DNS rebinding."""
    if config.no_token or os.environ.get("COMOVE_TOKEN"):
        return True
    try:
        return is_loopback(request.url.host)
    except ValueError:
        return False
