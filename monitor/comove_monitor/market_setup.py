"""The inputs of one market's engine, which the commands and the Python API both build it from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from comove_detectors.base import Detector
from comove_detectors.market_data.move_alerts import MoveAlerts
from comove_detectors.portfolio.fields import list_field_names
from comove_detectors.portfolio.positions import Holdings, split_portfolios
from comove_detectors.registry import get_plugin_fields
from comove_detectors.settings import DetectorSettings
from comove_monitor.config.factories import create_detector_settings, load_holdings
from comove_monitor.config.loading import get_single_market
from comove_monitor.config.rules import create_rules
from comove_monitor.config.schema import Config, MarketConfig
from comove_monitor.engine import Engine
from comove_monitor.plugins.loading import load_plugins


@dataclass(frozen=True, slots=True)
class MarketSetup:
    """A market's settings, with the holdings and detector classes that need not come from files."""

    config: Config
    market: MarketConfig
    holdings: Holdings
    detector_classes: Sequence[type[Detector]] = ()

    @classmethod
    def from_config(cls, config: Config) -> Self:
        market = get_single_market(config)
        return cls(config, market, load_holdings(market))

    def create_settings(self, block_length: int) -> DetectorSettings:
        return create_detector_settings(self.market, block_length, self.detector_classes)

    def create_engine(self, name: str, block_length: int) -> Engine:
        move_alerts = MoveAlerts(self.market.symbols, self.market.falling)
        engine = Engine(name, self.create_settings(block_length), self.holdings, move_alerts)
        engine.rules.set_rules(create_rules(self.config, self.market, engine.pipeline))
        return engine

    def list_extra_fields(self) -> list[str]:
        """Return the fields of a reading that follow the built-in ones."""
        portfolios = split_portfolios(self.holdings) if self.holdings else ()
        plugins = load_plugins(self.market.detectors, self.detector_classes)
        return [*get_plugin_fields(plugins), *list_field_names(portfolios)]
