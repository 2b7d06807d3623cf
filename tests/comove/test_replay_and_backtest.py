"""`comove.replay` and `comove.backtest` against the commands."""

import html
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import comove
from comove_monitor.config.schema import MarketConfig
from comove_monitor.reports.backtest.user_signals import UserSignals
from comove_streams.times import DAY, HOUR
from tests.support.planted import simulate_hierarchy
from tests.support.reports import invoke_command, invoke_json


def assert_frames_equal(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, check_exact=True)


@pytest.mark.parametrize("form", ["path", "long pandas", "wide pandas", "wide polars"])
@pytest.mark.slow
def test_replay_equals_the_command_and_prints_nothing(market, form, capfd):
    data = {
        "path": str(market.path),
        "long pandas": market.bars,
        "wide pandas": market.wide,
        "wide polars": pl.from_pandas(market.wide.reset_index()),
    }[form]
    result = comove.replay(data, **market.settings)
    frames = [result.readings, result.blocks, result.alerts]
    if form == "wide polars":
        frames = [frame.to_pandas() for frame in frames]
    readings, blocks, alerts = frames
    assert_frames_equal(readings, market.readings)
    assert_frames_equal(blocks, market.blocks)
    assert len(market.alerts) > 3
    assert alerts["summary"].tolist() == [alert["summary"] for alert in market.alerts]
    assert alerts["id"].tolist() == [alert["id"] for alert in market.alerts]
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_period_restricts_the_output_but_not_the_warm_up(market, tmp_path):
    times = market.readings["time"]
    expected = market.readings[(times > "2020-01-15") & (times <= "2020-01-19")]
    result = comove.replay(market.wide, start="2020-01-15", stop="2020-01-18", **market.settings)
    assert_frames_equal(result.readings, expected.reset_index(drop=True))
    period = ["--from", "2020-01-15", "--to", "2020-01-18"]
    outputs = ["--readings", "-", "--html", tmp_path / "replay.html"]
    text = invoke_command("replay", market.path, *market.flags, *period, *outputs)
    assert text.splitlines()[1:] == market.readings_text.splitlines()[1:][expected.index[0] :][:96]
    report = (tmp_path / "replay.html").read_text()
    assert "96 blocks of 1h" in report
    assert html.escape(result.alerts["summary"][0]) in report
    with pytest.raises(comove.DataError, match="the period contains no block"):
        comove.replay(market.wide, stop="2019")


def test_assumptions_become_notes_and_rules_apply(market, capfd):
    rule = {"name": "Tight", "measure": "mean_correlation", "above": 0.5}
    result = comove.replay(market.wide.tz_localize(None), rules=[rule], **market.settings)
    first_time = result.readings.query("mean_correlation > 0.5")["time"].iloc[0]
    assert result.alerts.query("name == 'Tight'")["time"].iloc[0] == first_time
    assert any("UTC" in note for note in result.notes)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"short_widow": 24}, "did you mean short_window"),
        ({"sensitivity": "hihg"}, "sensitivity cannot be 'hihg'; did you mean high"),
        ({"top": 40}, "top is a setting of a live feed"),
        ({"holdings": {"A": "many"}}, "mapping from symbol to value"),
        ({"block": pd.Timestamp(0)}, "block"),
        ({"library": "numpy"}, "pandas or polars"),
    ],
)
def test_invalid_setting_raises_data_error(market, settings, message):
    with pytest.raises(comove.DataError, match=message):
        comove.replay(market.wide.head(5), **settings)


@pytest.mark.slow
def test_backtest_equals_the_command_and_scores_a_signal_column(market, tmp_path, capfd):
    index = np.log(market.wide).mean(axis=1)
    oracle = (index - index[::-1].rolling(72, min_periods=1).min()[::-1]).rename("<oracle>")
    oracle.to_csv(tmp_path / "signal.csv")
    expected = invoke_json(
        "backtest", market.path, *market.flags, "--signal", tmp_path / "signal.csv"
    )
    capfd.readouterr()
    result = comove.backtest(market.wide.join(oracle), signal="<oracle>", **market.settings)
    assert capfd.readouterr() == ("", "")
    assert result.scores == expected
    row = result.signals.set_index("signal").loc["<oracle>"]
    assert row["kind"] == "user"
    assert row["auc_all"] > 0.95
    assert len(result.crashes) == len(expected["crashes"]) == 1
    assert len(repr(result)) < 1_000
    assert "<oracle>" not in html.unescape(result._repr_html_())


@pytest.mark.parametrize(
    ("times", "ends", "block_length", "bar_stamp", "expected"),
    [
        # A date's value is known at that day's close, with or without a calendar.
        (["1971-01-01", "1971-01-02"], [24, 48, 72], DAY, None, [1, 2, None]),
        (["1971-01-01", "1971-01-02"], [21, 45], DAY, None, [1, 2]),
        (["1971-01-01T00:00+09:00", "1971-01-02T00:00+09:00"], [6, 30], DAY, None, [1, 2]),
        (["1971-01-01", "1971-01-02"], [23, 24, 47, 48], HOUR, None, [None, 1, 1, 2]),
        (["1971-01-01T01:00Z", "1971-01-01T02:00Z"], [1, 2, 3], HOUR, None, [None, 1, 2]),
        (["1971-01-01T01:00Z", "1971-01-01T02:00Z"], [1, 2, 3], HOUR, "close", [1, 2, None]),
    ],
)
def test_signal_is_aligned_without_look_ahead(times, ends, block_length, bar_stamp, expected):
    frame = pl.DataFrame({"time": times, "value": [1, 2]})
    signals = UserSignals.from_frame(frame, MarketConfig(bar_stamp=bar_stamp))
    values = signals.align_values(365 * DAY + HOUR * np.array(ends), block_length)["value"]
    np.testing.assert_array_equal(values, np.array(expected, float))


def test_analysis_has_short_representations_and_a_report():
    analysis = comove.analyze(simulate_hierarchy(0, 200, 40), holdings={"1": 100})
    parts = [analysis.structure, analysis.sectors, analysis.states, analysis.dynamics]
    parts += [analysis.spectrum, analysis.book, analysis.panel, analysis.spectrum.components[0]]
    assert isinstance(analysis, comove.Analysis)
    assert repr(analysis).startswith("<Analysis of 40 symbols over 200 blocks. Found")
    assert max(len(repr(part)) for part in [analysis, *parts]) < 1_000
    assert html.unescape(analysis._repr_html_()).count('<script class="figure"') > 10
    assert repr(pickle.loads(pickle.dumps(analysis))) == repr(analysis)


@pytest.mark.parametrize("name", ["analyze", "find_structure", "find_spectrum", "pearson"])
def test_prices_are_not_interpreted_as_returns(market, name):
    with pytest.raises(comove.DataError, match=r"prices and not returns; pass comove\.log_returns"):
        getattr(comove, name)(market.wide)


@pytest.mark.integration
def test_notebook_output_draws_its_figures(market, browser):
    result = comove.replay(market.wide, **market.settings)
    page = browser.new_page()
    page.set_content(result._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#timeline .js-plotly-plot").wait_for()
    frame.get_by_role("link", name="Portfolio risk").click()
    frame.locator("#portfolio .js-plotly-plot").wait_for()
    assert frame.locator("h1").inner_text() == "Replay of m"
