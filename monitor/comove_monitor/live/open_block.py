"""Sample the open block's prices for `MarketFalling` and `SymbolMove`."""

from collections import deque

import numpy as np

from comove_streams.types import Block

# A price is the median of this many consecutive samples, so one outlier trade has no effect.
SAMPLE_COUNT = 3


class OpenBlockSampler:
    """Filter successive views of the open block. The samples are discarded when it closes."""

    def __init__(self) -> None:
        self._end: int | None = None
        self._samples: dict[str, deque[float]] = {}
        self._first_prices: dict[str, float] = {}

    def add_sample(self, block: Block, clock_speed: float = 1.0) -> Block:
        """Return the filtered prices, with each symbol's first filtered price as its opening one.

        A symbol is omitted until it has `SAMPLE_COUNT` samples. On an accelerated clock, a block
        can end sooner, so the prices are not filtered.
        """
        sample_count = SAMPLE_COUNT if clock_speed == 1 else 1
        if block.end != self._end:
            self._end, self._samples, self._first_prices = block.end, {}, {}
        prices: dict[str, float] = {}
        for symbol, price in zip(block.symbols, block.prices.tolist(), strict=True):
            if (samples := self._samples.get(symbol)) is None:
                samples = self._samples[symbol] = deque(maxlen=sample_count)
            samples.append(price)
            if len(samples) == sample_count:
                prices[symbol] = sorted(samples)[sample_count // 2]
        first_prices = [self._first_prices.setdefault(*item) for item in prices.items()]
        values = np.array(list(prices.values()))
        return Block(block.end, tuple(prices), values, block.origin, np.array(first_prices))
