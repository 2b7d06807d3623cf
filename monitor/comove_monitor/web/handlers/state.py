"""Handlers for a market's matrices, clusters, symbols and portfolio, live or at a past time."""

import asyncio
import csv
import io
from collections.abc import Mapping, Sequence

from aiohttp import web
from msgspec import Raw, json
from msgspec.structs import asdict

from comove_detectors.market_data.labeled_matrix import LabeledMatrix
from comove_detectors.portfolio.tracker import PortfolioTracker
from comove_detectors.supermolecule import AGREEMENT_THRESHOLD
from comove_detectors.symbol_statistics import SymbolStatistics
from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.output.files import escape_formula
from comove_monitor.store.queries import find_block_end
from comove_monitor.web.cache import ResultCache
from comove_monitor.web.handlers.base import CachingHandlers, create_json_response
from comove_monitor.web.history import RangeSelection, select_alerts
from comove_monitor.web.schema.openapi import JSON_MEDIA_TYPE, Endpoint
from comove_monitor.web.schema.parameters import (
    BLOCKS,
    FORMAT,
    MARKET,
    MATRIX_KIND,
    SYMBOL,
    SYMBOLS,
    TIME,
    WINDOW,
)
from comove_monitor.web.schema.responses import (
    ClustersResponse,
    MatrixResponse,
    PortfolioResponse,
    SymbolEntry,
    SymbolResponse,
    SymbolsResponse,
)
from comove_monitor.web.state.queries import (
    query_clusters,
    query_matrix,
    query_symbol,
    query_symbols,
)
from comove_monitor.web.state.reader import BlockRef, QueryResult, StateReader
from comove_monitor.web.state.replay import ReplayedState
from comove_monitor.web.symbol_prices import rank_symbols
from comove_streams.times import MAX_TIMESTAMP, MIN_TIMESTAMP

SYMBOL_ALERT_COUNT = 100


