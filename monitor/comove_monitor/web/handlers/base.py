"""Shared handler code: market selection, the response cache and JSON responses."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any

from aiohttp import web
from msgspec import json

from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.web.cache import ResultCache
from comove_monitor.web.schema.openapi import JSON_MEDIA_TYPE
from comove_monitor.web.schema.parameters import select_markets


class CachingHandlers:
    """The base class of the handlers that compute responses for one of `markets`."""

    def __init__(self, markets: Sequence[MarketRunner], cache: ResultCache[bytes]) -> None:
        self._markets = markets
        self._cache = cache

    def _select_market(self, request: web.Request) -> MarketRunner:
        return select_markets(request, self._markets)[0]

    async def _respond_from_cache(
        self,
        request: web.Request,
        key: Hashable,
        compute: Callable[[], Awaitable[Any]],
        content_type: str = JSON_MEDIA_TYPE,
    ) -> web.Response:
        """Respond with the result of `compute`, which is encoded as JSON unless it is bytes."""

        async def compute_body() -> bytes:
            result = await compute()
            if isinstance(result, bytes):
                return result
            return await asyncio.to_thread(json.encode, result)

        body = await self._cache.get_or_compute((request.path, key), compute_body)
        return web.Response(body=body, content_type=content_type, charset="utf-8")


def create_json_response(value: Any) -> web.Response:
    """Respond with `value`, which is encoded as JSON unless it is bytes."""
    body = value if isinstance(value, bytes) else json.encode(value)
    return web.Response(body=body, content_type=JSON_MEDIA_TYPE)
