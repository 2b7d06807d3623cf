"""One module per venue, with no I/O: its messages, response parsing and limits."""

from comove_streams.venues.alpaca import Alpaca
from comove_streams.venues.base import Venue
from comove_streams.venues.binance import Binance
from comove_streams.venues.bybit import Bybit
from comove_streams.venues.coinbase import Coinbase
from comove_streams.venues.kraken import Kraken
from comove_streams.venues.massive import Massive
from comove_streams.venues.okx import Okx

VENUES: dict[str, type[Venue]] = {
    venue.name: venue for venue in (Coinbase, Binance, Kraken, Bybit, Okx, Alpaca, Massive)
}
