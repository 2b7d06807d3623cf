"""Feed a monitor from a polling loop over any exchange of the ccxt library.

pip install ccxt
python ccxt_feed.py kraken BTC/USD ETH/USD SOL/USD XRP/USD ADA/USD
"""

import sys
import time

lazy import ccxt

import comove

POLL_INTERVAL_SECONDS = 10
STATE_DIRECTORY = "ccxt-state"


def poll_trades(exchange, symbols, since_by_symbol):
    """Return the new trades of all symbols. comove ignores a trade that it receives twice."""
    trades = []
    for symbol in symbols:
        if new_trades := exchange.fetch_trades(symbol, since=since_by_symbol.get(symbol)):
            since_by_symbol[symbol] = new_trades[-1]["timestamp"]
            trades += new_trades
    return trades


def watch_exchange(exchange, symbols, state_directory=STATE_DIRECTORY, sleep=time.sleep):
    """Print each block's reading and alerts until interrupted."""
    since_by_symbol = {}
    # The grace must exceed the duration of one polling iteration.
    with comove.Monitor(state_directory, name=exchange.id, block="1m", grace="30s") as monitor:
        while True:
            for update in monitor.push_trades(poll_trades(exchange, symbols, since_by_symbol)):
                correlation = update.reading["mean_correlation"]
                status = "warming up" if correlation is None else f"correlation {correlation:.2f}"
                print(f"{update.time:%Y-%m-%d %H:%M} {status}")
                for alert in update.alerts:
                    print(f"  {alert['name']} {alert['status']}: {alert['summary']}")
            sleep(POLL_INTERVAL_SECONDS)


if __name__ == "__main__":
    watch_exchange(getattr(ccxt, sys.argv[1])(), sys.argv[2:])
