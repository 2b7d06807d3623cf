"""Columns whose names are unknown are identified by their values."""

import numpy as np
import pandas as pd
import pytest

from comove_streams.errors import InputError

DATES = pd.bdate_range("2021-03-01", periods=40, name="Fecha")


def build_bars(seed=0):
    """Return simulated bars, each of which opens near the previous close."""
    rng = np.random.default_rng(seed)
    paths = 50 * np.exp(rng.normal(0, 0.003, 20 * len(DATES)).cumsum()).reshape(-1, 20).round(4)
    columns = {"Apertura": paths[:, 0], "Alto": paths.max(axis=1), "Bajo": paths.min(axis=1)}
    columns |= {"Cierre": paths[:, -1], "Volumen": rng.integers(1_000, 90_000, len(DATES))}
    return pd.DataFrame(columns | {"Medio": paths.mean(axis=1)}, DATES)


BARS = build_bars()


def get_closes(history):
    return pd.DataFrame(history.blocks).T.to_dict("list")


@pytest.mark.parametrize("order", [1, -1], ids=["ascending", "descending"])
@pytest.mark.parametrize(
    "columns",
    [
        "Apertura Alto Bajo Cierre Volumen",
        "Cierre Apertura Alto Bajo",
        "Cierre Alto Bajo Apertura Volumen",
        "Bajo Alto Apertura Cierre",
        "Apertura Alto Bajo Medio Cierre",
    ],
)
def test_close_is_found_in_any_language_and_order(load_history, write_file, columns, order):
    path = write_file(BARS[columns.split()][::order].to_csv(), "A.csv")
    history = load_history(path)
    assert get_closes(history) == {"A": BARS.Cierre.tolist()}
    assert "('Cierre') is read as the close" in history.warnings[0]


def test_headerless_bars_are_read_with_their_symbols(load_history):
    bars = pd.concat({"A": BARS, "B": build_bars(1)}).iloc[:, :5]
    assert get_closes(load_history(bars.to_csv(header=False))) == {
        symbol: bars.Cierre[symbol].tolist() for symbol in "AB"
    }


def test_json_array_of_arrays_is_read_as_headerless_bars(load_history, write_file):
    bars = BARS.iloc[:, :5].reset_index().assign(Fecha=DATES.as_unit("ms").asi8)
    path = write_file(bars.to_json(orient="values"), "A_B-1d.json")
    assert get_closes(load_history(path))["A_B"] == pytest.approx(BARS.Cierre.tolist())


@pytest.mark.parametrize(
    ("bars", "message"),
    [
        (BARS[["Cierre", "Volumen"]], "'Volumen'.* changes like a volume"),
        (BARS[["Apertura", "Cierre"]], "look like prices of one symbol"),
        (BARS[["Alto", "Bajo", "Cierre"]], "look like prices of one symbol"),
        (
            BARS[["Cierre", "Apertura", "Alto", "Bajo"]].assign(
                Apertura=BARS.Cierre * 0.9999, Bajo=BARS.Bajo * 0.999
            ),
            "the close may be any of the columns",
        ),
    ],
)
def test_advice_selects_the_close_if_values_do_not(load_history, write_file, bars, message):
    path = write_file(bars.to_csv().replace("Cierre", "Fin"), "A.csv")
    with pytest.raises(InputError, match=f"{message}.*--close-column"):
        load_history(path)
    assert get_closes(load_history(path, close_column="Fin")) == {"A": BARS.Cierre.tolist()}


def test_name_identifies_the_close_if_the_next_open_does_not(load_history, write_file):
    bars = BARS.assign(Apertura=BARS.Cierre * 0.9999, Bajo=BARS.Bajo * 0.999)
    path = write_file(bars[["Cierre", "Alto", "Bajo", "Apertura"]].to_csv(), "A.csv")
    assert get_closes(load_history(path)) == {"A": BARS.Cierre.tolist()}


@pytest.mark.parametrize("seed", range(10))
def test_correlated_symbols_with_a_common_start_remain_a_wide_table(load_history, seed):
    rng = np.random.default_rng(seed)
    returns = rng.normal(0, 0.01, (len(DATES), 1)) + rng.normal(0, 0.005, (len(DATES), 8))
    closes = pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), DATES).add_prefix("Fund ")
    assert get_closes(load_history(closes.to_csv())) == closes.to_dict("list")


@pytest.mark.parametrize("second_name", ["Date", "Date.1", ""])
def test_each_security_uses_its_own_date_column(load_history, second_name):
    table = f"Date,A,,{second_name},B\n2021-03-01,1,,2021-03-02,7\n2021-03-02,2,,,\n"
    assert load_history(table).blocks == {
        "2021-03-02T00:00:00Z": {"A": 1},
        "2021-03-03T00:00:00Z": {"A": 2, "B": 7},
    }


