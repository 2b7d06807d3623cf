"""`comove analyze` on simulated bars."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

from comove_monitor.config.schema import MarketConfig
from comove_monitor.sources.files import load_file_history
from comove_monitor.store.database import Database
from comove_monitor.store.market_store import MarketStore
from comove_streams.errors import InputError
from tests.support.markets import compute_prices, make_symbols, simulate_state_returns
from tests.support.planted import ATOMS, simulate_factor_returns, simulate_hierarchy
from tests.support.reports import create_bar_frame, invoke_command, invoke_json, write_frame

MARKUP_SYMBOLS = ["<img src=x onerror=alert(1)>", "=1+1", "[bold]X[/]", "</script>\x1b[2J"]
SYMBOLS = MARKUP_SYMBOLS + make_symbols(40)[4:]
RETURNS = simulate_hierarchy(0, 400, 40)


@pytest.fixture(scope="module")
def bars_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("bars") / "bars.parquet"
    return write_frame(create_bar_frame(RETURNS, SYMBOLS), path)


@pytest.fixture(scope="module")
def state_directory(bars_path, tmp_path_factory):
    """Return a state directory that contains the blocks of `bars_path`."""
    directory, history = (
        tmp_path_factory.mktemp("state"),
        load_file_history([bars_path], MarketConfig()),
    )
    identity = {"block": history.block_length, "calendar": None, "simulated": True}
    with Database(directory, write=True) as database, database.transaction():
        store = MarketStore(database, "demo")
        store.set_metadata("identity", identity)
        for block in history.blocks:
            store.add_block(block)
    return directory


@pytest.fixture
def portfolio_flags(tmp_path):
    """Return `--sectors` and `--holdings` flags, with files that contain markup and formulas."""
    sectors_path, holdings_path = tmp_path / "sectors.csv", tmp_path / "holdings.csv"
    rows = "".join(f"{symbol.lower()};<b>Oil</b>\r\n" for symbol in SYMBOLS[:12])
    sectors_path.write_text(f"Sectors\r\n\r\nTicker;SECTOR\r\n{rows}")
    holdings_path.write_text("symbol,value\n=1+1,600\nS013,-200\nS035,200\n@GONE,5\n")
    return "--sectors", sectors_path, "--holdings", holdings_path


def test_json_contains_planted_structure_and_is_deterministic(bars_path, portfolio_flags):
    result = invoke_json("analyze", bars_path, "--seed", 7, *portfolio_flags)
    expected_atoms = {frozenset(SYMBOLS[column] for column in atom) for atom in ATOMS}
    assert {frozenset(atom["symbols"]) for atom in result["atoms"]} == expected_atoms
    assert [len(molecule["symbols"]) for molecule in result["molecules"]] == [12, 12]
    assert sum(sector["labels"].get("<b>Oil</b>", 0) for sector in result["sectors"]) == 12
    assert result["spectrum"]["edge"] == pytest.approx((1 + (40 / 399) ** 0.5) ** 2)
    assert (result["settings"]["seed"], len(result["periods"])) == (7, 4)
    assert (result["book"]["gross"], result["book"]["missing"]) == (1000, ["@GONE"])
    assert result == invoke_json("analyze", bars_path, "--seed", 7, *portfolio_flags)


def test_terminal_output_escapes_symbols(bars_path, portfolio_flags):
    text = invoke_command("analyze", bars_path, *portfolio_flags)
    assert text.startswith("40 symbols over 399 blocks of 1d, 2020-01-02 to 2021-02-03.\nFound 7")
    assert "[bold]X[/]" in text
    assert "\x1b" not in text


def test_output_directory_contains_matrices_and_no_formulas(bars_path, portfolio_flags, tmp_path):
    directory = tmp_path / "new" / "out"
    invoke_command("analyze", bars_path, "--out", directory, *portfolio_flags)
    pearson = pd.read_csv(directory / "pearson.csv", index_col=0).rename(index={"'=1+1": "=1+1"})
    assert list(pearson.index) == sorted(SYMBOLS)
    expected = pd.DataFrame(RETURNS[1:], columns=SYMBOLS)[pearson.index].corr()
    np.testing.assert_allclose(pearson, expected, atol=1e-9)
    tables = {
        path.stem: list(csv.reader(path.read_text().splitlines()))
        for path in directory.glob("*.csv")
    }
    assert {"sign_counts", "bonds", "histories", "spectrum", "risk_by_molecule"} <= set(tables)
    assert all(len(set(map(len, rows))) == 1 for rows in tables.values())
    values = [value for rows in tables.values() for row in rows for value in row]
    assert not [value for value in values if value.startswith(("=", "@", "np."))]
    assert json.loads((directory / "analysis.json").read_text())["blocks"] == 399


def test_findings_agree_with_the_returns(bars_path):
    text, frame = invoke_command("analyze", bars_path), pd.DataFrame(RETURNS[1:], columns=SYMBOLS)
    top_share = np.linalg.eigvalsh(frame.corr())[-1] / 40
    assert f"One common factor explains {top_share:.0%} of the variance" in text
    first_share = np.linalg.eigvalsh(frame[:100].corr())[-1] / 40
    assert f"explains {first_share:.0%} in the first of 4 subperiods" in text
    assert "Largest molecule: 12 of the 40 symbols" in text
    signs = np.sign(frame.to_numpy())
    agreements = np.triu((signs[:, :, None] == signs[:, None]).mean(axis=0), 1)
    assert f"moved the same way in {agreements.max():.0%} of the blocks" in text


def test_html_works_offline_on_a_dark_phone_and_escapes_symbols(
    bars_path, portfolio_flags, tmp_path, browser
):
    report_path, events = tmp_path / "report.html", []
    invoke_command("analyze", bars_path, "--html", report_path, *portfolio_flags)
    page = browser.new_page(viewport={"width": 390, "height": 800}, color_scheme="dark")
    for event_type in "pageerror", "console", "dialog", "request":
        page.on(event_type, lambda event: events.append(getattr(event, "url", event)))
    page.goto(report_path.as_uri())
    page.wait_for_selector("#heat_map .ytick")
    assert page.locator(".js-plotly-plot").count() == 1
    row_labels = {label.strip() for label in page.locator(".ytick").all_text_contents()}
    assert len(row_labels) == 40
    assert row_labels >= set(SYMBOLS[4:])
    expect(page.locator(".ytick text").first).to_have_css("fill", "rgb(227, 231, 237)")
    page.evaluate(AXE_SCRIPT)
    violations = page.evaluate("async () => (await axe.run({ exclude: 'svg' })).violations")
    assert [item["id"] for item in violations if item["impact"] in ("serious", "critical")] == []
    assert page.evaluate("[...document.links].every((link) => document.querySelector(link.hash))")
    expect(page.locator("#molecules table")).to_be_hidden()
    page.get_by_role("link", name="Largest molecule").click()
    expect(page.locator("#molecules table")).to_be_in_viewport()
    page.emulate_media(color_scheme="light")
    expect(page.locator(".ytick text").first).to_have_css("fill", "rgb(28, 36, 48)")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    figure_count = page.locator("script.figure").count()
    page.wait_for_function(f"document.querySelectorAll('.js-plotly-plot').length == {figure_count}")
    assert figure_count >= 15
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert events == [report_path.as_uri()]
    assert page.locator("img, td b, li b").count() == 0
    assert "<b>Oil</b>" in " ".join(page.locator(".legendtext").all_text_contents())
    assert MARKUP_SYMBOLS[0] in page.inner_text("body")


@pytest.mark.parametrize(
    ("start", "stop", "first_date", "last_date"),
    [
        ("2020", "2020", "2020-01-03", "2021-01-01"),
        ("2020-02", "2020-04", "2020-02-03", "2020-05-01"),
        ("2020-02-10", "2020-06-30", "2020-02-12", "2020-07-01"),
        ("2020-02-10T01:00+02:00", "2020-06-30t12:00z", "2020-02-11", "2020-06-30"),
    ],
)
def test_from_and_to_select_time_range(bars_path, start, stop, first_date, last_date):
    settings = invoke_json("analyze", bars_path, "--from", start, "--to", stop)["settings"]
    assert (settings["first_block"][:10], settings["last_block"][:10]) == (first_date, last_date)


def test_state_directory_and_file_produce_same_result(bars_path, state_directory):
    actual = invoke_json("analyze", "--state", state_directory)
    expected = invoke_json("analyze", bars_path)
    assert (actual["atoms"], actual["spectrum"]) == (expected["atoms"], expected["spectrum"])
    assert "the market is simulated" in actual["notes"]


@pytest.mark.parametrize("source_type", ["file", "state"])
def test_symbols_flag_ignores_letter_case(bars_path, state_directory, source_type):
    source = [bars_path] if source_type == "file" else ["--state", state_directory]
    result = invoke_json("analyze", *source, "--symbols", "s010,s011,S012,s013,s014")
    assert result["symbols"] == ["S010", "S011", "S012", "S013", "S014"]


@pytest.mark.parametrize(
    ("file_name", "bars_per_block"), [("a.csv", 1), ("a.parquet", 1), ("a.csv", 4)]
)
def test_states_paper_uses_first_open_of_each_block(tmp_path, file_name, bars_per_block):
    open_to_close = simulate_factor_returns(0, 100 * bars_per_block, 10, [(range(4), 0.7)])
    close_to_close = simulate_factor_returns(1, len(open_to_close), 10, [])
    bars = create_bar_frame(close_to_close, frequency=f"{60 // bars_per_block}min")
    bars["Open"] = bars["close"] / np.exp(open_to_close.T.ravel())
    result = invoke_json("analyze", write_frame(bars, tmp_path / file_name), "--paper", "states")
    opens, closes = (bars[column].to_numpy().reshape(10, 100, -1) for column in ("Open", "close"))
    expected = np.linalg.eigvalsh(np.corrcoef(np.log(closes[:, :, -1] / opens[:, :, 0])))
    assert result["spectrum"]["eigenvalues"] == pytest.approx(expected[::-1])
    assert result["settings"]["returns"].startswith("open to close")


def test_states_paper_warns_if_open_prices_are_missing(bars_path):
    text = invoke_command("analyze", bars_path, "--paper", "states")
    assert "no open prices, so the previous closes are used" in text


@pytest.mark.parametrize(
    ("tick", "expected_rows"),
    [("block", [*range(1, 200, 2)]), ("before", [*range(0, 200, 2), 199])],
)
def test_tick_flag_selects_nearest_or_previous_trade(tmp_path, tick, expected_rows):
    returns = simulate_factor_returns(0, 200, 6, [])
    trades = create_bar_frame(returns, frequency="30min").rename(columns={"close": "price"})
    # Trades occur 20 minutes before each hour and 10 minutes after it.
    trades["time"] += pd.Timedelta("40min")
    path = write_frame(trades, tmp_path / "trades.csv")
    result = invoke_json("analyze", path, "--paper", "rmt", "--tick", tick)
    log_prices = np.log(compute_prices(returns))[expected_rows]
    expected = np.linalg.eigvalsh(np.corrcoef(np.diff(log_prices, axis=0).T))
    assert result["spectrum"]["eigenvalues"] == pytest.approx(expected[::-1])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--to 2020-01-20", "needs at least 30 blocks of returns, and the period's 20 .* give 19"),
        ("--symbols S010,S011", "needs at least 5 symbols .* and has 2 symbols"),
        ("--symbols S010,NOPE", "--symbols names NOPE"),
        ("--from 2030", "the period contains no block with prices; the data runs from 2020-01-02"),
        ("--from 2021 --to 2020", "--from 2021 is not before --to 2020"),
        ("--to 03/04/2020", "--to '03/04/2020' is not a valid date or time"),
        ("--periods 20", "20 periods need 600 blocks"),
        ("--tick before", "add --paper rmt"),
        ("--sectors missing.csv", "missing.csv: No such file"),
        ("--html {bars_path}", "it is an input"),
        ("--out {bars_path}", "cannot create the directory"),
    ],
)
def test_invalid_flags_raise_input_error(bars_path, flags, message):
    with pytest.raises(InputError, match=message):
        invoke_command("analyze", bars_path, *flags.format(bars_path=bars_path).split())


def test_symbol_with_two_sectors_is_rejected(bars_path, tmp_path):
    (path := tmp_path / "sectors.csv").write_text("symbol,sector\nA,Oil\nA,OIL\na,Gas\n")
    with pytest.raises(InputError, match=r"line 4 assigns a to Gas, but an earlier line .* to Oil"):
        invoke_command("analyze", bars_path, "--sectors", path)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("paper_flags", [(), ("--paper", "states"), ("--paper", "atoms")])
@pytest.mark.parametrize("case", ["minimal", "identical", "opposite", "one state", "missing rows"])
@pytest.mark.slow
def test_degenerate_panels_produce_all_outputs(tmp_path, case, paper_flags):
    noise = simulate_factor_returns(0, 70, 6, [])
    returns = {
        "minimal": noise[:31, :5],
        "identical": noise[:, [0] * 6],
        "opposite": noise[:, [0] * 6] * [1, 1, 1, -1, -1, -1],
        "one state": simulate_state_returns(0, np.arange(70) % 2, 200),
        "missing rows": noise,
    }[case]
    bars = create_bar_frame(returns).sample(
        frac=0.9 if case == "missing rows" else 1, random_state=0
    )
    path = write_frame(bars, tmp_path / "bars.parquet")
    output_flags = "--html", tmp_path / "report.html", "--out", tmp_path
    result = invoke_json("analyze", path, *output_flags, *paper_flags)
    assert sum(result["spectrum"]["eigenvalues"]) == pytest.approx(len(result["symbols"]))
