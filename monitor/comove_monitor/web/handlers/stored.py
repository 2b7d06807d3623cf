"""Handlers that read the store: readings, alerts, prices and the track record."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from aiohttp import web
from msgspec import json

from comove_detectors.portfolio.fields import PORTFOLIO_FIELDS, get_field_name
from comove_detectors.registry import get_reading_fields
from comove_detectors.runner import RESOLVE_RATIO
from comove_monitor.alerts.alert import Alert
from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.store.queries import (
    find_block_end,
    get_first_block_end,
    get_price_history,
    get_reading,
)
from comove_monitor.web.cache import ResultCache
from comove_monitor.web.errors import NotFoundError
from comove_monitor.web.handlers.base import CachingHandlers, create_json_response
from comove_monitor.web.history import (
    TIMELINE_FIELDS,
    RangeSelection,
    encode_readings,
    encode_timeline,
    find_active_alerts,
    select_alerts,
)
from comove_monitor.web.schema.openapi import Endpoint
from comove_monitor.web.schema.parameters import (
    ALERT_SYMBOL,
    END,
    FIELDS,
    LIMIT,
    MARKET,
    MARKETS,
    OFFSET,
    POINTS,
    PRICE_LIMIT,
    START,
    SYMBOL,
    TIME,
    Parameter,
    select_markets,
)
from comove_monitor.web.schema.responses import (
    FieldsResponse,
    PricesResponse,
    ReadingEntry,
    ReadingResponse,
    Threshold,
    TrackRecordResponse,
)
from comove_monitor.web.state.reader import get_live_block_ref, require_block_end
from comove_monitor.web.track_record import compute_track_record
from comove_streams.times import MILLISECOND, format_time

# The default executor's other threads remain free for the feeds and for alert delivery.
MAX_CONCURRENT_READS = 2


class StoredDataHandlers(CachingHandlers):
    def __init__(self, markets: Sequence[MarketRunner], cache: ResultCache[bytes]) -> None:
        super().__init__(markets, cache)
        self._read_semaphore = asyncio.Semaphore(MAX_CONCURRENT_READS)

    def list_endpoints(self) -> list[Endpoint]:
        ranged, table = (START, END, LIMIT), list[list[str | float | None]]
        return [
            Endpoint("/api/readings", self.get_readings, list[ReadingEntry], (MARKETS, *ranged)),
            Endpoint("/api/alerts", self.get_alerts, list[Alert], (MARKETS, *ranged, ALERT_SYMBOL)),
            Endpoint("/api/reading", self.get_reading, ReadingResponse, (MARKET, TIME, OFFSET)),
            Endpoint("/api/timeline", self.get_timeline, table, (MARKET, *ranged, FIELDS, POINTS)),
            Endpoint("/api/fields", self.get_fields, FieldsResponse, (MARKET,)),
            Endpoint(
                "/api/prices",
                self.get_prices,
                PricesResponse,
                (MARKET, SYMBOL, START, END, PRICE_LIMIT),
            ),
            Endpoint("/api/track-record", self.get_track_record, TrackRecordResponse, (MARKET,)),
        ]

    async def get_readings(self, request: web.Request) -> web.Response:
        """Return each market's readings, oldest first."""
        stores = [market.store for market in select_markets(request, self._markets)]
        body = await self._read_store(encode_readings, stores, _parse_range(request))
        return create_json_response(body)

    async def get_alerts(self, request: web.Request) -> web.Response:
        """Return each market's alerts, oldest first."""
        stores = [market.store for market in select_markets(request, self._markets)]
        selection, symbol = _parse_range(request), ALERT_SYMBOL.get_value(request)

        def encode_alerts() -> bytes:
            return json.encode(
                [alert for store in stores for alert in select_alerts(store, selection, symbol)]
            )

        return create_json_response(await self._read_store(encode_alerts))

    async def get_reading(self, request: web.Request) -> web.Response:
        """Return one block's reading, and the alerts that were active at its end."""
        arguments = self._select_market(request), TIME.get_value(request), OFFSET.get_value(request)
        return create_json_response(await self._read_store(_load_reading, *arguments))

    async def get_timeline(self, request: web.Request) -> web.Response:
        """Return a header row, then a row for each block, with its end in milliseconds."""
        market, fields = self._select_market(request), FIELDS.get_value(request) or TIMELINE_FIELDS
        arguments = _parse_range(request), fields, POINTS.get_value(request)
        compute = partial(self._read_store, encode_timeline, market.store, *arguments)
        key = get_live_block_ref(market), arguments
        return await self._respond_from_cache(request, key, compute)

    async def get_fields(self, request: web.Request) -> web.Response:
        """Return the stored range, the description of each reading field, and the thresholds."""
        market = self._select_market(request)
        first_end = await asyncio.to_thread(get_first_block_end, market.store)
        fields = get_reading_fields(market.engine.settings) | {
            get_field_name(field, report.name): description
            for report in market.status.portfolios
            for field, description in PORTFOLIO_FIELDS.items()
        }
        times = _format_optional_time(first_end), _format_optional_time(market.last_end)
        response = FieldsResponse(market.name, *times, fields, _list_thresholds(market))
        return create_json_response(response)

    async def get_prices(self, request: web.Request) -> web.Response:
        """Return one symbol's stored prices, oldest first."""
        market, symbol = self._select_market(request), SYMBOL.get_value(request)
        selection = _parse_range(request, PRICE_LIMIT)

        async def load_prices() -> PricesResponse:
            history = await self._read_store(get_price_history, market.store, symbol, *selection)
            if history is None:
                raise NotFoundError(f"The market has no symbol {symbol!r}.")
            times = [end // MILLISECOND for end, _ in history]
            return PricesResponse(market.name, symbol, times, [price for _, price in history])

        key = get_live_block_ref(market), symbol, selection
        return await self._respond_from_cache(request, key, load_prices)

    async def get_track_record(self, request: web.Request) -> web.Response:
        """Return how often each alert type fired on this market, and what followed."""
        market = self._select_market(request)
        status = market.status
        compute = partial(
            self._read_store, compute_track_record, market.store, status.crash_definition
        )
        key = get_live_block_ref(market), tuple(alert.id for alert in status.active_alerts)
        return await self._respond_from_cache(request, key, compute)

    async def _read_store[T](self, function: Callable[..., T], *arguments: Any) -> T:
        async with self._read_semaphore:
            return await asyncio.to_thread(function, *arguments)


def _parse_range(request: web.Request, limit: Parameter[int] = LIMIT) -> RangeSelection:
    return RangeSelection(*(parameter.get_value(request) for parameter in (START, END, limit)))


def _load_reading(market: MarketRunner, time: int | None, offset: int) -> ReadingResponse:
    store, end = market.store, require_block_end(market, time)
    outermost_end = store.get_last_block_end() if offset > 0 else get_first_block_end(store)
    end = find_block_end(store, end, offset) or outermost_end or end
    return ReadingResponse(
        market.name,
        format_time(end),
        previous=_format_optional_time(find_block_end(store, end, -1)),
        next=_format_optional_time(find_block_end(store, end, 1)),
        reading=get_reading(store, end),
        firing=find_active_alerts(store, end),
    )


def _list_thresholds(market: MarketRunner) -> list[Threshold]:
    """Return the thresholds of the detectors, and of the rules on the level of a reading field."""
    detectors = [runner.detector for runner in market.engine.pipeline.runners.values()]
    return [
        Threshold(
            f"{each.key}_score",
            each.alert_name,
            each.threshold,
            "above",
            RESOLVE_RATIO * each.threshold,
        )
        for each in detectors
    ] + [
        Threshold(rule.measure, rule.name, rule.threshold, rule.direction, rule.resolve_at)
        for rule in market.rules
        if not (rule.symbols or rule.period)
    ]


def _format_optional_time(time: int | None) -> str | None:
    return None if time is None else format_time(time)
