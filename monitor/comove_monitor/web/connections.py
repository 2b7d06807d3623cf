"""Limit the server's connections, so that clients cannot exhaust the file descriptors."""

import asyncio
import logging
import sys
lazy import resource

from aiohttp import web
from aiohttp.typedefs import Handler

logger = logging.getLogger(__name__)

IDLE_TIMEOUT_SECONDS = 30.0
MAX_CONNECTIONS = 256
# Feeds, the store and alert delivery need the rest of the open-file limit.
OPEN_FILES_PER_CONNECTION = 8


def get_connection_limit() -> int:
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    open_file_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if open_file_limit == resource.RLIM_INFINITY:
        return MAX_CONNECTIONS
    return min(MAX_CONNECTIONS, open_file_limit // OPEN_FILES_PER_CONNECTION)


class ConnectionLimiter:
    """Close the oldest connections above `limit`, idle ones first, so that probes still connect."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._busy_connections: set[web.RequestHandler] = set()
        self._closed_count = 0

    @web.middleware
    async def track_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._busy_connections.add(request.protocol)
        try:
            return await handler(request)
        finally:
            self._busy_connections.discard(request.protocol)

    def create_protocol(self, runner: web.AppRunner) -> web.RequestHandler:
        """Create the protocol of an accepted connection. `runner` must have been set up."""
        server = runner.server
        assert server is not None
        # A timer runs after the connection has been registered with `server`.
        asyncio.get_running_loop().call_later(0, self._close_excess_connections, server)
        return server()

    def _close_excess_connections(self, server: web.Server) -> None:
        connections = sorted(server.connections, key=self._busy_connections.__contains__)
        transports = [
            connection.transport
            for connection in connections
            if connection.transport and not connection.transport.is_closing()
        ]
        for transport in transports[: -self.limit]:
            # `close` would wait for a client that does not read its response.
            transport.abort()
            self._closed_count += 1
            # Log only when the count is a power of two, so that a client cannot flood the log.
            if self._closed_count.bit_count() == 1:
                logger.warning(
                    "The HTTP server has reached its limit of %d connections; %d closed so far",
                    *(self.limit, self._closed_count),
                )
