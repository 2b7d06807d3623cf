"""Apply trade cancels and corrections to open blocks."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from comove_streams.block_builder import BlockBuilder
from comove_streams.types import TradeAmendment, TradeBatch, TradeRow

# If this many of a symbol's last trades are all cancelled, it has no price until its next trade.
MAX_CANDIDATES = 64


@dataclass(slots=True)
class _PriceCandidates:
    """One symbol's last trades before a block end, and its first trades after it."""

    before_end: deque[TradeRow] = field(default_factory=lambda: deque(maxlen=MAX_CANDIDATES))
    after_end: list[TradeRow] = field(default_factory=list)


class AmendmentTracker:
    """Retains the trades closest to each open block's end, to reprice it after an amendment."""

    def __init__(self, builder: BlockBuilder) -> None:
        self._builder = builder
        # By block end, then by symbol.
        self._candidates: defaultdict[int, defaultdict[str, _PriceCandidates]] = defaultdict(
            lambda: defaultdict(_PriceCandidates)
        )

    def record_trades(self, trades: TradeBatch) -> None:
        """Retain the trades that may set a price, and discard those of closed blocks."""
        last_closed_end = self._builder.last_closed_end
        for end in [end for end in self._candidates if end <= last_closed_end]:
            del self._candidates[end]
        ends = self._builder.grid.get_block_ends(trades.times).tolist()
        for row, end in zip(trades.to_rows(), ends, strict=True):
            if end > last_closed_end:
                symbol, time, _, _ = row
                candidates = self._candidates[end][symbol]
                if time < end:
                    candidates.before_end.append(row)
                elif len(candidates.after_end) < MAX_CANDIDATES:
                    candidates.after_end.append(row)

    def apply_amendments(self, amendments: Sequence[TradeAmendment], now: int) -> None:
        """Reprice open blocks. Ignore amendments that are late or match no retained trade."""
        builder = self._builder
        ends = [end for end in builder.open_ends if not builder.is_complete(end)]
        for amendment in amendments:
            for end in ends:
                candidates = self._candidates[end][amendment.symbol]
                before_end, after_end = candidates.before_end, candidates.after_end
                if self._amend_row(amendment, before_end) or self._amend_row(amendment, after_end):
                    builder.clear_price(end, amendment.symbol)
                    if before_end or after_end:
                        builder.add_trades(TradeBatch.from_rows([*before_end, *after_end]), now)

    def _amend_row(self, amendment: TradeAmendment, rows: deque[TradeRow] | list[TradeRow]) -> bool:
        """Correct or delete the matching trade in `rows`, and return whether there was one."""
        for index, (symbol, time, price, trade_id) in enumerate(rows):
            # Ids are unique only within one exchange, so the price must match too.
            if (price, trade_id) == (amendment.price, amendment.id):
                if amendment.corrected:
                    rows[index] = (symbol, time, *amendment.corrected)
                else:
                    del rows[index]
                    self._builder.drops["cancelled"] += 1
                return True
        return False
