"""Parse prices that have a decimal point or a decimal comma."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from comove_streams.files.errors import FileError
from comove_streams.files.options import DecimalMark
from comove_streams.files.tables import PriceTable

NULL_VALUES = ["", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "none"]

_ROWS_PER_VOTE = 1_000
_PRICE_TEXT = pl.col("price").cast(pl.String)
# Remove currency signs, quotes, and the spaces and apostrophes that group thousands.
_STRIPPED_TEXT = _PRICE_TEXT.str.normalize("NFKC").str.replace_all(r"""[\p{Sc}"\s'\u2019]""", "")

IS_PRICE_MISSING = _PRICE_TEXT.fill_null("").str.strip_chars().str.to_lowercase().is_in(NULL_VALUES)


class AmbiguousDecimalMarkError(FileError):
    """No value determines the decimal mark.

    `ambiguity` quotes an ambiguous value and its location. `likely_mark` is the mark that the
    separator suggests, if any.
    """

    def __init__(self, ambiguity: str, likely_mark: DecimalMark | None = None) -> None:
        super().__init__(f"{ambiguity}; pass --decimal-mark comma or --decimal-mark point")
        self.ambiguity = ambiguity
        self.likely_mark = likely_mark


class PriceParser:
    """Parse a column of prices: by a plain cast, and by pattern where that yields null."""

    def __init__(self, decimal_mark: DecimalMark) -> None:
        if decimal_mark == "comma":
            self._fast_parser = pl.lit(None, pl.Float64)
            self._fallback_parser = _parse_formatted_number(",", ".")
        else:
            self._fast_parser = pl.col("price").cast(pl.Float64, strict=False).fill_nan(None)
            self._fallback_parser = _parse_formatted_number(".", ",")

    def parse_column(self, values: pl.Series) -> pl.Series:
        """Return `values` as floats, with null for a missing or invalid value."""
        frame = values.to_frame("price").with_columns(parsed=self._fast_parser)
        if frame["parsed"].has_nulls():
            frame = frame.with_columns(pl.col("parsed").fill_null(self._fallback_parser))
        return frame["parsed"]


def parse_with_either_mark(texts: pl.Series) -> NDArray[np.float64]:
    """Parse `texts` with the decimal mark that fits more of them, with NaN for the others."""
    candidates = (PriceParser(mark).parse_column(texts) for mark in ("point", "comma"))
    return max(candidates, key=pl.Series.count).to_numpy()


def detect_decimal_mark(table: PriceTable) -> DecimalMark:
    """Return the mark that the first unambiguous prices use: `12,5` is one, `1,234` is not.

    Raise `AmbiguousDecimalMarkError` if there is none and the choice changes a value.
    """
    if table.first_chunk["price"].dtype.is_numeric():
        return "point"
    fits_point, fits_comma = _matches_number_format(".", ","), _matches_number_format(",", ".")
    ambiguities: dict[str, str] = {}
    for chunk in table.iter_chunks():
        has_mark = _PRICE_TEXT.str.contains_any([",", "."])
        for rows in (
            chunk.select("row_number", "price").filter(has_mark).iter_slices(_ROWS_PER_VOTE)
        ):
            votes = rows.select(point=fits_point, comma=fits_comma)
            votes = votes.filter(pl.col("point") != pl.col("comma"))
            if votes.height:
                return "comma" if votes["comma"].sum() > votes.height / 2 else "point"
            for character in {",", "."} - ambiguities.keys():
                is_ambiguous = fits_point & _PRICE_TEXT.str.contains(character, literal=True)
                for row_number, text in rows.filter(is_ambiguous).head(1).rows():
                    ambiguities[character] = (
                        f"{text!r} on {table.format_location(row_number)} may have a decimal mark "
                        "or a thousands separator"
                    )
    if "," in ambiguities:
        raise AmbiguousDecimalMarkError(ambiguities[","])
    if "." in ambiguities and table.separator not in (",", None):
        # Semicolons are the separator in locales where 1.234 means 1234.
        likely_mark: DecimalMark | None = None if table.separator == ";" else "point"
        raise AmbiguousDecimalMarkError(ambiguities["."], likely_mark)
    return "point"


def _matches_number_format(decimal_mark: str, group_mark: str) -> pl.Expr:
    # Groups of two digits occur in Indian numbering (lakh and crore).
    integer_part = rf"[1-9]\d{{0,2}}([{group_mark}]\d{{2,3}})*[{group_mark}]\d{{3}}|\d*"
    pattern = rf"^[+-]?({integer_part})([{decimal_mark}]\d*)?([eE][+-]?\d+)?$"
    return _STRIPPED_TEXT.str.contains(pattern)


def _parse_formatted_number(decimal_mark: str, group_mark: str) -> pl.Expr:
    ungrouped = _STRIPPED_TEXT.str.replace_all(group_mark, "", literal=True)
    number = ungrouped.str.replace(decimal_mark, ".", literal=True).cast(pl.Float64, strict=False)
    return pl.when(_matches_number_format(decimal_mark, group_mark)).then(number)
