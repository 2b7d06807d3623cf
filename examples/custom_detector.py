"""A detector of your own: it fires when unusually many symbols make a new low together.

python custom_detector.py                                    # checks it
comove replay prices.csv --detector custom_detector.py:NewLows
comove watch coinbase --detector custom_detector.py:NewLows
"""

from typing import ClassVar

import numpy as np

import comove

MAX_NAMED_SYMBOLS = 5


class NewLows(comove.Detector):
    key = "lows"
    alert_name = "NewLows"
    event_name = "wave of new lows"
    default_threshold = 0.8
    reading_fields: ClassVar = {"new_low_count": "Symbols at their low of the short window"}

    # Declared fields are saved and restored. This one has a value for each of `market.symbols`.
    blocks_at_low = comove.symbol_field(0.0)

    def update(self, market):
        is_used = market.universe.mask
        log_prices = np.nancumsum(market.short_window.get_rows(), axis=0)
        is_at_low = is_used & (log_prices[-1] < log_prices[:-1].min(axis=0))
        self.blocks_at_low = np.where(is_at_low, self.blocks_at_low + 1, 0)
        share = is_at_low.sum() / is_used.sum()

        def explain_alert():
            symbols = market.get_symbols(np.argsort(-self.blocks_at_low)[:MAX_NAMED_SYMBOLS])
            title = f"{share:.0%} of the symbols made a new low"
            summary = f"{title}. {', '.join(symbols)} have made new lows the longest."
            return comove.AlertMessage(title, summary, {"symbols": symbols})

        return comove.DetectorResult({"new_low_count": is_at_low.sum()}, share, explain_alert)


if __name__ == "__main__":
    comove.check_detector(NewLows)
    print("NewLows passed every check.")
