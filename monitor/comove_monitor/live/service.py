"""Run the markets, the delivery workers and the web server together, and shut them down."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from itertools import count
from typing import Any

from msgspec.structs import replace

from comove_monitor.alerts.alert import Alert
from comove_monitor.alerts.delivery import DeliveryWorker
from comove_monitor.alerts.dispatcher import Dispatcher
from comove_monitor.alerts.links import resolve_listen_url
from comove_monitor.alerts.routes.base import Route
from comove_monitor.alerts.routes.factory import create_routes
from comove_monitor.alerts.routes.terminal import TerminalRoute
from comove_monitor.config.factories import create_detector_settings, get_state_directory
from comove_monitor.config.rules import create_rules
from comove_monitor.config.schema import Config, MarketConfig, get_market_name
from comove_monitor.config.values import expand_environment_variables, validate_url
from comove_monitor.lifecycle import unwrap_exception_group
from comove_monitor.live.display import StatusDisplay
from comove_monitor.live.heartbeat import send_heartbeats
from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.live.notices import send_digests, send_startup_notice, send_stop_notices
from comove_monitor.live.retention import enforce_retention, parse_retention
from comove_monitor.sources.feeds import FeedFactory
from comove_monitor.store.database import Database, StoreError
from comove_monitor.store.outbox import Outbox
from comove_monitor.web.server import serve_http
from comove_streams.errors import InputError, VenueError
from comove_streams.network import compute_backoff

logger = logging.getLogger(__name__)

INITIAL_RESTART_DELAY_SECONDS = 30
MAX_RESTART_DELAY_SECONDS = 900


class MonitorService:
    """The root service. The constructor validates `config` without opening the store or a socket.

    `crashed_markets` maps each market that stopped on an internal error to the exception's type.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self._feed_factory = FeedFactory()
        self.markets = [self._create_market_runner(market) for market in config.markets]
        self.routes = [TerminalRoute(), *self.create_routes(config)]
        self._retention = None if config.retention is None else parse_retention(config.retention)
        # Each of these runs as a task while the markets run.
        self.background_jobs: list[Callable[[], Coroutine[Any, Any, None]]] = []
        self._heartbeat_url = config.heartbeat and validate_url(
            expand_environment_variables(config.heartbeat, "heartbeat"), "heartbeat"
        )
        self.delivery_workers: list[DeliveryWorker] = []
        self.crashed_markets: dict[str, str] = {}
        self.stop_event = asyncio.Event()

    async def run(self) -> None:
        """Run until `stop_event` is set, all feeds have ended, or a fatal error occurs."""
        async with AsyncExitStack() as stack:
            database = stack.enter_context(Database(get_state_directory(self.config), write=True))
            market_names = [market.name for market in self.markets]
            self.dispatcher = Dispatcher(
                Outbox(database), self.routes, market_names, self._get_active_alerts
            )
            self.delivery_workers = self.dispatcher.workers
            for market in self.markets:
                market.open_store(database, self.routes)
                market.on_update = self.dispatcher.wake_workers
                market.send_notice = self.dispatcher.send_notice
                stack.push_async_callback(market.close)
            self.url = await stack.enter_async_context(serve_http(self))
            self._set_listen_url()
            logger.info("State is in %s; the page is at %s", database.path.parent, self.url)
            try:
                with unwrap_exception_group():
                    await self._run_tasks()
            except Exception as error:
                await send_stop_notices(self.markets, self.routes, error)
                raise

    def create_routes(self, config: Config) -> list[Route]:
        """Create the routes of `config`, whose filters may name its rules and detectors."""
        plugins = [plugin for market in self.markets for plugin in market.engine.settings.plugins]
        names = [rule.name for rule in config.rules]
        names += [plugin.detector_class.alert_name for plugin in plugins]
        return create_routes(config.routes, config.public_url, names)

    async def replace_routes(self, routes: Sequence[Route]) -> None:
        """Deliver to the terminal and `routes` from now on. Call this while `run` is running."""
        self.routes = [TerminalRoute(), *routes]
        self._set_listen_url()
        for market in self.markets:
            await market.run_on_engine_thread(market.persistent_engine.set_routes, self.routes)
        self.dispatcher.replace_routes(self.routes)

    def _set_listen_url(self) -> None:
        for route in self.routes:
            route.listen_url = resolve_listen_url(self.url)

    def _create_market_runner(self, config: MarketConfig) -> MarketRunner:
        feed = self._feed_factory.create_feed(config)
        config = replace(config, calendar=feed.grid.calendar)
        settings = create_detector_settings(config, feed.grid.length)
        market = MarketRunner(get_market_name(config), config, settings, feed)
        market.rules = create_rules(self.config, config, market.engine.pipeline)
        return market

    async def _run_tasks(self) -> None:
        async with asyncio.TaskGroup() as group:
            background_tasks = list(map(group.create_task, self._create_background_coroutines()))
            market_tasks = [
                group.create_task(self._supervise_market(market)) for market in self.markets
            ]
            background_tasks.append(group.create_task(self._stop_after_tasks(market_tasks)))
            await self.stop_event.wait()
            for task in market_tasks:
                task.cancel()
            await self.dispatcher.flush_outbox()
            for task in background_tasks:
                task.cancel()

    def _create_background_coroutines(self) -> list[Coroutine[Any, Any, None]]:
        coroutines = [self.dispatcher.run(), StatusDisplay(self.markets).run()]
        coroutines += [send_startup_notice(market, self._send_notice) for market in self.markets]
        coroutines += [job() for job in self.background_jobs]
        if self._retention:
            coroutines.append(enforce_retention(self.markets, self._retention))
        if self.config.digest:
            coroutines.append(send_digests(self.config.digest, self.markets, self._send_notice))
        if self._heartbeat_url:
            coroutines.append(send_heartbeats(self._heartbeat_url, self._is_healthy))
        return coroutines

    async def _stop_after_tasks(self, tasks: list[asyncio.Task[None]]) -> None:
        await asyncio.wait(tasks)
        self.stop_event.set()

    async def _supervise_market(self, market: MarketRunner) -> None:
        """Run `market`, and restart it with backoff after an `InputError` or `VenueError`.

        A `StoreError` is fatal, and so is a market's first failure if no other market is running.
        """
        for attempt in count(1):
            try:
                with unwrap_exception_group():
                    await market.run()
                return
            except Exception as error:
                is_last_running = all(other.error for other in self.markets if other is not market)
                if isinstance(error, StoreError) or (is_last_running and attempt == 1):
                    raise
                is_retryable = isinstance(error, InputError | VenueError)
                logger.error("%s failed: %s", market.name, error, exc_info=not is_retryable)
                await market.mark_failed(str(error) if is_retryable else "an internal error")
                if not is_retryable:
                    self.crashed_markets[market.name] = type(error).__name__
                    return
            await asyncio.sleep(
                compute_backoff(attempt, INITIAL_RESTART_DELAY_SECONDS, MAX_RESTART_DELAY_SECONDS)
            )
            market.feed = self._feed_factory.create_feed(market.config)

    def _send_notice(self, notice: Alert) -> None:
        self.dispatcher.send_notice(notice)

    def _get_active_alerts(self) -> list[Alert]:
        return [
            alert
            for market in self.markets
            for alert in market.persistent_engine.notifier.active_alerts.values()
        ]

    def _is_healthy(self) -> bool:
        return self.dispatcher.is_delivering and all(market.is_ready for market in self.markets)
