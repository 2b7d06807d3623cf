"""`SymbolMove`: report an extreme move of one held or named symbol."""

import math
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from comove_detectors.hysteresis import AlertTransition, TransitionStatus
from comove_detectors.market_data.outliers import OUTLIER_THRESHOLD, find_split_factor
from comove_detectors.portfolio.messages import format_portfolio_name
from comove_detectors.settings import DAY, HOUR
from comove_detectors.text import format_block_time

SYMBOL_MOVE = "SymbolMove"
SYMBOL_MOVE_ESCALATION = "SymbolMoveEscalation"

# The bounds of the log move that fires the alert.
MIN_THRESHOLD, MAX_THRESHOLD = -math.log(0.95), -math.log(0.75)
# The mean absolute return that is assumed until the symbol has enough returns.
DEFAULT_MEAN_ABS_RETURN = 0.01
MIN_SAMPLE_COUNT = 20
# A price is compared with the last close, and with this many earlier closes this far apart.
CHECKPOINT_COUNT, CHECKPOINT_INTERVAL = 4, 6 * HOUR
# A symbol is pegged if its price is this close to 1, and its mean absolute return this small.
MAX_PEG_DEVIATION, MAX_PEGGED_MEAN_ABS_RETURN = 0.005, 0.001
DEPEG_THRESHOLD = 0.02
# A position of at least this share of the gross value makes the alert critical.
MATERIAL_WEIGHT = 0.03
# An index of fewer symbols cannot explain the move of one of them.
MIN_INDEX_SYMBOLS = 5
# An escalation is sent when the log move has doubled, or has grown by this much.
MAX_ESCALATION_STEP = math.log(2)
# The alert resolves after this long in which the move grew by under this share of the threshold.
RESOLVE_TIMEOUT, MIN_GROWTH_SHARE = DAY, 0.5
# It also resolves when under half of the threshold, or under this share of the move, remains.
MAX_REMAINING_SHARE = 0.1


class Quote(Struct, frozen=True, array_like=True):
    """A symbol's log price and the log index at `time`, in the block `block_number`."""

    time: int
    block_number: int
    log_price: float
    log_index: float


class SymbolContext(NamedTuple):
    """The inputs other than prices. `weight` is the position's signed share of `portfolio`."""

    symbol: str
    weight: float
    portfolio: str
    mean_abs_return: float
    sample_count: float
    index_symbol_count: int
    allows_stock_splits: bool
    is_daily: bool


class _Episode(Struct):
    """A move from `reference`. Sizes are absolute log moves in the direction `sign`."""

    fired_at: int
    reference: Quote
    extreme: Quote
    last_growth: Quote
    sign: float
    threshold: float
    escalation_size: float
    is_material: bool

    @property
    def is_depeg(self) -> bool:
        return self.threshold == DEPEG_THRESHOLD

    def get_size(self, quote: Quote) -> float:
        return self.sign * (quote.log_price - self.reference.log_price)


