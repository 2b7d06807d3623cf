"""Handlers for the probes, the metrics and the status. None waits for a busy engine."""

from typing import Protocol

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from comove_monitor.alerts.delivery import DeliveryWorker
from comove_monitor.config.schema import Config
from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.live.summary import summarize_market
from comove_monitor.web.auth import is_host_trusted
from comove_monitor.web.handlers.base import create_json_response
from comove_monitor.web.metrics import PublicMetrics, create_registry
from comove_monitor.web.schema.openapi import Endpoint
from comove_monitor.web.schema.parameters import MARKETS, select_markets
from comove_monitor.web.schema.responses import StatusEntry
from comove_monitor.web.status import serialize_status
from comove_monitor.web.symbol_metrics import SymbolCollector


class ServiceState(Protocol):
    """The attributes of `MonitorService` that the server reads."""

    config: Config
    markets: list[MarketRunner]
    delivery_workers: list[DeliveryWorker]
    crashed_markets: dict[str, str]


class ServiceHandlers:
    def __init__(self, service: ServiceState, symbol_collector: SymbolCollector) -> None:
        self._service = service
        self._registry = create_registry(service.markets, service.delivery_workers)
        self._symbol_collector = symbol_collector

    def list_endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("/healthz", self.get_health, "text/plain"),
            Endpoint("/readyz", self.get_readiness, "text/plain"),
            Endpoint("/metrics", self.get_metrics, "text/plain"),
            Endpoint("/api/status", self.get_status, list[StatusEntry], (MARKETS,)),
        ]

    async def get_health(self, _: web.Request) -> web.Response:
        """Return 503 once a market has stopped on an internal error."""
        crashes = self._service.crashed_markets.items()
        return _create_probe_response([f"{name} crashed with {error}" for name, error in crashes])

    async def get_readiness(self, _: web.Request) -> web.Response:
        """Return 503 unless every market has its history, and receives and measures trades."""
        markets = [market for market in self._service.markets if not market.is_ready]
        return _create_probe_response(list(map(_describe_unready_market, markets)))

    async def get_metrics(self, request: web.Request) -> web.Response:
        """Return the metrics in Prometheus's text format."""
        # This path accepts any Host header, but these metrics reveal the user's holdings.
        if is_host_trusted(request, self._service.config):
            await self._symbol_collector.refresh_samples()
            body = generate_latest(self._registry) + generate_latest(self._symbol_collector)
        else:
            body = generate_latest(PublicMetrics(self._registry))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def get_status(self, request: web.Request) -> web.Response:
        """Return each market's current state."""
        markets = select_markets(request, self._service.markets)
        workers = self._service.delivery_workers
        return create_json_response([serialize_status(market, workers) for market in markets])


def _describe_unready_market(market: MarketRunner) -> str:
    reason = market.outage_reason or market.status.unmeasured_reason
    is_waiting = market.is_caught_up and not reason
    return f"{market.name}: {'waiting for trades' if is_waiting else summarize_market(market)}"


def _create_probe_response(errors: list[str]) -> web.Response:
    return web.Response(text="\n".join(errors or ["ok"]) + "\n", status=503 if errors else 200)
