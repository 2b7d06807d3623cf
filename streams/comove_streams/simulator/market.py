"""Generate seeded trades: sectors, heavy tails, states, and rising correlation before crashes."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from comove_streams.times import MICROSECOND

SECTORS = ("CHIP", "BANK", "FUEL", "FARM", "MINE")
TRADES_PER_BLOCK = 4
CALM_BLOCK_COUNT = 1_000
# Each crash episode begins at the start of a chunk, and the rest of the chunk is calm.
BLOCKS_PER_CHUNK = 600
VOLATILITY = 0.008
STATE_STRENGTH = 0.7
NO_TRADE_PROBABILITY = 0.002

# Interpolation points: block offset, market share of variance, volatility factor and drift.
_EPISODE_PROFILE = np.array(
    [
        (0, 0.15, 1.0, 0.0),
        (15, 0.55, 3.0, 0.0),
        (55, 0.75, 3.5, 0.0),
        (56, 0.85, 3.5, -0.03),
        (64, 0.85, 3.5, -0.03),
        (65, 0.60, 3.0, 0.002),
        (95, 0.15, 1.0, 0.001),
        (200, 0.15, 1.0, 0.0),
    ]
)
_CRISIS_STATES_END = 95


@dataclass(frozen=True, slots=True)
class TradeChunk:
    """Arrays indexed by block, symbol and trade.

    `offsets` are times from the block start. `ids` are sequential per symbol, and 0 for no trade.
    """

    offsets: NDArray[np.int64]
    prices: NDArray[np.float64]
    ids: NDArray[np.int64]


class SimulatedMarket:
    """A seeded market. The first episode starts at block 0, after `CALM_BLOCK_COUNT` blocks."""

    def __init__(self, seed: int, symbol_count: int, block_length: int) -> None:
        self.block_length = block_length
        self.symbols = [
            f"{SECTORS[index % len(SECTORS)]}{index // len(SECTORS) + 1}-USD"
            for index in range(symbol_count)
        ]
        self._seed = seed
        rng = np.random.default_rng(seed)
        self._sector_indices = np.arange(symbol_count) % len(SECTORS)
        self._volatilities = VOLATILITY * rng.uniform(0.7, 1.4, symbol_count)
        self._state_patterns = np.vstack(
            [np.zeros(symbol_count), rng.normal(size=(4, symbol_count))]
        )
        # The log prices and last trade ids at the start of each chunk.
        self._initial_states = {
            self._first_chunk_index: (
                rng.uniform(1, 6, symbol_count),
                np.zeros(symbol_count, np.int64),
            )
        }
        self._get_chunk = lru_cache(4)(self._generate_chunk)

    @property
    def _first_chunk_index(self) -> int:
        return -CALM_BLOCK_COUNT // BLOCKS_PER_CHUNK

    def generate_blocks(self, first: int, last: int) -> TradeChunk:
        """Return the trades of blocks `first` to `last`, inclusive."""
        chunk_indices = range(first // BLOCKS_PER_CHUNK, last // BLOCKS_PER_CHUNK + 1)
        row_slices = [
            slice(max(0, first - index * BLOCKS_PER_CHUNK), last + 1 - index * BLOCKS_PER_CHUNK)
            for index in chunk_indices
        ]
        chunks_and_rows = [
            (self._get_chunk(chunk_index), row_slice)
            for chunk_index, row_slice in zip(chunk_indices, row_slices, strict=True)
        ]
        return TradeChunk(
            np.concatenate([chunk.offsets[row_slice] for chunk, row_slice in chunks_and_rows]),
            np.concatenate([chunk.prices[row_slice] for chunk, row_slice in chunks_and_rows]),
            np.concatenate([chunk.ids[row_slice] for chunk, row_slice in chunks_and_rows]),
        )

    def _generate_chunk(self, chunk_index: int) -> TradeChunk:
        # A chunk starts from the final state of the previous one.
        for earlier_index in range(max(self._initial_states), chunk_index):
            self._get_chunk(earlier_index)
        rng = np.random.default_rng([self._seed, chunk_index - self._first_chunk_index])
        log_prices, last_ids = self._initial_states[chunk_index]
        returns = self._generate_returns(rng, has_episode=chunk_index >= 0)
        closes = log_prices + returns.cumsum(axis=0)
        shape = (*closes.shape, TRADES_PER_BLOCK)
        block_fractions = (
            np.arange(TRADES_PER_BLOCK) + rng.uniform(0.01, 0.99, shape)
        ) / TRADES_PER_BLOCK
        remaining_fractions = np.linspace(1, 0, TRADES_PER_BLOCK + 1)[1:]
        prices = np.exp(closes[..., None] - returns[..., None] * remaining_fractions)
        has_trade = np.broadcast_to(rng.random((*closes.shape, 1)) > NO_TRADE_PROBABILITY, shape)
        has_trade_by_symbol = has_trade.transpose(1, 0, 2).reshape(len(log_prices), -1)
        ids = last_ids[:, None] + has_trade_by_symbol.cumsum(axis=1)
        self._initial_states[chunk_index + 1] = (closes[-1], ids[:, -1])
        ids = ids.reshape(len(log_prices), BLOCKS_PER_CHUNK, -1).transpose(1, 0, 2) * has_trade
        # Coinbase's timestamps have microsecond precision.
        microseconds = (block_fractions * self.block_length / MICROSECOND).astype(np.int64)
        return TradeChunk(microseconds * MICROSECOND, prices, ids)

    def _generate_returns(self, rng: np.random.Generator, has_episode: bool) -> NDArray[np.float64]:
        episode_offsets = (
            np.arange(BLOCKS_PER_CHUNK)
            if has_episode
            else np.full(BLOCKS_PER_CHUNK, BLOCKS_PER_CHUNK)
        )
        market_share, volatility, drift = (
            np.interp(episode_offsets, _EPISODE_PROFILE[:, 0], column)[:, None]
            for column in _EPISODE_PROFILE.T[1:]
        )

        def draw_shocks(width: int) -> NDArray[np.float64]:
            return rng.standard_t(6, (BLOCKS_PER_CHUNK, width)) / math.sqrt(1.5)

        states = rng.choice(3, BLOCKS_PER_CHUNK, p=[0.2, 0.4, 0.4])
        states += 2 * ((states > 0) & (episode_offsets < _CRISIS_STATES_END))
        sector_shocks = draw_shocks(len(SECTORS))[:, self._sector_indices]
        sector_returns = 0.7 * sector_shocks + 0.65 * draw_shocks(len(self.symbols))
        non_market_returns = sector_returns + STATE_STRENGTH * self._state_patterns[states]
        standardized_returns = (
            np.sqrt(market_share) * draw_shocks(1) + np.sqrt(1 - market_share) * non_market_returns
        )
        returns: NDArray[np.float64] = (
            drift + volatility * self._volatilities * standardized_returns
        )
        return returns
