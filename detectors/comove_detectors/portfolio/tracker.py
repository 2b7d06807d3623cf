"""Assess the user's holdings on every block."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import fields

from comove_detectors.arrays import FloatArray
from comove_detectors.base import Explanation, Reading
from comove_detectors.hysteresis import AlertTransition
from comove_detectors.portfolio.fields import PORTFOLIO_FIELDS, get_field_name
from comove_detectors.portfolio.figures import RiskFigures, compute_figures
from comove_detectors.portfolio.history import ReturnHistory
from comove_detectors.portfolio.messages import explain_exposure, round_amount
from comove_detectors.portfolio.positions import Holdings, split_portfolios
from comove_detectors.portfolio.report import PortfolioReport, build_portfolio_report
from comove_detectors.portfolio.risk_alert import PortfolioRiskAlert
from comove_detectors.portfolio.settings import PortfolioSettings
from comove_detectors.portfolio.valuation import PortfolioValuer, Valuation
from comove_detectors.settings import DetectorSettings
from comove_detectors.state import Stateful, nested_field, state_field

# Returns the symbols in the supermolecule. It is called only for a report.
type SupermoleculeGetter = Callable[[], Collection[str]]

_BEFORE_ALL_BLOCKS = -(2**63)


def create_reading_values(figures: RiskFigures | None, coverage: float) -> Reading:
    """Return the value of each of `PORTFOLIO_FIELDS`."""
    values: Reading = dict.fromkeys(PORTFOLIO_FIELDS)
    for field in fields(figures) if figures else ():
        values[f"portfolio_{field.name}"] = round_amount(getattr(figures, field.name))
    return values | {"portfolio_coverage": round_amount(coverage)}


class PortfolioTracker(Stateful):
    """Compute the figures and the alert of all holdings, and of each named portfolio.

    Figures depend only on the market's history and on the current holdings, so new holdings need
    no warm-up. Holdings are an input, like blocks: they are not part of a snapshot.
    """

    history: ReturnHistory = nested_field()
    risk_alert: PortfolioRiskAlert = nested_field(PortfolioRiskAlert)
    last_end: int = state_field(_BEFORE_ALL_BLOCKS)

    def __init__(self, settings: DetectorSettings) -> None:
        self.is_enabled = settings.portfolio is not None
        self.settings = settings.portfolio or PortfolioSettings()
        self.history = ReturnHistory(settings)
        self._version_times = [_BEFORE_ALL_BLOCKS]
        self._versions: list[Holdings] = [()]
        self._valuers: dict[str, PortfolioValuer] = {}

    def set_holdings(self, holdings: Holdings, after: int | None = None) -> None:
        """Use `holdings` for the blocks that end later than `after`, or for all blocks."""
        after = _BEFORE_ALL_BLOCKS if after is None else after
        index = bisect_left(self._version_times, after)
        self._version_times[index:], self._versions[index:] = [after], [holdings]

    def copy_holdings(self, source: PortfolioTracker) -> None:
        """Use every version of the holdings that `source` has."""
        self._version_times, self._versions = list(source._version_times), list(source._versions)

    def reindex_symbols(self, source_indices: object) -> None:
        """Ignore the market's columns, because the history has its own."""

    def add_block(self, end: int, symbols: Sequence[str], prices: FloatArray) -> None:
        """Add a block to the history, without assessing it."""
        self.last_end = end
        self.history.update(end, symbols, prices)

    def update(
        self,
        end: int,
        symbols: Sequence[str],
        prices: FloatArray,
        get_supermolecule: SupermoleculeGetter,
    ) -> tuple[Reading, list[AlertTransition]]:
        """Add a block, and return its values and alert transitions."""
        self.add_block(end, symbols, prices)
        valuations = self.compute_valuations()
        reading: Reading = {}
        figures_by_name: dict[str, RiskFigures] = {}
        for name, valuation in valuations.items():
            if valuation.gross:
                returns = self.history.get_returns(valuation.columns)
                figures = compute_figures(self.history, valuation, returns, self.settings)
                figures_by_name[name] = figures
            values = create_reading_values(figures_by_name.get(name), valuation.coverage)
            reading |= {get_field_name(field, name): value for field, value in values.items()}
        if self._get_alert_subject(""):
            figures_by_name.pop("", None)
        transitions = self.risk_alert.update(
            end,
            figures_by_name,
            lambda name: self._build_report(name, valuations[name], get_supermolecule),
        )
        return reading, transitions

    def is_firing(self, name: str) -> bool:
        """Return whether `PortfolioRisk` is active for the portfolio `name`."""
        return self._get_alert_subject(name) in self.risk_alert.firing_times

    def compute_valuations(self, is_after_block: bool = False) -> dict[str, Valuation]:
        """Value all holdings, under the empty name, and each named portfolio.

        With `is_after_block`, holdings that were set since the latest block apply.
        """
        index = bisect_left(self._version_times, self.last_end + is_after_block) - 1
        if not (holdings := self._versions[max(0, index)]):
            return {}
        if not self._valuers or self._valuers[""].holdings is not holdings:
            portfolios = split_portfolios(holdings)
            self._valuers = {name: PortfolioValuer(each) for name, each in portfolios.items()}
        return {name: each.compute_valuation(self.history) for name, each in self._valuers.items()}

    def get_position_weights(self) -> dict[str, float]:
        """Return each held symbol's value as a signed share of its portfolio's gross value.

        Of several portfolios, the one in which the symbol has the largest share counts.
        """
        return {symbol: weight for symbol, (weight, _) in self._find_largest_shares().items()}

    def get_position_portfolios(self) -> dict[str, str]:
        """Return the portfolio that each of `get_position_weights` refers to, if any is named."""
        if len(self._valuers) < 2:
            return {}
        return {symbol: name for symbol, (_, name) in self._find_largest_shares().items()}

    def build_reports(self, get_supermolecule: SupermoleculeGetter) -> list[PortfolioReport]:
        """Assess the latest holdings in full: all of them, then each named portfolio."""
        return [
            self._build_report(name, valuation, get_supermolecule, include_groups=True)
            for name, valuation in self.compute_valuations(is_after_block=True).items()
        ]

    def explain_exposure(
        self, market_fall: float, get_supermolecule: SupermoleculeGetter
    ) -> Explanation:
        """Return sentences and evidence on the latest block's holdings, both empty if none."""
        if (valuation := self.compute_valuations().get("")) is None:
            return "", {}
        return explain_exposure(self._build_report("", valuation, get_supermolecule), market_fall)

    def _find_largest_shares(self) -> dict[str, tuple[float, str]]:
        shares: dict[str, tuple[float, str]] = {}
        for name, valuation in self.compute_valuations(is_after_block=True).items():
            if total_gross := valuation.total_gross:
                for symbol, value in valuation.matched_values.items():
                    if symbol not in shares or abs(value / total_gross) > abs(shares[symbol][0]):
                        shares[symbol] = (value / total_gross, name)
        return shares

    def _get_alert_subject(self, name: str) -> str:
        """If one named portfolio has all holdings, its alert also represents the total."""
        holdings = self._valuers[""].holdings if self._valuers else ()
        names = {position.portfolio for position in holdings}
        return name or (names.pop() if len(names) == 1 else "")

    def _build_report(
        self,
        name: str,
        valuation: Valuation,
        get_supermolecule: SupermoleculeGetter,
        include_groups: bool = False,
    ) -> PortfolioReport:
        return build_portfolio_report(
            name, self.history, valuation, self.settings, get_supermolecule(), include_groups
        )
