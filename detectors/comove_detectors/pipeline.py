"""Compute a reading and alert transitions from each block of prices."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from comove_detectors.arrays import FloatArray
from comove_detectors.base import Detector, Explanation, Reading
from comove_detectors.hysteresis import AlertTransition
from comove_detectors.indicators import MarketIndicators
from comove_detectors.market_data.market import Market
from comove_detectors.plugin_guard import create_guarded_class
from comove_detectors.portfolio.membership import find_supermolecule
from comove_detectors.portfolio.report import PortfolioReport
from comove_detectors.portfolio.tracker import PortfolioTracker
from comove_detectors.registry import DETECTORS, get_reading_fields
from comove_detectors.risk.crash_alert import CrashAlert
from comove_detectors.risk.crash_definition import CrashDefinition
from comove_detectors.risk.extractor import FeatureExtractor
from comove_detectors.risk.features import RiskFeatures
from comove_detectors.runner import DetectorRunner
from comove_detectors.settings import DetectorSettings
from comove_detectors.state import Stateful, nested_field, state_field
from comove_detectors.state_transition import MarketStateTransition


@dataclass(frozen=True, slots=True)
class PipelineResult:
    """The output for one block. `failures` maps a detector's key to the exception it raised."""

    reading: Reading
    transitions: list[AlertTransition] = field(default_factory=list)
    failures: dict[str, Exception] = field(default_factory=dict)


class Pipeline(Stateful):
    """Pass each block through the market data, the detectors and the risk model, in that order.

    Attributes:
        reading: The reading of the latest block, without the portfolio's fields.
        risk_features: The inputs of the latest block's risk. None if that block did not update the
            index, and between a restore and the next block.
    """

    market: Market = nested_field()
    runners: dict[str, DetectorRunner] = nested_field()
    feature_extractor: FeatureExtractor = nested_field()
    crash_alert: CrashAlert = nested_field()
    portfolio: PortfolioTracker = nested_field()
    indicators: MarketIndicators = nested_field(MarketIndicators)
    reading: Reading = state_field()

    def __init__(
        self, settings: DetectorSettings, detector_classes: Sequence[type[Detector]] = DETECTORS
    ) -> None:
        self.settings = settings
        self.market = Market(settings)
        self._empty_reading: Reading = dict.fromkeys(get_reading_fields(settings))
        self.reading = dict(self._empty_reading)
        plugin_classes = [create_guarded_class(each.detector_class) for each in settings.plugins]
        detector_classes = [*detector_classes, *plugin_classes]
        self.runners = {
            detector_class.key: DetectorRunner(detector_class, settings)
            for detector_class in detector_classes
        }
        if len(self.runners) < len(detector_classes):
            keys = [detector_class.key for detector_class in detector_classes]
            raise ValueError(f"detector keys must be unique, but are {keys}")
        self.feature_extractor = FeatureExtractor(settings)
        self.crash_alert = CrashAlert(settings.effective_prior, settings.sensitivity)
        self.risk_features: RiskFeatures | None = None
        self.portfolio = PortfolioTracker(settings)

    @property
    def crash_definition(self) -> CrashDefinition:
        """The definition that the risk currently uses."""
        return self.feature_extractor.crash_definition

    @property
    def firing_alerts(self) -> list[str]:
        """The names of the detectors' active alerts."""
        runners = self.runners.values()
        return [runner.detector.alert_name for runner in runners if runner.trigger.is_firing]

    @property
    def warm_up_blocks_left(self) -> int:
        """The number of blocks of returns still required before the first risk."""
        return self.feature_extractor.count_warm_up_blocks(self.market)

    def update(
        self,
        end: int,
        symbols: Sequence[str],
        prices: FloatArray,
        open_prices: FloatArray | None = None,
    ) -> PipelineResult:
        """Process the block that ends at `end`.

        Blocks must arrive in time order, and `prices` must be positive. A symbol that has no price
        is omitted from `symbols`. Only a session's first block has `open_prices`.
        """
        if len(symbols):
            self.feature_extractor.session_estimator.record_block(end)
        returns = self.market.update(end, symbols, prices, open_prices, self.reindex_symbols)
        has_returns = returns is not None and returns.has_row
        result = self._run_detectors() if has_returns else PipelineResult(dict(self.reading))
        self.risk_features = None
        # The detectors skip a move across a gap, but an overnight fall must update the risk.
        if returns is not None:
            self.risk_features = self.feature_extractor.update(end, self.market, returns)
            values, transitions = self.crash_alert.update(
                self.risk_features,
                self.firing_alerts,
                lambda: self.feature_extractor.rank_symbols(self.market),
            )
            result.reading.update(values)
            result.transitions.extend(transitions)
        result.reading["symbols"] = self.market.universe_size
        result.reading["index"] = float(f"{100 * math.exp(self.market.log_index):.8g}")
        result.reading["skipped"] = int(not has_returns)
        self.reading = result.reading
        if not self.portfolio.is_enabled:
            return result
        try:
            values, transitions = self.portfolio.update(
                end, symbols, prices, self.get_supermolecule
            )
        except SystemError:
            raise
        except Exception as error:
            result.failures["portfolio"], values, transitions = error, {}, []
        result.transitions.extend(transitions)
        return replace(result, reading=result.reading | values)

    def set_thresholds(self, thresholds: Mapping[str, float]) -> None:
        """Use `thresholds` from the next block. Detectors and their alerts retain their state."""
        self.settings = replace(self.settings, thresholds=thresholds)
        for key, runner in list(self.runners.items()):
            self.runners[key] = DetectorRunner(type(runner.detector), self.settings)
            self.runners[key].set_state(runner.get_state())

    def get_state_labels(self) -> dict[int, str]:
        """Return the label of each recent market state, such as "Energy over Financials"."""
        runner = self.runners.get(MarketStateTransition.key)
        detector = runner and runner.detector
        return detector.get_state_labels() if isinstance(detector, MarketStateTransition) else {}

    def get_supermolecule(self) -> set[str]:
        return find_supermolecule(self.market, self.runners)

    def build_portfolio_reports(self) -> list[PortfolioReport]:
        """Assess all holdings, then each named portfolio. The list is empty without holdings."""
        return self.portfolio.build_reports(self.get_supermolecule)

    def explain_portfolio(self) -> Explanation:
        """Return a market alert's effect on the holdings. Both parts are empty without any."""
        return self.portfolio.explain_exposure(self.crash_definition.depth, self.get_supermolecule)

    def _run_detectors(self) -> PipelineResult:
        result = PipelineResult(self._empty_reading | self.indicators.update(self.market))
        for key, runner in self.runners.items():
            try:
                values, transition = runner.update(self.market)
            except SystemError:
                # numba reports a KeyboardInterrupt inside a kernel as a SystemError.
                raise
            except Exception as error:
                result.failures[key] = error
                values, transition = {}, runner.reset_detector(self.market)
            result.reading.update(values)
            if transition:
                result.transitions.append(transition)
        return result
