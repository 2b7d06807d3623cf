"""Assemble the HTTP API: its routes, its OpenAPI description and its background work."""

from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from comove_monitor.web.cache import ResultCache
from comove_monitor.web.errors import ApiError, UnavailableError
from comove_monitor.web.handlers.base import create_json_response
from comove_monitor.web.handlers.events import EventHandlers
from comove_monitor.web.handlers.service import ServiceHandlers, ServiceState
from comove_monitor.web.handlers.state import StateHandlers
from comove_monitor.web.handlers.stored import StoredDataHandlers
from comove_monitor.web.handlers.windows import WindowHandlers
from comove_monitor.web.schema.openapi import Endpoint, build_openapi_document
from comove_monitor.web.state.reader import StateReader
from comove_monitor.web.symbol_metrics import SymbolCollector
from comove_monitor.web.worker import WorkerProcess

__all__ = ["ServiceState", "register_api"]

RETRY_AFTER_SECONDS = 2


def register_api(app: web.Application, service: ServiceState) -> None:
    """Add the API's routes to `app`, and stop its background work when `app` is cleaned up."""
    markets, worker, cache = service.markets, WorkerProcess(), ResultCache[bytes](len)
    reader = StateReader(worker)
    symbol_collector, event_handlers = SymbolCollector(markets, reader), EventHandlers(markets)
    window_handlers = WindowHandlers(markets, cache, reader, worker)

    async def get_openapi_document(_: web.Request) -> web.Response:
        """Return this description."""
        return create_json_response(build_openapi_document(endpoints))

    async def end_streams(_: web.Application) -> None:
        event_handlers.close()

    async def stop_background_work(_: web.Application) -> None:
        for resource in cache, window_handlers.window_cache, symbol_collector, reader:
            await resource.close()
        worker.close()

    endpoints: list[Endpoint] = [
        *ServiceHandlers(service, symbol_collector).list_endpoints(),
        *StoredDataHandlers(markets, cache).list_endpoints(),
        *StateHandlers(markets, cache, reader).list_endpoints(),
        *window_handlers.list_endpoints(),
        *event_handlers.list_endpoints(),
        Endpoint("/api/openapi.json", get_openapi_document, dict[str, Any]),
    ]
    app.add_routes(web.get(endpoint.path, endpoint.handler) for endpoint in endpoints)
    app.middlewares.append(_convert_api_errors)
    app.on_shutdown.append(end_streams)
    app.on_cleanup.append(stop_background_work)


@web.middleware
async def _convert_api_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ApiError as error:
        is_temporary = isinstance(error, UnavailableError)
        headers = {"Retry-After": str(RETRY_AFTER_SECONDS)} if is_temporary else None
        return web.Response(text=f"{error}\n", status=error.status, headers=headers)
