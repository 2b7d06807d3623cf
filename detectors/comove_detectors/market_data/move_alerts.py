"""Pass closed and open blocks to `MarketFalling` and `SymbolMove`.

These alerts report prices, so they need no warm-up. Their state depends on the open block and on
the holdings of the time. It is therefore stored separately, and is never recomputed.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np

from comove_detectors.arrays import FloatArray
from comove_detectors.hysteresis import AlertTransition
from comove_detectors.market_data.falling import (
    FALL_ESCALATION,
    MARKET_FALLING,
    FallCriteria,
    FallTrigger,
    get_default_threshold,
)
from comove_detectors.market_data.outliers import MIN_MEDIAN_COUNT
from comove_detectors.market_data.symbol_moves import (
    SYMBOL_MOVE,
    SYMBOL_MOVE_ESCALATION,
    Quote,
    SymbolContext,
    SymbolTrigger,
)
from comove_detectors.pipeline import Pipeline, PipelineResult

MOVE_ALERT_NAMES = (MARKET_FALLING, FALL_ESCALATION, SYMBOL_MOVE, SYMBOL_MOVE_ESCALATION)
# The share of the expected symbols that must have traded before a partial block has an index.
MIN_TRADED_SHARE = 1 / 3


class _MoveAlertState(msgspec.Struct):
    """The stored state. New fields need defaults.

    Attributes:
        log_index: The sum of the index's moves, which a pipeline recomputation does not alter.
        open_move: The move of the index in the open block, when it was last measured.
        time: The time of the last observation.
    """

    last_end: int | None = None
    time: int = 0
    block_count: int = 0
    log_index: float = 0.0
    open_move: float = 0.0
    fall: FallTrigger = msgspec.field(default_factory=FallTrigger)
    symbols: dict[str, SymbolTrigger] = {}


class MoveAlerts:
    """Monitor the index, the `named_symbols` and the held symbols.

    `fall_threshold` overrides the default fall at which `MarketFalling` fires.
    """

    def __init__(
        self, named_symbols: Iterable[str] = (), fall_threshold: float | None = None
    ) -> None:
        self._named_keys = {symbol.casefold() for symbol in named_symbols}
        self._fall_threshold = fall_threshold
        self._state = _MoveAlertState()
        self._weights: Mapping[str, float] = {}
        self._portfolios: Mapping[str, str] = {}
        self._allows_stock_splits = False
        self._price_count = 0

    @property
    def active_keys(self) -> set[tuple[str, str]]:
        """The name and subject of each active alert."""
        triggers = self._state.symbols.items()
        keys = {(SYMBOL_MOVE, symbol) for symbol, trigger in triggers if trigger.episode}
        return keys | {(MARKET_FALLING, "")} if self._state.fall.episode else keys

    def serialize(self) -> bytes:
        return msgspec.json.encode(self._state)

    def restore(self, serialized: bytes | None) -> None:
        """Load the result of `serialize`. With None, retain the prices but end every episode.

        An episode that began in blocks that were only recomputed was never stored or sent.
        """
        if serialized:
            self._state = msgspec.json.decode(serialized, type=_MoveAlertState)
            return
        self._state.fall.episode = self._state.fall.reported_crash_level = None
        for trigger in self._state.symbols.values():
            trigger.episode = None

    def process_block(
        self,
        pipeline: Pipeline,
        end: int,
        symbols: Sequence[str],
        prices: FloatArray,
        open_prices: FloatArray | None = None,
    ) -> PipelineResult:
        """Call `pipeline.update`, and add these alerts' transitions to its result."""
        state, tracker = self._state, pipeline.market.tracker
        self._select_symbols(pipeline, end, symbols)
        previous_log_index = tracker.log_index
        result = pipeline.update(end, symbols, prices, open_prices)
        log_index: float | None
        if is_measured := tracker.reference_end == end:
            # No close links a new list of symbols to the old one, but the open block may have.
            move = tracker.log_index - previous_log_index
            state.log_index += move or (state.open_move if tracker.has_list_changed else 0.0)
            log_index = state.log_index
        elif len(symbols):
            baseline_count = 2 * tracker.sparse_filter.min_count
            log_index = self._estimate_index(pipeline, symbols, prices, None, baseline_count)
        else:
            log_index = None
        state.last_end, state.time, state.open_move = end, max(state.time, end), 0.0
        state.block_count += 1
        result.transitions.extend(self._update_fall(pipeline, end, log_index, is_measured))
        result.transitions.extend(
            self._update_symbols(pipeline, end, symbols, prices, log_index, is_close=True)
        )
        result.transitions.extend(self._resolve_inactive_symbols(end, pipeline.settings.is_daily))
        return result

    def process_open_block(
        self,
        pipeline: Pipeline,
        end: int,
        symbols: Sequence[str],
        prices: FloatArray,
        open_prices: FloatArray | None,
        now: int,
        expected_count: int | None = None,
    ) -> tuple[int, list[AlertTransition]]:
        """Process the current prices of the open block. Return their time and the transitions.

        `expected_count` is the number of symbols that the source is configured to deliver.
        """
        state = self._state
        # Alert ids hash this time, so it must increase, and must precede the block's own alerts.
        time = max(min(now, end - 10**9), state.time + 1)
        if state.last_end is not None and end <= state.last_end:
            return time, []
        state.time = time
        self._select_symbols(pipeline, end, symbols)
        counts = [expected_count, *pipeline.market.tracker.sparse_filter.price_counts[-1:]]
        baseline_count = min(filter(None, counts), default=MIN_MEDIAN_COUNT)
        log_index = self._estimate_index(pipeline, symbols, prices, open_prices, baseline_count)
        if log_index is not None:
            state.open_move = log_index - state.log_index
        return time, [
            *self._update_fall(pipeline, time, log_index, is_close=False),
            *self._update_symbols(pipeline, time, symbols, prices, log_index, False, open_prices),
        ]

    def is_watched(self, symbol: str) -> bool:
        """Return whether `symbol` is held or named."""
        return symbol in self._weights or symbol.casefold() in self._named_keys

    def _select_symbols(self, pipeline: Pipeline, end: int, symbols: Sequence[str]) -> None:
        """Read the holdings, and create a trigger from each newly watched symbol's last close."""
        state, tracker = self._state, pipeline.market.tracker
        self._weights = pipeline.portfolio.get_position_weights()
        self._portfolios = pipeline.portfolio.get_position_portfolios()
        self._allows_stock_splits, self._price_count = (
            tracker.allows_stock_splits(end),
            len(symbols),
        )
        for symbol in symbols if self._named_keys else self._weights:
            if symbol in state.symbols or not self.is_watched(symbol):
                continue
            trigger = state.symbols[symbol] = SymbolTrigger()
            if (column := tracker.columns.get(symbol)) is None or tracker.absence_counts[column]:
                continue
            log_price = float(tracker.reference_log_prices[column])
            if tracker.reference_end is not None and not math.isnan(log_price):
                close = Quote(tracker.reference_end, state.block_count, log_price, state.log_index)
                trigger.closes.append(close)

    def _estimate_index(
        self,
        pipeline: Pipeline,
        symbols: Sequence[str],
        prices: FloatArray,
        open_prices: FloatArray | None,
        baseline_count: float,
    ) -> float | None:
        min_count = max(min(MIN_MEDIAN_COUNT, baseline_count), MIN_TRADED_SHARE * baseline_count)
        move = pipeline.market.tracker.estimate_index_move(symbols, prices, open_prices, min_count)
        return None if move is None else self._state.log_index + move

    def _update_fall(
        self, pipeline: Pipeline, time: int, log_index: float | None, is_close: bool
    ) -> list[AlertTransition]:
        if log_index is None:
            return []
        crash = pipeline.crash_definition
        threshold = self._fall_threshold or get_default_threshold(crash)
        criteria = FallCriteria(threshold, crash, pipeline.settings.is_daily)
        if not (transition := self._state.fall.update(time, log_index, is_close, criteria)):
            return []
        transition.evidence["symbols"] = self._price_count
        return [transition]

    def _update_symbols(
        self,
        pipeline: Pipeline,
        time: int,
        symbols: Sequence[str],
        prices: FloatArray,
        log_index: float | None,
        is_close: bool,
        open_prices: FloatArray | None = None,
    ) -> list[AlertTransition]:
        state, tracker, transitions = self._state, pipeline.market.tracker, []
        if not state.symbols:
            return []
        block_number = state.block_count + (not is_close)
        log_index = state.log_index if log_index is None else log_index
        rows = sorted(
            (symbol, row) for row, symbol in enumerate(symbols) if symbol in state.symbols
        )
        for symbol, row in rows:
            if not self.is_watched(symbol):
                continue
            trigger, column = state.symbols[symbol], tracker.columns.get(symbol)
            if not trigger.closes and open_prices is not None and not np.isnan(open_prices[row]):
                first = Quote(time, block_number, math.log(open_prices[row]), log_index)
                trigger.closes.append(first)
            context = SymbolContext(
                symbol,
                self._weights.get(symbol, 0.0),
                self._portfolios.get(symbol, ""),
                0.0 if column is None else float(tracker.mean_abs_returns[column]),
                0.0 if column is None else float(tracker.sample_counts[column]),
                len(symbols),
                self._allows_stock_splits,
                pipeline.settings.is_daily,
            )
            quote = Quote(time, block_number, math.log(prices[row]), log_index)
            if transition := trigger.update(quote, is_close, context):
                transitions.append(transition)
        return transitions

    def _resolve_inactive_symbols(self, end: int, is_daily: bool) -> list[AlertTransition]:
        triggers, transitions = self._state.symbols, []
        for symbol, trigger in list(triggers.items()):
            is_watched = self.is_watched(symbol)
            if transition := trigger.resolve_if_inactive(symbol, end, is_watched, is_daily):
                transitions.append(transition)
            if not is_watched:
                del triggers[symbol]
        return sorted(transitions, key=lambda transition: transition.subject)
