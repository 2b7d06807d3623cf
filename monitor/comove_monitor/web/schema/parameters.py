"""The query parameters. One definition both parses a parameter and describes it in OpenAPI."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, get_args

from aiohttp import web

from comove_detectors.market_data.labeled_matrix import MatrixKind, WindowName
from comove_monitor.live.market_runner import MarketRunner
from comove_monitor.web.errors import ApiError, NotFoundError
from comove_monitor.web.figures.request import FigureType
from comove_streams.times import MAX_TIMESTAMP, MILLISECOND, MIN_TIMESTAMP, datetime_to_timestamp

MAX_LIMIT = 100_000
MAX_FIELDS = 32


@dataclass(frozen=True, slots=True)
class Parameter[T]:
    """`parse` raises ValueError for text that does not meet `requirement`."""

    name: str
    description: str
    schema: Mapping[str, Any]
    requirement: str
    parse: Callable[[str], T]
    default: T
    is_required: bool = False

    def get_value(self, request: web.Request) -> T:
        if (text := request.query.get(self.name)) is None:
            if self.is_required:
                raise ApiError(f"The parameter {self.name} is required.")
            return self.default
        try:
            return self.parse(text)
        except ValueError:
            raise ApiError(f"{self.name} must be {self.requirement}.") from None


def _define_choice(name: str, description: str, choices: Sequence[Any]) -> Parameter[Any]:
    schema = {"type": "string", "enum": list(choices), "default": choices[0]}
    requirement = f"one of {', '.join(choices)}"
    return Parameter(
        name, description, schema, requirement, lambda x: choices[choices.index(x)], choices[0]
    )


def _define_integer(
    name: str, description: str, minimum: int, maximum: int, default: int
) -> Parameter[int]:
    def parse_integer(text: str) -> int:
        if not minimum <= (value := int(text)) <= maximum:
            raise ValueError(text)
        return value

    schema = {"type": "integer", "minimum": minimum, "maximum": maximum, "default": default}
    requirement = f"an integer from {minimum} to {maximum}"
    return Parameter(name, description, schema, requirement, parse_integer, default)


def _define_time[T](
    name: str, description: str, default: T, is_required: bool = False
) -> Parameter[int | T]:
    requirement = "a time such as 2024-08-05T06:00:00Z, a date, or Unix time in milliseconds"
    description = f"{description} It is {requirement}."
    schema = {"type": "string"}
    return Parameter(name, description, schema, requirement, _parse_time, default, is_required)


def _define_list(name: str, description: str, max_count: int) -> Parameter[tuple[str, ...]]:
    def parse_list(text: str) -> tuple[str, ...]:
        if len(names := tuple(text.split(","))) > max_count or len(set(names) - {""}) < len(names):
            raise ValueError(text)
        return names

    requirement = f"1 to {max_count:,} different names, separated by commas"
    return Parameter(name, description, {"type": "string"}, requirement, parse_list, ())


def _define_text(name: str, description: str, is_required: bool = False) -> Parameter[str]:
    return Parameter(name, description, {"type": "string"}, "text", str, "", is_required)


def _parse_time(text: str) -> int:
    # A shorter number is a date, or Unix time in seconds, which would silently mean 1970.
    if re.fullmatch(r"-?[0-9]{11,14}", text):
        time = int(text) * MILLISECOND
    else:
        value = datetime.fromisoformat(text)
        time = datetime_to_timestamp(value.replace(tzinfo=value.tzinfo or UTC))
    return min(max(time, MIN_TIMESTAMP), MAX_TIMESTAMP)


MARKET = _define_text("market", "The market's name. The default is the first market.")
MARKETS = _define_text("market", "The market's name. The default is all markets.")
SYMBOL = _define_text("symbol", "The symbol, as the market spells it.", is_required=True)
ALERT_SYMBOL = _define_text("symbol", "Selects the alerts that name this symbol.")
SYMBOLS = _define_list("symbols", "Selects these symbols, separated by commas.", 2_000)
FIELDS = _define_list("fields", "The reading fields, separated by commas.", MAX_FIELDS)
TIME = _define_time("time", "Selects the last block that ends by this time, not the latest.", None)
SINCE = _define_time("since", "The time to compare with.", None, is_required=True)
FIGURE_SINCE = _define_time("since", "A heat map shows the change since this time.", None)
ORDER = _define_time("order", "A heat map keeps the row order of this time.", None)
AFTER = _define_time("after", "The stream starts with the blocks after this time.", None)
START = _define_time("from", "The inclusive start of the range.", MIN_TIMESTAMP)
END = _define_time("to", "The inclusive end of the range.", MAX_TIMESTAMP)
WINDOW = _define_choice("window", "The rolling window.", get_args(WindowName))
MATRIX_KIND = _define_choice("kind", "The matrix.", get_args(MatrixKind))
FIGURE_KIND = _define_choice("kind", "The figure.", get_args(FigureType))
FORMAT = _define_choice("format", "The response's format.", ("json", "csv"))
LIMIT = _define_integer("limit", "The number of newest entries per market.", 1, MAX_LIMIT, 1_000)
PRICE_LIMIT = _define_integer("limit", "The number of newest blocks.", 1, 10_000, 1_000)
POINTS = _define_integer("points", "The maximum number of rows.", 10, MAX_LIMIT, MAX_LIMIT)
BLOCKS = _define_integer("blocks", "The number of blocks that `return` spans.", 1, MAX_LIMIT, 1)
OFFSET = _define_integer("offset", "Moves by this many blocks.", -MAX_LIMIT, MAX_LIMIT, 0)


def select_markets(request: web.Request, markets: Sequence[MarketRunner]) -> list[MarketRunner]:
    """Return the market that the parameter `market` names, or all `markets` without it."""
    name = request.query.get(MARKET.name)
    if selected_markets := [market for market in markets if name in (None, market.name)]:
        return selected_markets
    raise NotFoundError("There is no such market.")
