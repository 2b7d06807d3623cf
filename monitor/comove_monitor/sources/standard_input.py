"""Create the feed that reads trades from standard input."""

from comove_monitor.config.factories import create_trade_grid, get_stale_timeout, load_timezone
from comove_monitor.config.schema import MarketConfig
from comove_streams.errors import InputError
from comove_streams.kafka.codecs.field_mapping import FieldMapping
from comove_streams.standard_input.feed import StandardInputFeed
from comove_streams.standard_input.reader import TradeLineReader
from comove_streams.times import parse_duration

STANDARD_INPUT_DESCRIPTOR = 0


def create_standard_input_feed(market: MarketConfig) -> StandardInputFeed:
    if market.top and not market.symbols:
        raise InputError("top needs a venue or Kafka; select standard input's with --symbols")
    mapping = FieldMapping(
        symbols=frozenset(market.symbols), timezone=load_timezone(market.timezone)
    )
    return StandardInputFeed(
        create_trade_grid(market),
        TradeLineReader(STANDARD_INPUT_DESCRIPTOR, mapping),
        parse_duration(market.grace, "grace"),
        get_stale_timeout(market),
    )
