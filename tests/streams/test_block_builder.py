"""Test the aggregation and validation of trades."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comove_streams.block_builder import BlockBuilder
from comove_streams.block_grid import BlockGrid
from comove_streams.calendars import create_grid
from comove_streams.errors import InputError
from comove_streams.symbol_columns import MAX_SYMBOLS
from comove_streams.times import DAY, HOUR, MINUTE, SECOND
from comove_streams.types import NO_ID, TradeBatch

START = 19_000 * DAY
NOW = START + 100 * DAY
GRACE = 15 * SECOND


def add_rows(builder, *rows, now=NOW):
    """Add rows of (symbol, time since `START`, price), each with an optional id."""
    trade_rows = [(row[0], START + row[1], row[2], (*row, NO_ID)[3]) for row in rows]
    builder.add_trades(TradeBatch.from_rows(trade_rows), now)


def close_and_get_prices(builder):
    return {
        (block.end - START, symbol): price
        for block in builder.close_all_blocks()
        for symbol, price in zip(block.symbols, block.prices, strict=True)
    }


def create_live_builder():
    builder = BlockBuilder(BlockGrid(HOUR), grace=GRACE)
    builder.validator.advance_watermark(START)
    return builder


def test_block_boundaries_are_exact_to_the_nanosecond():
    builder = BlockBuilder(BlockGrid(HOUR))
    add_rows(builder, ("A", HOUR - 1, 1.0), ("A", HOUR, 2.0), ("B", 2 * HOUR - 1, 3.0))
    assert close_and_get_prices(builder) == {
        (HOUR, "A"): 1.0,
        (2 * HOUR, "A"): 2.0,
        (2 * HOUR, "B"): 3.0,
    }


def test_equal_times_are_ordered_by_id_or_else_by_row():
    builder = BlockBuilder(BlockGrid(HOUR))
    add_rows(builder, ("A", 5, 1.0, 9), ("A", 5, 2.0, 8), ("B", 5, 3.0), ("B", 5, 4.0))
    assert close_and_get_prices(builder) == {(HOUR, "A"): 1.0, (HOUR, "B"): 4.0}


def test_nearest_rule_selects_the_closest_trade_and_the_earlier_on_a_tie():
    builder = BlockBuilder(BlockGrid(HOUR, "nearest"))
    add_rows(builder, ("A", 50 * MINUTE, 1.0), ("A", 61 * MINUTE, 2.0))
    add_rows(builder, ("B", 65 * MINUTE, 3.0), ("B", 55 * MINUTE, 4.0), ("C", 29 * MINUTE, 5.0))
    assert close_and_get_prices(builder) == {(0, "C"): 5.0, (HOUR, "A"): 2.0, (HOUR, "B"): 4.0}


def test_nearest_rule_completes_half_a_block_later():
    builder = BlockBuilder(BlockGrid(HOUR, "nearest"), GRACE)
    builder.validator.advance_watermark(START + 90 * MINUTE)
    assert not builder.is_complete(START + HOUR)
    builder.validator.advance_watermark(START + 90 * MINUTE + GRACE)
    assert builder.is_complete(START + HOUR)


def test_trade_is_accepted_within_grace_and_late_after_it():
    builder = create_live_builder()
    add_rows(
        builder, ("A", 30 * MINUTE, 1.0), ("B", HOUR + GRACE - 1, 5.0), ("A", 40 * MINUTE, 2.0)
    )
    assert not builder.is_complete(START + HOUR)
    add_rows(builder, ("B", HOUR + GRACE, 5.0), ("A", 50 * MINUTE, 3.0))
    assert builder.is_complete(START + HOUR)
    assert close_and_get_prices(builder)[HOUR, "A"] == 2.0
    assert builder.drops == {"late": 1}


def test_closed_block_never_reopens_and_duplicates_change_nothing():
    builder = create_live_builder()
    add_rows(builder, ("A", 10, 1.0, 1), ("A", 20, 2.0, 2), ("A", 10, 1.0, 1), ("A", 20, 2.0, 2))
    assert builder.close_block(START + HOUR).prices.tolist() == [2.0]
    add_rows(builder, ("A", 30, 3.0, 3))
    assert close_and_get_prices(builder) == {}
    assert builder.drops == {"duplicate": 1, "late": 1}


def test_future_trade_is_counted_and_does_not_advance_watermark():
    builder = create_live_builder()
    add_rows(builder, *[("A", DAY, 9.0)] * 5, ("A", MINUTE, 1.0), now=START + MINUTE)
    assert builder.validator.watermark == START + MINUTE
    assert close_and_get_prices(builder) == {(HOUR, "A"): 1.0}
    assert builder.drops == {"future": 5}


def test_watermark_jump_requires_three_trades():
    builder = create_live_builder()
    for minute in range(1, 5):
        add_rows(builder, ("A", 9 * HOUR, 9.0), ("A", minute * MINUTE, 1.0))
    add_rows(builder, ("A", 50 * HOUR, 9.0), ("A", 5 * HOUR, 2.0))
    assert not builder.is_complete(START + HOUR)
    add_rows(builder, ("B", 5 * HOUR + 1, 2.0))
    assert builder.validator.watermark == START + 5 * HOUR


def test_invalid_trades_are_counted_by_reason():
    builder = BlockBuilder(BlockGrid(HOUR))
    add_rows(builder, *[("A", 1, price) for price in (0.0, -1.0, float("nan"), float("inf"))])
    add_rows(builder, ("A", -START, 1.0))
    assert close_and_get_prices(builder) == {}
    assert builder.drops == {"bad_price": 4, "stamped_1970": 1}


def test_too_many_symbols_are_rejected():
    with pytest.raises(InputError, match="100,000 symbols"):
        add_rows(
            BlockBuilder(BlockGrid(HOUR), reject_excess_symbols=True),
            *[(f"S{index}", 1, 1.0) for index in range(MAX_SYMBOLS + 1)],
        )


@given(
    rows=st.lists(
        st.tuples(
            st.sampled_from("ABCD"),
            st.integers(0, 40).map(lambda step: step * 10 * MINUTE),
            st.integers(1, 999).map(float),
        ),
        min_size=1,
        max_size=60,
    ),
    batch_size=st.integers(1, 20),
    rule=st.sampled_from(["last", "nearest"]),
)
def test_any_order_and_batch_size_match_pandas(rows, batch_size, rule):
    builder = BlockBuilder(BlockGrid(HOUR, rule))
    for start in range(0, len(rows), batch_size):
        add_rows(builder, *rows[start : start + batch_size])
    table = pd.DataFrame(rows, columns=["symbol", "time", "price"]).reset_index()
    table["end"] = (table.time + (HOUR if rule == "last" else HOUR // 2)) // HOUR * HOUR
    table["distance"] = (table.time - table.end).abs()
    ranked = table.sort_values(["distance", "time", "index"], ascending=[True, True, False])
    assert (
        close_and_get_prices(builder) == ranked.groupby(["end", "symbol"]).price.first().to_dict()
    )


def test_feed_drops_and_reports_only_the_symbols_past_the_limit(caplog):
    builder = create_live_builder()
    add_rows(builder, ("A", 1, 1.0))
    add_rows(builder, *[(f"S{index}", 1, 1.0) for index in range(MAX_SYMBOLS + 4)], ("A", 2, 2.0))
    block = builder.close_block(START + HOUR)
    assert (len(block.symbols), block.to_dict()["A"]) == (MAX_SYMBOLS, 2.0)
    assert builder.drops == {"too_many_symbols": 5}
    assert "100000 symbols, the limit" in caplog.text
    add_rows(builder, ("B", HOUR, 3.0))
    assert builder.close_block(START + 2 * HOUR).to_dict() == {"B": 3.0}


def test_columns_of_symbols_that_traded_once_are_released():
    builder, sizes = create_live_builder(), []
    tracemalloc.start()
    for hour in range(60):
        prices = {"A": 1.0 + hour} | {f"S{hour}-{index}": 1.0 + index for index in range(300)}
        add_rows(builder, *[(symbol, hour * HOUR, price) for symbol, price in prices.items()])
        block = builder.close_block(START + (hour + 1) * HOUR)
        assert list(block.to_dict().items()) == sorted(prices.items())
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[40:]) < 1.2 * max(sizes[:20])


def test_open_blocks_use_no_memory_for_absent_symbols():
    builder, symbol_count = BlockBuilder(BlockGrid(HOUR)), 2_000
    add_rows(builder, ("A", 0, 1.0))
    tracemalloc.start()
    add_rows(builder, *[(f"S{index}", index * HOUR, 2.0) for index in range(symbol_count)])
    _, peak_size = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    # A dense table of prices alone would use 8 bytes for each block and symbol.
    assert peak_size < 2 * symbol_count**2
    assert builder.peek_block(START + symbol_count * HOUR).to_dict() == {"S1999": 2.0}


def test_first_block_of_each_trading_interval_has_opening_prices():
    builder = BlockBuilder(create_grid(HOUR, calendar="XTKS"))
    morning = pd.Timestamp("2018-06-05 09:00", tz="Asia/Tokyo").as_unit("ns").value
    afternoon = morning + 210 * MINUTE
    rows = [
        ("A", morning + MINUTE, 3.0, 9),
        ("A", morning, 2.0, 8),
        ("A", morning, 1.0, 7),
        ("A", morning + HOUR, 4.0, 10),
        ("A", afternoon, 5.0, NO_ID),
        ("A", afternoon, 6.0, NO_ID),
    ]
    builder.add_trades(TradeBatch.from_rows(rows), NOW, sets_open_prices=True)
    builder.add_trades(TradeBatch.from_rows([("B", morning, 7.0, NO_ID)]), NOW)
    first, second, third = builder.close_all_blocks()
    np.testing.assert_array_equal([first.open_prices, first.prices], [[1, np.nan], [3, 7]])
    assert second.open_prices is None
    assert (third.open_prices.tolist(), third.prices.tolist()) == ([5.0], [6.0])
