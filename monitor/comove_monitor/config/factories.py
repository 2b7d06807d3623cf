"""Convert the configuration into the values that the streams and the detectors accept."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from platformdirs import user_state_path

from comove_monitor.config.schema import Config, MarketConfig
from comove_monitor.config.values import read_text_file, suggest_name
from comove_streams.errors import InputError
from comove_streams.times import HOUR, parse_block_length, parse_duration
lazy from comove_detectors.base import Detector
lazy from comove_detectors.plugin import DetectorPlugin
lazy from comove_detectors.portfolio.positions import Holdings
lazy from comove_detectors.portfolio.settings import PortfolioSettings
lazy from comove_detectors.registry import DETECTORS
lazy from comove_detectors.risk.prior import Prior, parse_prior
lazy from comove_detectors.settings import DetectorSettings
lazy from comove_monitor.daily_history import load_daily_history
lazy from comove_monitor.holdings import read_holdings
lazy from comove_monitor.plugins.loading import load_plugins
lazy from comove_monitor.sectors import read_sector_labels
lazy from comove_streams.block_grid import BlockGrid
lazy from comove_streams.calendars import create_grid


def get_state_directory(config: Config) -> Path:
    return Path(config.state).expanduser() if config.state else user_state_path("comove")


def get_block_length(market: MarketConfig) -> int | None:
    """Return the configured block length in nanoseconds, or None if the source decides it."""
    return parse_block_length(market.block) if market.block else None


def create_trade_grid(market: MarketConfig) -> BlockGrid:
    """Return the grid of a stream of trades that has no venue."""
    return create_grid(get_block_length(market) or HOUR, market.price_rule, market.calendar)


def load_timezone(name: str | None) -> ZoneInfo | None:
    try:
        return ZoneInfo(name) if name else None
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise InputError(f"{name!r} is not a known zone; use a name like Asia/Kolkata") from None


def get_stale_timeout(market: MarketConfig) -> int:
    """Return `stale_after` in nanoseconds."""
    if not (timeout := parse_duration(market.stale_after, "stale_after")):
        raise InputError(f"stale_after must be 1s or more, not {market.stale_after!r}")
    return timeout


def parse_thresholds(
    market: MarketConfig, plugins: Sequence[DetectorPlugin] = ()
) -> dict[str, float]:
    """Return `market.thresholds`, or raise `InputError` if a key is not that of a detector."""
    detector_keys = [detector_class.key for detector_class in DETECTORS]
    detector_keys += [plugin.detector_class.key for plugin in plugins]
    for key in market.thresholds.keys() - detector_keys:
        raise InputError(
            f"unknown key {key} in thresholds; did you mean {suggest_name(key, detector_keys)}?"
        )
    return dict(sorted(market.thresholds.items()))


def create_detector_settings(
    market: MarketConfig, block_length: int, detector_classes: Sequence[type[Detector]] = ()
) -> DetectorSettings:
    """Build and validate the detectors' settings, with the defaults for `block_length`.

    `detector_classes` run in addition to those that `market` and the entry points name.
    """
    plugins = load_plugins(market.detectors, detector_classes)
    horizon = market.crash_horizon
    settings = DetectorSettings.for_block(
        block_length,
        market.short_window,
        market.long_window,
        parse_thresholds(market, plugins),
        sensitivity=market.sensitivity,
        crash_depth=market.crash_depth,
        crash_horizon=parse_duration(horizon, "crash_horizon") if horizon else None,
        has_sessions=True if market.calendar else None,
        prior=_load_prior(Path(market.prior)) if market.prior else None,
        portfolio=PortfolioSettings(market.var_level, market.var_days) if market.holdings else None,
    )
    settings = replace(settings, plugins=plugins)
    if settings.long_window < 2 * settings.short_window:
        raise InputError(
            f"long_window ({settings.long_window}) must be at least twice "
            f"short_window ({settings.short_window})"
        )
    if market.sectors:
        settings = replace(settings, sectors=read_sector_labels(Path(market.sectors)))
    if market.daily_history:
        history = load_daily_history(Path(market.daily_history), market, block_length)
        return replace(settings, has_sessions=True, daily_history=history)
    return settings


def load_holdings(market: MarketConfig) -> Holdings:
    """Read the file `market.holdings`, or return no positions if it is not set."""
    return read_holdings(Path(market.holdings)) if market.holdings else ()


def _load_prior(path: Path) -> Prior:
    try:
        return parse_prior(read_text_file(path))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