class SymbolTrigger(Struct):
    """The state of one symbol's `SymbolMove`. Its fields are stored as JSON.

    `closes` contains the checkpoints, oldest first, and then the last close.
    """

    closes: list[Quote] = []
    is_pegged: bool = False
    episode: _Episode | None = None

    def update(
        self, quote: Quote, is_close: bool, context: SymbolContext
    ) -> AlertTransition | None:
        """Process the price of a closed block, or of the open one."""
        if self.episode:
            transition = self._update_episode(self.episode, quote, context)
        else:
            transition = self._start_episode(quote, context)
        if is_close:
            self._record_close(quote, context)
        return transition

    def resolve_if_inactive(
        self, symbol: str, time: int, is_watched: bool, is_daily: bool
    ) -> AlertTransition | None:
        """Resolve the alert of a symbol that is not watched, or whose prices have stopped."""
        if not (episode := self.episode):
            return None
        last = max([episode.extreme, *self.closes[-1:]], key=lambda quote: quote.time)
        if is_watched and time - last.time < RESOLVE_TIMEOUT:
            return None
        last_time = format_block_time(last.time, is_daily)
        reason = f"has had no price since {last_time}" if is_watched else "is not watched any more"
        self.closes = [last]
        return self._resolve_episode(
            episode, last, symbol, f"{symbol} {reason}. It was last", is_daily
        )

    def _record_close(self, quote: Quote, context: SymbolContext) -> None:
        closes = self.closes
        if len(closes) > 1 and closes[-1].time - closes[-2].time < CHECKPOINT_INTERVAL:
            closes.pop()
        self.closes = [*closes[-CHECKPOINT_COUNT:], quote]
        if not self.episode:
            is_near_peg = self.is_pegged or abs(quote.log_price) < MAX_PEG_DEVIATION
            is_stable = context.mean_abs_return < MAX_PEGGED_MEAN_ABS_RETURN
            self.is_pegged = is_near_peg and is_stable and len(closes) > 0

    def _find_reference(self, quote: Quote, context: SymbolContext) -> tuple[Quote, float] | None:
        """Return the latest close from which the move is extreme, and the threshold."""
        if self.is_pegged and abs(quote.log_price) >= DEPEG_THRESHOLD:
            last = self.closes[-1]
            return Quote(last.time, last.block_number, 0.0, last.log_index), DEPEG_THRESHOLD
        has_history = context.sample_count >= MIN_SAMPLE_COUNT
        scale = context.mean_abs_return if has_history else DEFAULT_MEAN_ABS_RETURN
        for close in reversed(self.closes):
            if abs(move := quote.log_price - close.log_price) < MIN_THRESHOLD:
                continue
            baseline_move = scale * math.sqrt(max(1, quote.block_number - close.block_number))
            threshold = min(max(OUTLIER_THRESHOLD * baseline_move, MIN_THRESHOLD), MAX_THRESHOLD)
            size = abs(move)
            is_material = abs(context.weight) >= MATERIAL_WEIGHT
            if not is_material and context.index_symbol_count >= MIN_INDEX_SYMBOLS:
                # A move of the whole market is one `MarketFalling`, not an alert for each symbol.
                size -= max(0.0, math.copysign(1, move) * (quote.log_index - close.log_index))
            if size >= threshold:
                return close, threshold
        return None

    def _start_episode(self, quote: Quote, context: SymbolContext) -> AlertTransition | None:
        if not (reference_match := self._find_reference(quote, context)):
            return None
        reference, threshold = reference_match
        move = quote.log_price - reference.log_price
        self.is_pegged, factor = False, None
        if reference is self.closes[-1]:
            noise = context.mean_abs_return or DEFAULT_MEAN_ABS_RETURN
            excess = move - (quote.log_index - reference.log_index)
            factor = find_split_factor(excess, noise, context.allows_stock_splits)
        self.episode = episode = _Episode(
            quote.time,
            reference,
            quote,
            quote,
            math.copysign(1, move),
            threshold,
            abs(move) + (MAX_THRESHOLD if factor else min(abs(move), MAX_ESCALATION_STEP)),
            abs(context.weight) >= MATERIAL_WEIGHT,
        )
        symbol, change = context.symbol, _format_change(move)
        summary = _describe_move(episode, quote, context)
        if episode.is_depeg:
            title = f"{symbol} off its peg by {change}"
        else:
            title = f"{symbol} {'down' if move < 0 else 'up'} {change}"
            summary += _describe_rarity(reference, quote, context)
        if factor:
            title += ", possibly a split"
            ratio = (
                f"{round(factor, 1):g}-for-1" if factor > 1 else f"1-for-{round(1 / factor, 1):g}"
            )
            summary += f" It looks like a {ratio} split or redenomination; verify that it is one."
        evidence = {"depeg": episode.is_depeg, "split_factor": factor}
        return _create_report(episode, quote, context, "firing", (title, summary), evidence)

    def _update_episode(
        self, episode: _Episode, quote: Quote, context: SymbolContext
    ) -> AlertTransition | None:
        size, symbol = episode.get_size(quote), context.symbol
        if size > episode.get_size(episode.extreme):
            episode.extreme = quote
        if size >= episode.get_size(episode.last_growth) + MIN_GROWTH_SHARE * episode.threshold:
            episode.last_growth = quote
        if size >= episode.escalation_size:
            episode.escalation_size = size + min(size, MAX_ESCALATION_STEP)
            episode.is_material |= abs(context.weight) >= MATERIAL_WEIGHT
            direction = "down" if episode.sign < 0 else "up"
            title = f"{symbol} now {direction} {_format_change(episode.sign * size)}"
            summary = _describe_move(episode, quote, context)
            return _create_report(episode, quote, context, "notice", (title, summary), {})
        remaining_limit = MAX_REMAINING_SHARE * episode.get_size(episode.extreme)
        if size < max(episode.threshold / 2, remaining_limit):
            # A move beyond the reference in the other direction can then fire again.
            self.closes = [episode.reference]
            opening = f"{symbol}'s move has reverted. It is now"
        elif quote.time - episode.last_growth.time >= RESOLVE_TIMEOUT:
            self.closes = [quote]
            growth_time = format_block_time(episode.last_growth.time, context.is_daily)
            opening = f"{symbol}'s move has barely grown since {growth_time}. It is still"
        else:
            return None
        return self._resolve_episode(episode, quote, symbol, opening, context.is_daily)

    def _resolve_episode(
        self, episode: _Episode, quote: Quote, symbol: str, opening: str, is_daily: bool
    ) -> AlertTransition:
        self.episode, reference = None, episode.reference
        move = quote.log_price - reference.log_price
        position = f"{_format_change(move)} {'below' if move < 0 else 'above'}"
        origin = f"its {_format_price(reference)} of {format_block_time(reference.time, is_daily)}"
        summary = (
            f"{opening} at {_format_price(quote)}, {position} "
            f"{'its peg' if episode.is_depeg else origin}. "
            f"Its {'low' if episode.sign < 0 else 'high'} was {_format_price(episode.extreme)}."
        )
        return AlertTransition(
            SYMBOL_MOVE,
            "resolved",
            episode.fired_at,
            summary,
            _build_evidence(episode, quote, symbol),
            f"{symbol} {position} its earlier price",
            symbol,
            _get_severity(episode),
        )