@pytest.mark.parametrize(
    "header", ["Date,PX_LAST,Date,PX_LAST", "Date,Close,Date.1,Close.1", "A,,B,"]
)
def test_date_and_price_pairs_without_symbols_are_rejected(load_history, header):
    with pytest.raises(InputError, match="name each price column after its symbol"):
        load_history(f"{header}\n2021-03-01,1,2021-03-02,7\n")


@pytest.mark.parametrize(
    "content",
    [
        "Tag,Uhrzeit,Papier,price\n15.03.2021,10:15,A,2\n15.03.2021,10:16,B1,9\n",
        "created,contract,price\n1615803300,A,2\n1615803301,B1,9\n",
        "bar_start,bar_end,stk,close\n"
        + "".join(
            f"2021-03-15T10:0{minute}Z,2021-03-15T10:0{minute + 1}Z,{fields}\n"
            for minute in (1, 2)
            for fields in ("A,2", "B1,9")
        ),
    ],
)
def test_time_and_symbol_columns_may_have_unknown_names(load_history, content):
    assert load_history(content).blocks == {"2021-03-15T11:00:00Z": {"A": 2, "B1": 9}}


def test_numeric_tickers_and_compact_dates_are_recognized(load_history):
    expected = {f"2021-03-0{day}T00:00:00Z": {"0005": 1.5, "7203": 7.5} for day in (2, 3)}
    rows = "20210301,0005,1.5\n20210301,7203,7.5\n20210302,0005,1.5\n20210302,7203,7.5\n"
    assert load_history("Fecha,Valor,Close\n" + rows).blocks == expected
    rows = "20210301,1.5,20210302,7.5\n20210302,1.5,20210301,7.5\n"
    assert load_history("Fecha A,0005,Fecha B,7203\n" + rows).blocks == expected


def test_advice_selects_one_of_several_time_columns(load_history):
    trades = "settled,executed,symbol,price\n2021-03-17T09:00Z,2021-03-15T10:15Z,A,2\n"
    with pytest.raises(InputError, match=r"'settled'.*'executed'.* pass --time-column"):
        load_history(trades)
    assert load_history(trades, time_column="2").blocks == {"2021-03-15T11:00:00Z": {"A": 2}}


def test_label_that_does_not_separate_prices_is_not_used_as_the_symbol(load_history, write_file):
    rows = "1615803300,BID,50\n1615803300,ASK,50.1\n1615803301,ASK,50.2\n"
    path = write_file("time,taker,price\n" + rows, "A.csv")
    with pytest.raises(InputError, match="--symbol-column none"):
        load_history(path)
    assert load_history(path, symbol_column="none").blocks == {"2021-03-15T11:00:00Z": {"A": 50.2}}


def test_advice_selects_a_numeric_symbol_column_of_trades(load_history):
    trades = "time,token,price\n" + "1615803300,7,50\n1615803300,8,90\n" * 4
    with pytest.raises(InputError, match=r"several symbols were mixed; .* --symbol-column"):
        load_history(trades)
    assert load_history(trades, symbol_column="token").blocks == {
        "2021-03-15T11:00:00Z": {"7": 50, "8": 90}
    }


def test_adjusted_close_is_preferred_among_prefixed_names(load_history, write_file):
    bars = BARS.set_axis(["Open", "High", "Low", "Close", "Volume", "Adjusted"], axis=1)
    path = write_file(bars.assign(Adjusted=bars.Close / 2).add_prefix("A.").to_csv(), "A.csv")
    assert get_closes(load_history(path))["A"] == pytest.approx((bars.Close / 2).tolist())


def test_advice_recovers_rows_without_an_adjusted_close(load_history, write_file):
    bars = pd.DataFrame({"Close": BARS.Cierre, "Adj Close": BARS.Cierre[:20]})
    path = write_file(bars.to_csv(), "A.csv")
    with pytest.raises(InputError, match=r"20 of 40 rows .* --close-column close"):
        load_history(path)
    assert get_closes(load_history(path, close_column="close")) == {"A": BARS.Cierre.tolist()}


def test_constant_label_does_not_merge_files(load_history, write_file):
    def write_files(*names):
        rows = "time,unit,price\n1615803300,EUR,{0}\n1615803301,EUR,{0}\n"
        return [write_file(rows.format(price), name) for price, name in enumerate(names, 1)]

    assert load_history(*write_files("A", "B")).blocks == {"2021-03-15T11:00:00Z": {"A": 1, "B": 2}}
    paths = write_files("Acme", "Bolt")
    with pytest.raises(InputError, match=r"shares the constant 'EUR'.* --symbol-column none"):
        load_history(*paths)
    assert load_history(*paths, symbol_column="none").blocks == {
        "2021-03-15T11:00:00Z": {"Acme": 1, "Bolt": 2}
    }
