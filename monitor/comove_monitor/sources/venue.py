"""Create a venue's live feed, or download its candles."""

import asyncio
from collections import Counter

from msgspec.structs import replace

from comove_monitor.config.factories import get_block_length, get_stale_timeout
from comove_monitor.config.schema import MarketConfig
from comove_monitor.config.values import validate_url
from comove_monitor.output.console import create_progress_bar
from comove_monitor.sources.resolution import get_venue_class
from comove_streams.calendars import create_grid
from comove_streams.errors import VenueError
from comove_streams.live.rate_limiter import RateLimiterRegistry
from comove_streams.live.symbol_selection import DEFAULT_TOP
from comove_streams.live.venue_feed import VenueFeed, VenueFeedConfig
from comove_streams.times import HOUR, parse_duration
from comove_streams.types import Block, BlockHistory
from comove_streams.venues.base import VenueOptions

# Two years of hourly blocks. Two years of minute blocks would take hours to download.
DEFAULT_HISTORY_BLOCKS = 17_520


def create_venue_feed(
    market: MarketConfig, rate_limiters: RateLimiterRegistry | None = None
) -> VenueFeed:
    venue = get_venue_class(market.venue)(
        VenueOptions(
            market.ws_url and validate_url(market.ws_url, "ws_url", "ws"),
            market.rest_url and validate_url(market.rest_url, "rest_url"),
            market.quote,
            market.feed,
            market.requests_per_second,
            market.channel,
        )
    )
    block_length = get_block_length(market) or HOUR
    grid = create_grid(block_length, market.price_rule, market.calendar or venue.calendar)
    default_history = DEFAULT_HISTORY_BLOCKS * min(block_length, HOUR)
    config = VenueFeedConfig(
        symbols=market.symbols,
        top=market.top or DEFAULT_TOP,
        history=parse_duration(market.history, "history") if market.history else default_history,
        grace=parse_duration(market.grace, "grace"),
        stale_after=get_stale_timeout(market),
    )
    return VenueFeed(venue, grid, config, rate_limiters)


def download_history(market: MarketConfig) -> tuple[MarketConfig, BlockHistory]:
    """Download `market.history` of candles. The returned market has the venue's calendar."""
    feed = create_venue_feed(market)
    return replace(market, calendar=feed.grid.calendar), asyncio.run(fetch_history(feed))


async def fetch_history(feed: VenueFeed) -> BlockHistory:
    """Fetch the feed's candles as blocks, showing a progress bar."""
    is_simulated = (await feed.fetch_identity(is_new=True))["simulated"]
    blocks: list[Block] = []
    with create_progress_bar() as progress:
        task = progress.add_task(f"Loading candles from {feed.venue.name}")
        async for page in feed.iter_history():
            blocks += [block for block in page if block.symbols]
            completed, total = feed.status.backfill_progress or (0, 0)
            progress.update(task, completed=completed, total=total)
    if not blocks:
        raise VenueError(f"{feed.venue.name} has no candles for these symbols")
    warnings = ["the market is simulated"] if is_simulated else []
    return BlockHistory(feed.grid.length, len(blocks), iter(blocks), Counter(), warnings)