class StateHandlers(CachingHandlers):
    def __init__(
        self, markets: Sequence[MarketRunner], cache: ResultCache[bytes], reader: StateReader
    ) -> None:
        super().__init__(markets, cache)
        self._reader = reader
        # Encoding a matrix requires several times its size in memory.
        self._matrix_lock = asyncio.Lock()

    def list_endpoints(self) -> list[Endpoint]:
        common = (MARKET, TIME, WINDOW)
        matrix_parameters = (*common, MATRIX_KIND, SYMBOLS, FORMAT)
        return [
            Endpoint("/api/matrix", self.get_matrix, MatrixResponse, matrix_parameters),
            Endpoint("/api/clusters", self.get_clusters, ClustersResponse, common),
            Endpoint("/api/symbols", self.get_symbols, SymbolsResponse, (*common, BLOCKS)),
            Endpoint("/api/symbol", self.get_symbol, SymbolResponse, (*common, SYMBOL, BLOCKS)),
            Endpoint("/api/portfolio", self.get_portfolio, PortfolioResponse, (MARKET, TIME)),
        ]

    async def get_matrix(self, request: web.Request) -> web.Response:
        """Return a window's correlation, sign agreement or covariance matrix."""
        kind, window = MATRIX_KIND.get_value(request), WINDOW.get_value(request)
        symbols, is_csv = SYMBOLS.get_value(request), FORMAT.get_value(request) == "csv"
        block_ref = await self._resolve_block_ref(request)

        def encode_json(result: QueryResult[LabeledMatrix]) -> bytes:
            # One call per row releases the GIL in between.
            rows = [Raw(json.encode(row.tolist())) for row in result.value.values]
            fields = kind, window, result.value.symbols, rows
            return json.encode(result.create_response(MatrixResponse, *fields))

        async def compute_body() -> bytes:
            async with self._matrix_lock:
                result = await self._reader.run_query(
                    block_ref, query_matrix, kind, window, symbols
                )
                return await asyncio.to_thread(_encode_csv if is_csv else encode_json, result)

        key = block_ref, kind, window, symbols, is_csv
        content_type = "text/csv" if is_csv else JSON_MEDIA_TYPE
        return await self._respond_from_cache(request, key, compute_body, content_type)

    async def get_clusters(self, request: web.Request) -> web.Response:
        """Return the clusters with all members. The short window's first is the supermolecule."""
        window, block_ref = WINDOW.get_value(request), await self._resolve_block_ref(request)

        async def compute_response() -> ClustersResponse:
            result = await self._reader.run_query(block_ref, query_clusters, window)
            return result.create_response(ClustersResponse, AGREEMENT_THRESHOLD, *result.value)

        return await self._respond_from_cache(request, (block_ref, window), compute_response)

    async def get_symbols(self, request: web.Request) -> web.Response:
        """Return the figures of all symbols, ranked by absolute return."""
        window, block_count = WINDOW.get_value(request), BLOCKS.get_value(request)
        block_ref = await self._resolve_block_ref(request)

        async def compute_response() -> SymbolsResponse:
            result = await self._reader.run_query(block_ref, query_symbols, window)
            entries = await asyncio.to_thread(
                _load_entries, block_ref.market, result.value, result.end, block_count
            )
            return result.create_response(SymbolsResponse, block_count, entries)

        key = block_ref, window, block_count
        return await self._respond_from_cache(request, key, compute_response)

    async def get_symbol(self, request: web.Request) -> web.Response:
        """Return one symbol's figures, closest partners, cluster and alerts."""
        symbol, window = SYMBOL.get_value(request), WINDOW.get_value(request)
        block_count, block_ref = BLOCKS.get_value(request), await self._resolve_block_ref(request)
        market = block_ref.market

        async def compute_response() -> SymbolResponse:
            result = await self._reader.run_query(block_ref, query_symbol, window, symbol)
            statistics, partners, members = result.value
            (entry,) = await asyncio.to_thread(
                _load_entries, market, {symbol: statistics}, result.end, block_count
            )
            end = MAX_TIMESTAMP if block_ref.end is None else block_ref.end
            selection = RangeSelection(MIN_TIMESTAMP, end, SYMBOL_ALERT_COUNT)
            alerts = await asyncio.to_thread(select_alerts, market.store, selection, symbol)
            return SymbolResponse(
                **asdict(entry),
                market=market.name,
                time=result.time,
                exact=result.is_exact,
                blocks=block_count,
                partners=partners,
                cluster_members=members,
                alerts=alerts,
            )

        # Alerts also change between blocks.
        alert_ids = () if block_ref.end else tuple(each.id for each in market.status.active_alerts)
        key = block_ref, symbol, window, block_count, alert_ids
        return await self._respond_from_cache(request, key, compute_response)

    async def get_portfolio(self, request: web.Request) -> web.Response:
        """Return the risk, contributions, stress results and hedges of each portfolio."""
        block_ref = await self._resolve_block_ref(request)
        market, end, status = block_ref.market, block_ref.end, block_ref.market.status
        if end is None or end == status.last_block_end:
            result = QueryResult(market.name, status.last_block_end, True, status.portfolios)
            return create_json_response(result.create_response(PortfolioResponse, result.value))

        async def compute_response() -> PortfolioResponse:
            if not market.engine.settings.portfolio:
                return QueryResult(market.name, end, True, ()).create_response(
                    PortfolioResponse, []
                )
            holdings_source = PortfolioTracker(market.engine.settings)
            holdings_source.copy_holdings(market.engine.pipeline.portfolio)
            result = await self._reader.run_past_query(
                market, end, ReplayedState.build_portfolio_reports, holdings_source
            )
            return result.create_response(PortfolioResponse, result.value)

        return await self._respond_from_cache(request, block_ref, compute_response)

    async def _resolve_block_ref(self, request: web.Request) -> BlockRef:
        market = self._select_market(request)
        return await self._reader.resolve_block_ref(market, TIME.get_value(request))


def _load_entries(
    market: MarketRunner,
    statistics: Mapping[str, SymbolStatistics],
    end: int | None,
    block_count: int,
) -> list[SymbolEntry]:
    earlier_end = None if end is None else find_block_end(market.store, end, -block_count)
    return rank_symbols(market.store, statistics, earlier_end, end)


def _encode_csv(result: QueryResult[LabeledMatrix]) -> bytes:
    labels, text = list(map(escape_formula, result.value.symbols)), io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["symbol", *labels])
    for label, row in zip(labels, result.value.values, strict=True):
        writer.writerow([label, *row.tolist()])
    return text.getvalue().encode()
