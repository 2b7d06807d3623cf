"""The updates that reducers send to the merger, and their `blocks/1` record format.

Every `name=` is a key in stored records and must not change.
"""

from collections.abc import Iterator

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from comove_streams.times import MIN_TIMESTAMP
from comove_streams.types import TradeRow

MAX_ROWS_PER_RECORD = 2_500
UPDATE_PREFIX = b'{"comove":"blocks/'
# The key in `PartitionUpdate.causes` that explains its gaps.
GAP_CAUSE = "gap"


class PartitionProgress(Struct, frozen=True):
    """How far a partition has been read, as of `created_at`.

    Every record written before `caught_up_at` has been read, and no trade arrived during the
    `idle_duration` before it. `idle_until` is set only for an idle partition: it is the event time
    up to which no trade is expected.
    """

    created_at: int = field(name="made")
    position: int = field(name="position")
    lag: int = field(name="lag")
    watermark: int = field(name="event_time")
    last_trade_time: int = field(name="newest")
    caught_up_at: int = field(default=MIN_TIMESTAMP, name="checked")
    idle_duration: int = field(default=0, name="silence")
    idle_until: int | None = field(default=None, name="quiet_until")


class UnmatchedAmendment(Struct, frozen=True, array_like=True):
    """A cancel or correction whose trade the reducer did not retain, as after a restart.

    It applies to a best trade in a block that ends after `min_end`. The field order is fixed.
    """

    symbol: str
    price: float
    id: int
    corrected: tuple[float, int] | None
    min_end: int


class PartitionUpdate(Struct, tag_field="comove", tag="blocks/1", omit_defaults=True):
    """The changes in one partition since its previous update.

    `block_spec` is the output of `BlockSpec.to_wire`. `prices` contains the best trade of each
    symbol in each block; updates merge by the same rule, so a repeated trade changes nothing.
    `retractions` withdraws trades of earlier updates, and applies before `prices`. `traded_values`
    contains (block end, symbol, value) rows. If `lost_after` is set, the records after the trade at
    that time were lost. `parse_error` is set until a record parses.

    `opening_prices` contains each symbol's first trade in the first block of a trading interval.
    `amendments` applies after `prices`. `gaps` contains (start, end) intervals with lost trades.
    `causes` explains `drops` by reason, and `idle_cause` explains an absence of trades.
    """

    topic: str = field(name="topic")
    block_spec: str = field(name="rules")
    partition: int = field(name="partition")
    partition_count: int = field(name="partitions")
    progress: PartitionProgress | None = field(default=None, name="progress")
    prices: list[TradeRow] = field(default_factory=list, name="prices")
    traded_values: list[tuple[int, str, float]] | None = field(default=None, name="values")
    lost_after: int | None = field(default=None, name="lost")
    trade_count: int = field(default=0, name="trades")
    drops: dict[str, int] = field(default_factory=dict, name="drops")
    parse_error: str | None = field(default=None, name="trouble")
    retractions: list[TradeRow] = field(default_factory=list, name="retractions")
    opening_prices: list[TradeRow] = field(default_factory=list, name="opens")
    amendments: list[UnmatchedAmendment] = field(default_factory=list, name="amendments")
    gaps: list[tuple[int, int]] = field(default_factory=list, name="gaps")
    causes: dict[str, str] = field(default_factory=dict, name="causes")
    idle_cause: str | None = field(default=None, name="idle")


def encode_update(update: PartitionUpdate) -> Iterator[bytes]:
    """Split `update` into records within any broker's size limit. Only the last has `progress`."""
    size = MAX_ROWS_PER_RECORD
    header = PartitionUpdate(
        update.topic, update.block_spec, update.partition, update.partition_count
    )
    for start in range(0, len(update.retractions), size):
        retractions = update.retractions[start : start + size]
        yield msgspec.json.encode(replace(header, retractions=retractions))
    for start in range(0, len(update.opening_prices), size):
        opening_prices = update.opening_prices[start : start + size]
        yield msgspec.json.encode(replace(header, opening_prices=opening_prices))
    prices, traded_values = update.prices, update.traded_values
    starts = range(0, max(len(prices), len(traded_values or ()), 1), size)
    # Amendments follow the last prices, and progress follows both.
    amendment_starts = range(0, len(update.amendments), size)
    final = replace(update, retractions=[], opening_prices=[], amendments=[], lost_after=None)
    for start in starts:
        chunk = replace(
            final if start == starts[-1] and not amendment_starts else header,
            prices=prices[start : start + size],
            traded_values=traded_values and traded_values[start : start + size],
            lost_after=None if start else update.lost_after,
        )
        yield msgspec.json.encode(chunk)
    for start in amendment_starts:
        chunk = replace(
            final if start == amendment_starts[-1] else header,
            prices=[],
            traded_values=None,
            amendments=update.amendments[start : start + size],
        )
        yield msgspec.json.encode(chunk)


decode_update = msgspec.json.Decoder(PartitionUpdate).decode
