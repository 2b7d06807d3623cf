"""Read the user's positions from a CSV file."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from comove_detectors.portfolio.positions import MAX_PORTFOLIOS, Holdings, Position
from comove_detectors.text import format_names
from comove_streams.files.errors import FileError, attribute_errors_to
from comove_streams.files.symbol_table import SymbolRow, read_symbol_table
from comove_streams.files.tables import PriceTable
from comove_streams.files.values.prices import (
    AmbiguousDecimalMarkError,
    PriceParser,
    detect_decimal_mark,
)

# In order of preference. A broker's value includes the contract multiplier; its quantity does not.
VALUE_COLUMNS = (
    *("value", "market value", "position value", "notional", "exposure", "weight"),
    *("mkt val", "mkt value", "current value", "total value"),
)
QUANTITY_COLUMNS = ("quantity", "qty", "shares", "units")
MAX_ABSOLUTE_VALUE = 1e30
MAX_NAME_LENGTH = 64

_OPTIONAL_COLUMNS = {
    "quantity": QUANTITY_COLUMNS,
    "side": ("side", "long/short", "direction"),
    "portfolio": ("portfolio",),
    "currency": ("currency", "currency primary"),
    "detail": ("data discriminator", "level of detail"),
}
_SIGNS_BY_SIDE = {"": 0} | dict.fromkeys(("long", "l", "buy", "b"), 1)
_SIGNS_BY_SIDE |= dict.fromkeys(("short", "s", "sell", "sell short"), -1)
_COLUMN_HINT = "name the column value for amounts of money or weights, or quantity for units"
# Totals, and cash that is not a symbol. `CASH` alone is a ticker.
_NON_POSITION_PATTERN = re.compile(
    r"(?i)((grand|sub|account|accounts|portfolio|positions) ?)?totals?:?"
    r"|cash (&|and) .+|cash balance|pending activity"
)


def read_holdings(path: Path) -> Holdings:
    """Return the positions, with the rows of one symbol and portfolio summed.

    Raise `InputError` if the file cannot be used.
    """
    columns = (*VALUE_COLUMNS, *QUANTITY_COLUMNS)
    table = read_symbol_table(path, columns, _COLUMN_HINT, _OPTIONAL_COLUMNS)
    totals: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    with attribute_errors_to(path):
        rows = _select_positions(table.rows)
        if table.column_name != "weight":
            _check_single_currency(rows)
        texts = [row.value or row.optional_fields["quantity"] for row in rows]
        for row, text, amount in zip(
            rows, texts, _parse_amounts(rows, texts, table.separator), strict=True
        ):
            kind = (
                "value" if table.column_name in VALUE_COLUMNS and text == row.value else "quantity"
            )
            if amount is None or not abs(amount) < MAX_ABSOLUTE_VALUE:
                raise FileError(
                    f"line {row.line_number} has the invalid {kind} {text[:40]!r} for "
                    f"{row.symbol[:40]}; write numbers like 1234.5, and shorts like -1234.5"
                )
            totals[row.optional_fields["portfolio"], row.symbol][kind] += _apply_side(row, amount)
        if not any(any(amounts.values()) for amounts in totals.values()):
            raise FileError("no position has a value other than 0")
        _check_portfolio_names({portfolio for portfolio, _ in totals} - {""})
    return tuple(
        Position(symbol, amounts["value"], amounts["quantity"], portfolio)
        for (portfolio, symbol), amounts in totals.items()
    )


def _select_positions(rows: Sequence[SymbolRow]) -> list[SymbolRow]:
    """Drop totals, cash, and the lots of a symbol that also has a summary row."""
    summarized = {row.symbol for row in rows if row.optional_fields["detail"].lower() == "summary"}
    positions = []
    for row in rows:
        is_unlabeled_total = not row.symbol and row is rows[-1]
        is_repeated = row.symbol in summarized and row.optional_fields["detail"].lower() == "lot"
        if is_unlabeled_total or is_repeated or _NON_POSITION_PATTERN.fullmatch(row.symbol):
            continue
        if not row.symbol:
            raise FileError(
                f"line {row.line_number} has the value {row.value[:40]!r} but no symbol"
            )
        positions.append(row)
    return positions


def _apply_side(row: SymbolRow, amount: float) -> float:
    side = row.optional_fields["side"]
    sign = _SIGNS_BY_SIDE.get(side.lower())
    if sign is None:
        raise FileError(f"line {row.line_number} has the side {side[:40]!r}; write long or short")
    if sign > 0 > amount:
        raise FileError(
            f"line {row.line_number} has the side {side!r} but the negative amount {amount:g}; "
            "change the side to short, or remove the sign"
        )
    return sign * abs(amount) if sign else amount


def _check_single_currency(rows: Sequence[SymbolRow]) -> None:
    # A crypto exchange calls the asset itself the currency.
    currencies = {
        currency
        for row in rows
        if (currency := row.optional_fields["currency"].upper()) and currency != row.symbol.upper()
    }
    if len(currencies) > 1:
        raise FileError(
            f"the positions are in several currencies ({format_names(sorted(currencies))}); "
            "give their values in one currency, and remove the column currency"
        )


def _check_portfolio_names(names: set[str]) -> None:
    if len(names) > MAX_PORTFOLIOS:
        raise FileError(
            f"the column portfolio has {len(names)} names; the limit is {MAX_PORTFOLIOS}"
        )
    if len(name := max(names, key=len, default="")) > MAX_NAME_LENGTH:
        raise FileError(
            f"the portfolio name {name[:40]!r} exceeds the limit of {MAX_NAME_LENGTH} characters"
        )


def _parse_amounts(
    rows: Sequence[SymbolRow], texts: Sequence[str], separator: str
) -> list[float | None]:
    """Parse `texts` like prices, and also accept `5%` and the negatives `(5)` and `5-`."""
    frame = pl.DataFrame(
        {"row_number": [row.line_number for row in rows], "price": texts},
        schema={"row_number": pl.Int64, "price": pl.String},
    )
    text = pl.col("price").str.replace("\u2212", "-").str.replace(r"^(?:\((.+)\)|(.+)-)$", "-$1$2")
    frame = frame.with_columns(
        text.str.replace(r"\s*%$", ""),
        divisor=pl.when(text.str.ends_with("%")).then(100).otherwise(1),
    )
    try:
        decimal_mark = detect_decimal_mark(PriceTable(frame, separator))
    except AmbiguousDecimalMarkError as error:
        # `--decimal-mark` does not apply to this file, so the advice differs.
        raise FileError(
            f"{error.ambiguity}; write values with two decimals, or with no grouping"
        ) from None
    return (PriceParser(decimal_mark).parse_column(frame["price"]) / frame["divisor"]).to_list()