def _create_report(
    episode: _Episode,
    quote: Quote,
    context: SymbolContext,
    status: TransitionStatus,
    text: tuple[str, str],
    extra_evidence: dict[str, Any],
) -> AlertTransition:
    """Create a firing or an escalation from `text`, which is its title and summary."""
    title, summary = text
    if weight := context.weight:
        position = "Your short position" if weight < 0 else "It"
        owner = format_portfolio_name(context.portfolio)
        summary += f" {position} was {abs(weight):.1%} of {owner} at the last close."
    evidence = _build_evidence(episode, quote, context.symbol) | {"weight": round(weight, 6)}
    return AlertTransition(
        SYMBOL_MOVE if status == "firing" else SYMBOL_MOVE_ESCALATION,
        status,
        quote.time,
        summary,
        evidence | extra_evidence,
        title,
        context.symbol,
        _get_severity(episode),
    )


def _get_severity(episode: _Episode) -> Literal["warning", "critical"]:
    return "critical" if episode.is_material else "warning"


def _build_evidence(episode: _Episode, quote: Quote, symbol: str) -> dict[str, Any]:
    return {
        "symbol": symbol,
        "move": round(math.expm1(quote.log_price - episode.reference.log_price), 6),
        "price": float(f"{math.exp(quote.log_price):.10g}"),
        "earlier_price": float(f"{math.exp(episode.reference.log_price):.10g}"),
    }


def _describe_move(episode: _Episode, quote: Quote, context: SymbolContext) -> str:
    reference = episode.reference
    if episode.is_depeg:
        return (
            f"{context.symbol} has lost its peg: at {_format_price(quote)}, it is "
            f"{_format_change(quote.log_price)} {'below' if episode.sign < 0 else 'above'} 1."
        )
    return (
        f"{context.symbol} has {'fallen' if episode.sign < 0 else 'risen'} "
        f"{_format_change(quote.log_price - reference.log_price)} since "
        f"{format_block_time(reference.time, context.is_daily)}, "
        f"from {_format_price(reference)} to {_format_price(quote)}."
    )


def _describe_rarity(reference: Quote, quote: Quote, context: SymbolContext) -> str:
    if context.sample_count < MIN_SAMPLE_COUNT or not context.mean_abs_return:
        return ""
    block_count = max(1, quote.block_number - reference.block_number)
    baseline_move = context.mean_abs_return * math.sqrt(block_count)
    return (
        f" Its usual move in that time is {baseline_move:.1%}."
        if baseline_move < MAX_THRESHOLD
        else ""
    )


def _format_change(log_move: float) -> str:
    """Format the size of a move as a percentage, without rounding a fall to 100%."""
    size = abs(math.expm1(log_move))
    return "over 99.9%" if log_move < 0 and size > 0.9994 else f"{size:,.1%}"


def _format_price(quote: Quote) -> str:
    return f"{math.exp(quote.log_price):.6g}"
