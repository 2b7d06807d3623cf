"""The `backtest` report: the track record of the alerts on one history."""
