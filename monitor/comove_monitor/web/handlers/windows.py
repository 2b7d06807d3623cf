"""Handlers that analyse a window of returns in the worker: figures, molecules and changes."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from aiohttp import web

from comove_detectors.market_data.labeled_matrix import WindowName
from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.store.queries import get_reading
from comove_monitor.web.cache import ResultCache
from comove_monitor.web.figures.entry_points import find_molecules, render_figure, warm_up_figures
from comove_monitor.web.figures.request import FigureRequest, WindowReturns
from comove_monitor.web.handlers.base import CachingHandlers, create_json_response
from comove_monitor.web.schema.openapi import Endpoint
from comove_monitor.web.schema.parameters import (
    FIGURE_KIND,
    FIGURE_SINCE,
    MARKET,
    ORDER,
    SINCE,
    SYMBOLS,
    TIME,
    WINDOW,
    Parameter,
)
from comove_monitor.web.schema.responses import (
    ChangesResponse,
    FigureResponse,
    MoleculesResponse,
    PrepareResponse,
    SupermoleculeChange,
    UniverseChange,
    ValueChange,
)
from comove_monitor.web.state.changes import find_pair_changes
from comove_monitor.web.state.queries import query_returns
from comove_monitor.web.state.reader import (
    BlockRef,
    QueryResult,
    StateReader,
    is_indexed,
    is_restoring,
)
from comove_monitor.web.worker import WorkerProcess

_NO_DATA_CAPTION = "Not enough data yet."


class WindowHandlers(CachingHandlers):
    def __init__(
        self,
        markets: Sequence[MarketRunner],
        cache: ResultCache[bytes],
        reader: StateReader,
        worker: WorkerProcess,
    ) -> None:
        super().__init__(markets, cache)
        self._reader = reader
        self._worker = worker
        # Several figures use the same window, and a comparison would otherwise replay both blocks.
        self.window_cache = ResultCache[QueryResult[WindowReturns]](
            lambda result: result.value.returns.nbytes
        )

    def list_endpoints(self) -> list[Endpoint]:
        common = (MARKET, TIME, WINDOW)
        figure_parameters = (*common, FIGURE_KIND, FIGURE_SINCE, ORDER, SYMBOLS)
        return [
            Endpoint("/api/molecules", self.get_molecules, MoleculesResponse, common),
            Endpoint("/api/changes", self.get_changes, ChangesResponse, (*common, SINCE)),
            Endpoint("/api/figure", self.get_figure, FigureResponse, figure_parameters),
            Endpoint("/api/prepare", self.prepare_replay, PrepareResponse, (MARKET,)),
        ]

    async def get_molecules(self, request: web.Request) -> web.Response:
        """Return the atoms and molecules of a window, with all members."""
        window, block_ref = WINDOW.get_value(request), await self._resolve_block_ref(request, TIME)

        async def compute_response() -> MoleculesResponse:
            result = await self._load_window(block_ref, window)
            groups = await self._worker.call_function(find_molecules, result.value)
            return result.create_response(MoleculesResponse, *groups)

        return await self._respond_from_cache(request, (block_ref, window), compute_response)

    async def get_changes(self, request: web.Request) -> web.Response:
        """Return what changed in the supermolecule, the symbols, the reading and the pairs."""
        window, earlier_ref = (
            WINDOW.get_value(request),
            await self._resolve_block_ref(request, SINCE),
        )
        block_ref = await self._resolve_block_ref(request, TIME)

        async def compute_response() -> ChangesResponse:
            earlier = await self._load_window(earlier_ref, window)
            current = await self._load_window(block_ref, window)
            reading, earlier_reading = [
                await asyncio.to_thread(get_reading, block_ref.market.store, each.end or 0)
                for each in (current, earlier)
            ]
            members, earlier_members = current.value.supermolecule, earlier.value.supermolecule
            return replace(current, is_exact=current.is_exact and earlier.is_exact).create_response(
                ChangesResponse,
                earlier.time,
                SupermoleculeChange(
                    len(members), len(earlier_members), *_compare_symbols(members, earlier_members)
                ),
                UniverseChange(*_compare_symbols(current.value.symbols, earlier.value.symbols)),
                {
                    key: ValueChange(value, earlier_reading.get(key))
                    for key, value in reading.items()
                },
                await self._worker.call_function(find_pair_changes, current.value, earlier.value),
            )

        key = block_ref, earlier_ref, window
        return await self._respond_from_cache(request, key, compute_response)

    async def get_figure(self, request: web.Request) -> web.Response:
        """Return one of the page's Plotly figures. Its layout may change in any version."""
        kind, window = FIGURE_KIND.get_value(request), WINDOW.get_value(request)
        market, symbols = self._select_market(request), SYMBOLS.get_value(request)
        if is_restoring(market) or market.last_end is None:
            response = FigureResponse(market.name, None, True, None, _NO_DATA_CAPTION, None)
            return create_json_response(response)
        block_ref = await self._resolve_block_ref(request, TIME)
        other_refs = tuple(
            [
                await self._resolve_block_ref(request, each) if each.name in request.query else None
                for each in (FIGURE_SINCE, ORDER)
            ]
        )

        async def compute_response() -> FigureResponse:
            others = [each and await self._load_window(each, window) for each in other_refs]
            earlier, order = (each.value if each else None for each in others)
            result = await self._load_window(block_ref, window)
            figure_request = FigureRequest(kind, result.value, earlier, order, symbols)
            content = await self._worker.call_function(render_figure, figure_request)
            is_exact = all(each.is_exact for each in (result, *others) if each)
            return replace(result, is_exact=is_exact).create_response(FigureResponse, *content)

        key = block_ref, other_refs, kind, window, symbols
        return await self._respond_from_cache(request, key, compute_response)

    async def prepare_replay(self, request: web.Request) -> web.Response:
        """Start the replay that makes past times fast, or keep it in memory, and return at once."""
        market = self._select_market(request)
        block_count = await asyncio.to_thread(market.store.count_blocks)
        indexed_count = min(self._reader.start_indexing(market, warm_up_figures), block_count)
        is_ready = is_indexed(indexed_count, block_count)
        return create_json_response(PrepareResponse(is_ready, indexed_count, block_count))

    async def _resolve_block_ref(
        self, request: web.Request, parameter: Parameter[int | None]
    ) -> BlockRef:
        market = self._select_market(request)
        return await self._reader.resolve_block_ref(market, parameter.get_value(request))

    async def _load_window(
        self, block_ref: BlockRef, window: WindowName
    ) -> QueryResult[WindowReturns]:
        compute = partial(self._reader.run_query, block_ref, query_returns, window)
        return await self.window_cache.get_or_compute((block_ref, window), compute)


def _compare_symbols(symbols: list[str], earlier: list[str]) -> tuple[list[str], list[str]]:
    """Return the added and the removed symbols."""
    return sorted(set(symbols) - set(earlier)), sorted(set(earlier) - set(symbols))
