"""Start and stop the HTTP server, and map its paths to handlers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from aiohttp import web

from comove_monitor.alerts.links import RUNBOOK_PATH
from comove_monitor.web.api import ServiceState, register_api
from comove_monitor.web.assets import add_security_headers, get_asset
from comove_monitor.web.auth import create_auth_middleware, parse_listen_address
from comove_monitor.web.connections import (
    IDLE_TIMEOUT_SECONDS,
    ConnectionLimiter,
    get_connection_limit,
)
from comove_monitor.web.runbook import get_runbook
from comove_streams.errors import InputError


@asynccontextmanager
async def serve_http(service: ServiceState) -> AsyncIterator[str]:
    """Serve until the context exits, and yield the page's URL."""
    host, port = parse_listen_address(service.config)
    limiter = ConnectionLimiter(get_connection_limit())
    runner = web.AppRunner(
        _create_app(service, limiter),
        access_log=None,
        shutdown_timeout=1,
        keepalive_timeout=IDLE_TIMEOUT_SECONDS,
    )
    await runner.setup()
    try:
        try:
            listener = await asyncio.get_running_loop().create_server(
                lambda: limiter.create_protocol(runner),
                host,
                port,
                # The event loop accepts this many at once, before any can be closed.
                backlog=limiter.limit // 2,
            )
        except OSError as error:
            raise InputError(
                f"cannot listen on {service.config.listen} ({error.strerror}); change --listen"
            ) from None
        with closing(listener):
            bound_port = listener.sockets[0].getsockname()[1]
            yield f"http://{f'[{host}]' if ':' in host else host}:{bound_port}/"
    finally:
        await runner.cleanup()


def _create_app(service: ServiceState, limiter: ConnectionLimiter) -> web.Application:
    app = web.Application(
        middlewares=[limiter.track_request, create_auth_middleware(service.config)]
    )
    app.on_response_prepare.append(add_security_headers)
    app.router.add_get("/", get_asset)
    app.router.add_get("/static/{name}", get_asset)
    app.router.add_get(f"/{RUNBOOK_PATH}", get_runbook)
    register_api(app, service)
    return app
