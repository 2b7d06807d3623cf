"""A simulated hourly market with one crash, and its results from the command line."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.support.markets import simulate_crash_returns
from tests.support.reports import create_bar_frame, invoke_command, write_frame


@pytest.fixture(scope="session")
def market(tmp_path_factory):
    directory = tmp_path_factory.mktemp("market")
    bars = create_bar_frame(simulate_crash_returns(1, [300], 560, 12), frequency="h")
    bars = bars[np.random.default_rng(0).random(len(bars)) > 0.01]
    bars = bars.assign(time=bars["time"].dt.tz_localize("UTC")).reset_index(drop=True)
    path = write_frame(bars, directory / "bars.parquet")
    (holdings_path := directory / "holdings.csv").write_text("symbol,value\nS001,500\nS002,-200\n")
    flags = ["--short-window", 24, "--long-window", 80, "--market", "m"]
    flags += ["--holdings", holdings_path]
    outputs = {name: directory / name for name in ("readings", "blocks", "alerts")}
    invoke_command("replay", path, *flags, *(f"--{name}={each}" for name, each in outputs.items()))
    readings, blocks = (
        pd.read_csv(outputs[name], parse_dates=["time"]) for name in ("readings", "blocks")
    )
    return SimpleNamespace(
        bars=bars,
        wide=bars.pivot(index="time", columns="symbol", values="close"),
        path=path,
        flags=flags,
        settings={
            "short_window": 24,
            "long_window": 80,
            "name": "m",
            "holdings": {"S001": 500, "S002": -200},
        },
        readings=readings,
        readings_text=outputs["readings"].read_text(),
        blocks=blocks,
        alerts=list(map(json.loads, outputs["alerts"].read_text().splitlines())),
    )
