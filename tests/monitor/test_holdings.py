"""The holdings file, as editors and spreadsheets write it."""

import pytest

from comove_detectors.portfolio.positions import Position
from comove_monitor.holdings import read_holdings
from comove_streams.errors import InputError

EXPECTED_POSITIONS = (Position("XOM", 12500.5), Position("KO", -800))


@pytest.mark.parametrize(
    "text",
    [
        "symbol,value\nXOM,12500.5\nKO,-800\n",
        "\ufeffSymbol;VALUE\r\nXOM;12.500,50\r\n;\r\n\r\nKO;-800\r\n",
        "My book\n\nName\tTicker\tMarket_Value (USD)\nExxon\tXOM\t$12,500.50\nCoke\tKO\t($800.00)",
        'symbol, value\n"XOM", "12,500.50"\nKO, \u2212800\nTotal,11700.5\n',
        "symbol|value\nXOM|12 000\nsymbol|value\nXOM|500,5\nKO|800-\n|11700,5\n",
        "symbol,weight,\rXOM,1250050%,\rKO,-80000 %,\r",
        "symbol,value,value %\nXOM,12500.5,94\nKO,-800,6\n",
        "Prepared for: Doe, Jane\n" * 9 + "symbol;value\nXOM;12500,5\nKO;-800\n",
        "symbol,side,value\nXOM,Long,12500.5\nKO,SHORT,500\nKO,short,-300\n",
        '"Positions for account"\n\n"Symbol","Qty (Quantity)","Mkt Val (Market Value)"\n'
        '"XOM","100","$12,500.50"\n"KO","-10","-$800.00"\n"Cash & Cash Investments","--","$5"\n'
        '"Account Total","--","$11,705.50"\n',
        "Open Positions,Header,DataDiscriminator,Currency,Symbol,Quantity,Value\n"
        "Open Positions,Data,Summary,USD,XOM,100,12500.5\n"
        "Open Positions,Data,Lot,USD,XOM,100,12500.5\n"
        "Open Positions,Total,,USD,,,12500.5\nOpen Positions,Data,Summary,USD,KO,-10,-800\n"
        "Trades,Data,Order,USD,KO,-10,-800,1,2\n",
    ],
)
def test_file_variants_yield_same_holdings(tmp_path, text):
    (path := tmp_path / "book.csv").write_bytes(text.encode())
    assert read_holdings(path) == EXPECTED_POSITIONS


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_yield_same_holdings(tmp_path, encoding):
    text = "symbol\tvalue\tname\r\nXOM\t12500,50 €\tSociété\r\nKO\t-800,00 €\tCafé\r\n"
    (path := tmp_path / "book.csv").write_bytes(text.encode(encoding))
    assert read_holdings(path) == EXPECTED_POSITIONS


def test_quantities_values_and_portfolios_can_be_mixed(tmp_path):
    text = "portfolio,symbol,value,quantity,side\na,BTC,,0.5,short\nb,BTC,70,,\nb,BTC,,2,\n"
    (path := tmp_path / "book.csv").write_text(text)
    assert read_holdings(path) == (Position("BTC", 0, -0.5, "a"), Position("BTC", 70, 2, "b"))
    path.write_text("Ticker,Shares\nXOM,5\n")
    assert read_holdings(path) == (Position("XOM", quantity=5),)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no header with the columns symbol and value"),
        (b"symbol,amount\nXOM,5", "or quantity for units"),
        (b"symbol,quantity\nXOM,all", "line 2 has the invalid quantity 'all'"),
        (b"symbol,value,side\nXOM,5,put", "line 2 has the side 'put'"),
        (b"symbol,value,side\nXOM,-5,long", "but the negative amount -5"),
        (b"symbol,value,currency\nXOM,5,USD\nSAP,5,EUR", "several currencies .EUR, USD."),
        (
            b"symbol,value,portfolio\n" + b"".join(b"X,1,p%d\n" % i for i in range(21)),
            "limit is 20",
        ),
        (b"symbol,value\n", "no rows"),
        (b"symbol,value,value\nXOM,1,2", "several columns are named value"),
        (b"symbol,value\nXOM,12,5", "line 2 has more fields"),
        (b"symbol,value\nXOM,1\nKO,lots", "line 3 has the invalid value 'lots' for KO"),
        (b"symbol,value\nXOM,inf", "line 2 has the invalid value"),
        (b"symbol,value\nXOM,", "line 2 has the invalid value"),
        (b"symbol,value\n,5\nKO,1", "line 2 has the value '5' but no symbol"),
        (b"symbol;value\nXOM;12.500\nKO;800", "'12.500' on line 2 may have a decimal mark"),
        (b"symbol;value\nXOM;12,500", "or a thousands separator; write values"),
        (b"symbol\tvalue\nXOM\t12.500", "or a thousands separator; write values"),
        (b"symbol,value\nXOM,0", "other than 0"),
        (b"symbol,value\n" + b"XOM,1\n" * 700_000, "limit of 4,000,000"),
    ],
    ids=range(19),
)
def test_error_names_file_and_cause(tmp_path, content, message):
    (path := tmp_path / "book.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"book.csv: .*{message}"):
        read_holdings(path)
