"""Apply an edited configuration to a running monitor."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from comove_detectors.fingerprint import compute_fingerprint
from comove_detectors.rules.rule import Rule
from comove_monitor.alerts.routes.base import Route
from comove_monitor.config.factories import parse_thresholds
from comove_monitor.config.rules import create_rules
from comove_monitor.config.schema import Config, MarketConfig, get_market_name
from comove_monitor.live.holdings_watcher import HoldingsWatcher
from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.live.persistent_engine import PersistentEngine
from comove_monitor.live.service import MonitorService
from comove_monitor.store.schema import FINGERPRINT_KEY
from comove_streams.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _MarketChange:
    """The validated settings that a reload applies to `market`."""

    market: MarketRunner
    config: MarketConfig
    rules: list[Rule]
    thresholds: Mapping[str, float]
    holdings_watcher: HoldingsWatcher | None


async def reload_on_request(
    service: MonitorService, load_config: Callable[[], Config], reload_event: asyncio.Event
) -> None:
    """Reload whenever `reload_event` is set, until cancelled."""
    while await reload_event.wait():
        reload_event.clear()
        await reload_config(service, load_config)


async def reload_config(service: MonitorService, load_config: Callable[[], Config]) -> None:
    """Apply the routes, rules, thresholds and holdings, or none of them if any is invalid."""
    try:
        loaded = await asyncio.to_thread(load_config)
        config = _merge_reloadable_settings(service.config, loaded)
        routes, changes = await asyncio.to_thread(_validate_config, service, config)
    except Exception as error:
        is_expected = isinstance(error, InputError)
        reason = str(error) if is_expected else "an internal error"
        message = "The reload failed, so the previous settings remain in use: %s"
        logger.error(message, reason, exc_info=not is_expected)
        for market in service.markets:
            market.config_error = reason
        return
    service.config = config
    await service.replace_routes(routes)
    for change in changes:
        await _apply_change(change)
    if names := list(_find_changed_settings(config, loaded)):
        logger.warning("These changes take effect only after a restart: %s", ", ".join(names))
    logger.info("Reloaded the configuration: routes %d, rules %d", len(routes), len(config.rules))


def _merge_reloadable_settings(running: Config, loaded: Config) -> Config:
    """Return `running` with the settings of `loaded` that can change without a restart."""
    loaded_markets = {get_market_name(market): market for market in loaded.markets}
    markets = []
    for market in running.markets:
        source = loaded_markets.get(get_market_name(market), market)
        # The pipeline retains the history that holdings need only if it started with some.
        holdings = market.holdings and (source.holdings or market.holdings)
        markets.append(replace(market, thresholds=source.thresholds, holdings=holdings))
    return replace(
        running,
        markets=markets,
        routes=loaded.routes,
        rules=loaded.rules,
        public_url=loaded.public_url,
    )


def _validate_config(
    service: MonitorService, config: Config
) -> tuple[list[Route], list[_MarketChange]]:
    """Build the objects that `config` changes, without applying any of it."""
    changes = []
    for market, market_config in zip(service.markets, config.markets, strict=True):
        pipeline, path = market.engine.pipeline, market_config.holdings
        changes.append(
            _MarketChange(
                market,
                market_config,
                create_rules(config, market_config, pipeline),
                parse_thresholds(market_config, pipeline.settings.plugins),
                HoldingsWatcher(Path(path), pipeline.portfolio) if path else None,
            )
        )
    return service.create_routes(config), changes


async def _apply_change(change: _MarketChange) -> None:
    market, config = change.market, change.config
    market.config = replace(market.config, thresholds=config.thresholds, holdings=config.holdings)
    await market.run_on_engine_thread(_set_thresholds, market.persistent_engine, change.thresholds)
    await market.replace_settings(change.rules, change.holdings_watcher)
    market.config_error = None


def _set_thresholds(persistent_engine: PersistentEngine, thresholds: Mapping[str, float]) -> None:
    """Use `thresholds` from the next block, and retain the stored results at the next start."""
    engine, store = persistent_engine.engine, persistent_engine.store
    if thresholds == engine.settings.thresholds:
        return
    is_store_current = store.get_metadata(FINGERPRINT_KEY) == compute_fingerprint(engine.settings)
    # Otherwise a restart would replay the blocks since the snapshot with the new thresholds.
    persistent_engine.save_snapshot_if_due(force=True)
    engine.pipeline.set_thresholds(thresholds)
    engine.settings = engine.pipeline.settings
    if is_store_current:
        store.set_metadata(FINGERPRINT_KEY, compute_fingerprint(engine.settings))


def _find_changed_settings(running: Config, loaded: Config) -> Iterator[str]:
    """Yield the name of each setting that differs. Values are omitted, as they may be secrets."""
    yield from (key for key in _find_changed_keys(running, loaded) if key != "markets")
    running_markets, loaded_markets = (
        {get_market_name(market): market for market in config.markets}
        for config in (running, loaded)
    )
    for name in running_markets | loaded_markets:
        if name in running_markets and name in loaded_markets:
            keys = _find_changed_keys(running_markets[name], loaded_markets[name])
            yield from (f"{key} of the market {name}" for key in keys)
        else:
            yield f"the {'new' if name in loaded_markets else 'removed'} market {name}"


def _find_changed_keys[T: Struct](first: T, second: T) -> list[str]:
    return [key for key in first.__struct_fields__ if getattr(first, key) != getattr(second, key)]
