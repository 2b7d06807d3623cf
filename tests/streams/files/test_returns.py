"""Returns are rejected as prices, and compounded with `--returns`."""

import numpy as np
import pandas as pd
import pytest

from comove_streams.errors import InputError

DATES = pd.bdate_range("2021-03-01", periods=30, name="date")
RETURNS = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (30, 2)), DATES, ["A", "B"])
PRICES = 100 * (1 + RETURNS).cumprod()
LONG_RETURNS = RETURNS.rename_axis(columns="symbol").stack().rename("ret")


def assert_prices_equal(history, expected):
    np.testing.assert_allclose(pd.DataFrame(history.blocks).T, expected)


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("simple", RETURNS.to_csv()),
        ("simple", RETURNS[::-1].to_csv()),
        ("simple", LONG_RETURNS.to_csv()),
        ("log", np.log1p(RETURNS).to_csv()),
        ("percent", (100 * RETURNS).to_csv()),
        ("percent", (100 * RETURNS).map("{}%".format).to_csv()),
    ],
    ids=["wide", "descending", "long", "log", "percent", "percent signs"],
)
def test_advice_reads_returns_as_a_price_index(load_history, kind, content):
    with pytest.raises(InputError, match=f"--returns .*{kind}"):
        load_history(content)
    assert_prices_equal(load_history(content, returns=kind), PRICES)


def test_returns_are_compounded_once_across_overlapping_files(load_history):
    history = load_history(RETURNS[10:].to_csv(), RETURNS[:15].to_csv(), returns="simple")
    assert_prices_equal(history, PRICES)


def test_missing_value_code_is_not_compounded(load_history):
    history = load_history(
        "date,A\n2021-03-01,1\n2021-03-02,-99.99\n2021-03-03,1\n", returns="percent"
    )
    assert_prices_equal(history, [[101], [102.01]])


@pytest.mark.parametrize("frame", [100 * RETURNS, PRICES], ids=["percent", "prices"])
def test_values_too_large_for_simple_returns_are_rejected(load_history, frame):
    with pytest.raises(InputError, match=r"--returns percent if 1 is 1%, or omit --returns"):
        load_history(frame.to_csv(), returns="simple")


def test_gross_returns_are_rejected_but_prices_near_one_are_not(load_history):
    with pytest.raises(InputError, match="subtract 1 from them, and pass --returns simple"):
        load_history((1 + RETURNS).to_csv())
    for prices in (PRICES / 100, 1 + RETURNS / 20):
        assert_prices_equal(load_history(prices.to_csv()), prices)


def test_column_of_returns_among_prices_is_rejected_by_name(load_history):
    content = PRICES.assign(SPREAD=RETURNS.A).to_csv()
    with pytest.raises(InputError, match="SPREAD"):
        load_history(content)
    assert_prices_equal(load_history(content, symbols=["A", "B"]), PRICES)
