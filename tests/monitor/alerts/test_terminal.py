"""The alerts on standard output."""

import asyncio

import numpy as np

from comove_detectors.settings import DAY, DetectorSettings
from comove_monitor.alerts.routes.terminal import TerminalRoute
from comove_monitor.engine import Engine
from comove_streams.types import Block


def test_daily_alert_starts_with_its_trading_date_and_not_the_next_midnight(capsys):
    engine = Engine("stocks", DetectorSettings.for_block(DAY))
    for date, price in ("2008-10-10", 100.0), ("2008-10-11", 90.0):
        end = int(np.datetime64(date, "ns").astype(np.int64))
        alerts = engine.process_block(Block(end, tuple("ABCD"), np.full(4, price))).alerts
    asyncio.run(TerminalRoute().send(alerts))
    assert capsys.readouterr().out.startswith(
        "2008-10-10 [stocks] MarketFalling firing: The market has fallen 10.0% since 2008-10-09."
    )
