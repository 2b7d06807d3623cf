"""Create the live feed that a market's configuration describes."""

from comove_monitor.config.schema import MarketConfig, get_market_name
from comove_monitor.sources.venue import create_venue_feed
from comove_streams.errors import InputError
from comove_streams.feed import Feed
from comove_streams.live.rate_limiter import RateLimiterRegistry
lazy from comove_monitor.sources.kafka_feed import KafkaMarketFeed
lazy from comove_monitor.sources.standard_input import create_standard_input_feed

# The value of `venue` for trades on standard input.
STANDARD_INPUT_VENUE = "stdin"


class FeedFactory:
    """Create feeds that share one rate limit for each venue."""

    def __init__(self) -> None:
        self._rate_limiters = RateLimiterRegistry()
        self._standard_input_markets: set[str] = set()

    def create_feed(self, market: MarketConfig) -> Feed:
        if market.kafka:
            return KafkaMarketFeed(market, self._rate_limiters)
        if market.venue == STANDARD_INPUT_VENUE:
            self._standard_input_markets.add(get_market_name(market))
            if len(self._standard_input_markets) > 1:
                raise InputError("only one market can read standard input; select it with --market")
            return create_standard_input_feed(market)
        return create_venue_feed(market, self._rate_limiters)
