"""Compute `RiskFeatures` from the market data, with one time step per block or per session."""

import math
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from comove_detectors.arrays import BoolArray, FloatArray, IndexArray
from comove_detectors.market_data.market import MIN_UNIVERSE_SIZE, Market
from comove_detectors.market_data.returns import MAX_HOLIDAY_LENGTH, BlockReturns
from comove_detectors.risk.crash_definition import CrashDefinition, define_crash
from comove_detectors.risk.features import RiskFeatures
from comove_detectors.risk.sessions import SessionEstimator
from comove_detectors.risk.volatility import VolatilityEstimate, VolatilityEstimator
from comove_detectors.settings import DAY, DetectorSettings
from comove_detectors.state import Stateful, nested_field, state_field, symbol_field
from comove_detectors.text import format_block_time

# The share of a session's close-to-close variance that is attributed to the overnight move.
OVERNIGHT_VARIANCE_SHARE = 0.25
WARM_UP_SESSIONS = 20


class FeatureExtractor(Stateful):
    """Maintain the running statistics from which `RiskFeatures` are computed.

    A session is committed when the next one starts. Until then, each block gets a provisional
    estimate from the returns since the previous close. At the close, that equals the estimate of a
    market with daily blocks.
    """

    session_estimator: SessionEstimator = nested_field()
    estimator: VolatilityEstimator = nested_field(VolatilityEstimator)
    # The log index at the end of each committed period of the last horizon.
    log_index_history: FloatArray = state_field(np.empty(0))
    committed_count: int = state_field(0)
    has_session_periods: bool = state_field(False)
    last_end: int | None = state_field(None)
    last_log_index: float = state_field(0.0)
    # The symbols to use until the short window is full, and so the universe is known.
    initial_mask: BoolArray = symbol_field(True, np.bool_)
    # The daily history is used up to this time. None if it is not used.
    history_end: int | None = state_field(None)
    has_loaded_history: BoolArray = symbol_field(False, np.bool_)
    # These describe the session that is not yet committed. Its weight is 0 if there is none.
    session_start: int | None = state_field(None)
    session_returns: FloatArray = symbol_field(np.nan)
    session_index_return: float = state_field(0.0)
    session_weight: float = state_field(0.0)
    has_overnight_move: bool = state_field(False)

    def __init__(self, settings: DetectorSettings) -> None:
        self._settings = settings
        self._define_crash = cache(partial(define_crash, settings))
        self._log_ratios: FloatArray = np.empty(0)
        self.session_estimator = SessionEstimator(settings)
        self._history_error: str | None = None

    @property
    def crash_definition(self) -> CrashDefinition:
        """The definition for the trading hours that were observed so far."""
        estimator = self.session_estimator
        return self._define_crash(estimator.session_blocks, estimator.closes_on_weekends)

    def count_warm_up_blocks(self, market: Market) -> int:
        """Return the number of blocks that are still required before the first risk."""
        block_count = max(0, self._settings.warm_up_blocks - market.block_count)
        if not self.has_session_periods:
            return block_count
        if (session_count := WARM_UP_SESSIONS - self.committed_count) <= 0:
            return 0
        estimator = self.session_estimator
        session_blocks = estimator.session_blocks or 1
        elapsed_count = min(session_blocks, estimator.current_session_block_count)
        return min(block_count, session_count * session_blocks - elapsed_count + 1)

    def pop_history_error(self) -> str | None:
        """Return why `settings.daily_history` was rejected. Later calls return None."""
        error, self._history_error = self._history_error, None
        return error

    def rank_symbols(self, market: Market) -> list[str]:
        """Return the symbols whose volatility is above their baseline, by descending ratio."""
        columns = np.flatnonzero(self._log_ratios > 0)
        return market.get_symbols(columns[np.argsort(-self._log_ratios[columns], kind="stable")])

    def update(self, end: int, market: Market, returns: BlockReturns) -> RiskFeatures:
        """Process a block that updated the index."""
        definition = self.crash_definition
        history: tuple[RiskFeatures, ...] = ()
        if (definition.period_blocks > 1) != self.has_session_periods:
            self._reset_periods(definition, market)
        if self.last_end is None and self._settings.daily_history:
            history = self._load_history(end, market)
        if market.is_window_full:
            # The cached replay retains a second market's matrices, and is no longer needed.
            vars(self).pop("_history_replay", None)
        elif self.history_end is not None and not self.has_loaded_history.all():
            self._load_symbol_history(market)
        values, index_return = returns.values, market.log_index - self.last_log_index
        # A move across an outage counts for the drawdown, but it is not one period's return.
        is_outage = returns.spans_gap and not self._is_market_closure(end, definition)
        if is_outage:
            values, index_return = np.full(len(values), np.nan), math.nan
        mask = market.universe.mask if market.is_window_full else self.initial_mask
        starts_period = True
        if self.has_session_periods:
            starts_period = self.session_start != self.session_estimator.session_start
            if starts_period:
                self._start_session(definition, mask, is_outage)
            estimate = self._extend_session(definition, mask, values, index_return)
        else:
            estimate = self.estimator.update(
                np.where(mask, values, np.nan), index_return, definition.horizon, 1.0, commit=True
            )
        log_drawdown = self.log_index_history.max(initial=market.log_index) - market.log_index
        if not self.has_session_periods:
            self._record_period(market.log_index, definition)
        self.last_end, self.last_log_index = end, market.log_index
        self._log_ratios = estimate.log_ratios
        is_measurable = market.is_measurable or not market.is_window_full
        has_estimate = not math.isnan(estimate.volatility + estimate.downside)
        return RiskFeatures(
            end=end,
            block_length=self._settings.block_length,
            crash_definition=definition,
            starts_period=starts_period,
            log_index=market.log_index,
            log_drawdown=float(log_drawdown),
            volatility=estimate.volatility if is_measurable and has_estimate else None,
            downside=estimate.downside if has_estimate else 0.0,
            volatility_ratio=estimate.ratio,
            ratio_noise=0.0 if math.isnan(estimate.ratio_noise) else estimate.ratio_noise,
            is_warmed_up=not self.count_warm_up_blocks(market),
            history=history,
        )

    def _is_market_closure(self, end: int, definition: CrashDefinition) -> bool:
        """Whether the gap before the block is no longer than a night, a weekend or a holiday."""
        has_nights = definition.has_sessions and not self._settings.is_daily
        return has_nights and end - (self.last_end or end) <= MAX_HOLIDAY_LENGTH

    def _reset_periods(self, definition: CrashDefinition, market: Market) -> None:
        """Discard the estimates, because they are in units of the other type of period."""
        self.has_session_periods = definition.period_blocks > 1
        self.estimator = VolatilityEstimator()
        self.estimator.reindex_symbols(np.full(len(market.symbols), -1))
        self.log_index_history = np.array([self.last_log_index])
        self.committed_count, self.session_start, self.session_weight = 0, None, 0.0

    def _record_period(self, log_index: float, definition: CrashDefinition) -> None:
        history = np.concatenate((self.log_index_history, (log_index,)))
        self.log_index_history = history[1 - definition.horizon_periods :]
        self.committed_count += 1

    def _start_session(self, definition: CrashDefinition, mask: BoolArray, is_outage: bool) -> None:
        """Commit the previous session, and start the next one."""
        if self.session_weight:
            # From close to close, even a shortened session is one whole period.
            weight = 1.0 if self.has_overnight_move else self.session_weight
            self._estimate_session(definition, mask, weight, commit=True)
            self._record_period(self.last_log_index, definition)
        self.session_start = self.session_estimator.session_start
        self.session_returns = np.full(len(mask), np.nan)
        self.session_index_return = 0.0
        self.has_overnight_move = self.last_end is not None and not is_outage

    def _extend_session(
        self, definition: CrashDefinition, mask: BoolArray, values: FloatArray, index_return: float
    ) -> VolatilityEstimate:
        """Add a block's returns to the session, and return the provisional estimate."""
        has_return = ~np.isnan(values)
        previous_returns = np.nan_to_num(self.session_returns[has_return])
        self.session_returns[has_return] = previous_returns + values[has_return]
        self.session_index_return += 0.0 if math.isnan(index_return) else index_return
        block_count = self.session_estimator.current_session_block_count
        elapsed_share = min(1.0, block_count / definition.period_blocks)
        self.session_weight = (
            OVERNIGHT_VARIANCE_SHARE * self.has_overnight_move
            + (1 - OVERNIGHT_VARIANCE_SHARE) * elapsed_share
        )
        return self._estimate_session(definition, mask, self.session_weight, commit=False)

    def _estimate_session(
        self, definition: CrashDefinition, mask: BoolArray, weight: float, commit: bool
    ) -> VolatilityEstimate:
        returns, horizon = np.where(mask, self.session_returns, np.nan), definition.horizon_periods
        return self.estimator.update(returns, self.session_index_return, horizon, weight, commit)

    def _load_history(self, end: int, market: Market) -> tuple[RiskFeatures, ...]:
        """Adopt the market-wide state after the daily history, and return its features."""
        self.history_end = start = end - self._settings.block_length
        daily_market, extractor, rows = self._history_replay
        if not self.has_session_periods:
            self._history_error = "it requires sessions of 2 or more blocks"
        elif not rows or start - rows[-1].end > MAX_HOLIDAY_LENGTH:
            self._history_error = (
                f"it has no returns in the {MAX_HOLIDAY_LENGTH // DAY} days before "
                f"{format_block_time(start, is_daily=False)}, where the market's blocks start"
            )
        elif len(market.tracker.columns.keys() & daily_market.symbols) < MIN_UNIVERSE_SIZE:
            self._history_error = f"it has fewer than {MIN_UNIVERSE_SIZE} of the market's symbols"
        if self._history_error:
            self.history_end = None
            return ()
        self.estimator.copy_market_state(extractor.estimator)
        self.committed_count = extractor.committed_count
        # The two sources may be adjusted differently, so no return links their prices.
        offset = self.last_log_index - daily_market.log_index
        self.log_index_history = extractor.log_index_history + offset
        return tuple(replace(row, log_index=row.log_index + offset) for row in rows)

    def _load_symbol_history(self, market: Market) -> None:
        """Adopt the state of each symbol that has received a column since the last block."""
        daily_market, extractor, _ = self._history_replay
        for column in np.flatnonzero(~self.has_loaded_history).tolist():
            if (symbol := market.symbols[column]) in daily_market.symbols:
                source_column = daily_market.symbols.index(symbol)
                self.estimator.copy_symbol_state(extractor.estimator, source_column, column)
                if daily_market.is_measurable:
                    self.initial_mask[column] = daily_market.universe.mask[source_column]
        self.has_loaded_history[:] = True

    @cached_property
    def _history_replay(self) -> tuple[Market, FeatureExtractor, list[RiskFeatures]]:
        """The result of processing the daily history up to `history_end`."""
        history = self._settings.daily_history
        settings = DetectorSettings.for_block(
            DAY, crash_depth=self._settings.crash_depth, crash_horizon=self._settings.crash_horizon
        )
        market, extractor, rows = Market(settings), FeatureExtractor(settings), []

        def reindex_symbols(source_indices: IndexArray) -> None:
            market.reindex_symbols(source_indices)
            extractor.reindex_symbols(source_indices)

        for end, symbols, prices in history.iter_blocks(self.history_end or 0) if history else ():
            if (returns := market.update(end, symbols, prices, None, reindex_symbols)) is not None:
                rows.append(extractor.update(end, market, returns))
        return market, extractor, rows
