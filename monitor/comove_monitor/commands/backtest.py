"""The `backtest` command: score the crash alerts on a history from files, a venue or the store."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option
lazy import msgspec

from comove_monitor.commands import options
from comove_monitor.commands.options import Flags, add_flags, define_flag
from comove_streams.errors import InputError
lazy from comove_monitor.config.factories import (
    get_state_directory,
)
lazy from comove_monitor.config.loading import get_single_market, load_config
lazy from comove_monitor.config.schema import Config
lazy from comove_monitor.market_setup import MarketSetup
lazy from comove_monitor.output.compilation import report_compilation
lazy from comove_monitor.output.files import STANDARD_OUTPUT, open_output, validate_output_paths
lazy from comove_monitor.reports.backtest.history import backtest_history, backtest_tables
lazy from comove_monitor.reports.backtest.json_output import encode_backtest
lazy from comove_monitor.reports.backtest.report import build_backtest_report
lazy from comove_monitor.reports.backtest.runner import BacktestResult
lazy from comove_monitor.reports.backtest.user_signals import UserSignals, read_signal_file
lazy from comove_monitor.reports.html_renderer import render_html
lazy from comove_monitor.reports.terminal_renderer import print_report
lazy from comove_monitor.sources.resolution import resolve_source
lazy from comove_monitor.sources.state import load_stored_history
lazy from comove_monitor.sources.venue import download_history
lazy from comove_streams.venues import VENUES

# Fixed, because a narrower width would truncate numbers.
TERMINAL_WIDTH = 80

_BACKTEST_FLAGS = {
    "html": define_flag(Path, "Also write a self-contained HTML report.", "FILE"),
    # COMOVE_STATE is ignored, because it would add a second source to every backtest of a file.
    "state": define_flag(str, "Read the blocks of this state directory.", "DIR"),
    **{name: option for name, option in options.VENUE.items() if name != "ws_url"},
    "signal": define_flag(Path, "Also score your own signals: times and numeric columns.", "FILE"),
    **options.HOLDINGS,
    "fee": define_flag(float, "With --holdings: the cost of a trade. Default: 0.001.", "SHARE"),
}


@add_flags(_BACKTEST_FLAGS, options.BLOCKS, options.FILES, options.DETECTORS, options.CONFIG)
def run_backtest_command(
    flags: Flags,
    sources: Annotated[
        list[str] | None,
        Argument(metavar="[FILE... | VENUE]", help="Trades or bars, or a venue such as coinbase."),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Score the crash warnings on history, against simpler baselines."""
    if bool(sources) == bool(flags["state"]):
        raise InputError(
            f"name one source of history: files, a venue ({', '.join(VENUES)}) or --state DIR"
        )
    html_path: Path | None = flags["html"]
    if json and html_path == STANDARD_OUTPUT:
        raise InputError("--json and --html - both need standard output; name a file for --html")
    config = load_config(flags)
    source = resolve_source(sources) if sources else None
    market = get_single_market(config)
    table_paths = [
        Path(path) for path in (market.holdings, market.sectors, flags["signal"]) if path
    ]
    validate_output_paths([html_path], table_paths + (source if isinstance(source, list) else []))
    # Open the output first, so that an invalid path fails before the replay.
    with report_compilation(), open_output(html_path) if html_path else nullcontext() as html_file:
        result = _backtest_source(source, config, flags["signal"])
        report = build_backtest_report(result)
        if html_file:
            html_file.write(render_html(report))
    if json:
        print(encode_backtest(result))
    elif html_path != STANDARD_OUTPUT:
        print_report(report, show_captions=True, width=TERMINAL_WIDTH)


def _backtest_source(
    source: str | list[Path] | None, config: Config, signal_path: Path | None
) -> BacktestResult:
    """Run the backtest on a venue, on files, or on the state directory if `source` is None."""
    setup, signals = MarketSetup.from_config(config), None
    if signal_path:
        signals = UserSignals.from_frame(read_signal_file(signal_path), setup.market)
    if isinstance(source, list):
        return backtest_tables(source, setup, signals)
    if source is None:
        market, history = load_stored_history(get_state_directory(config), setup.market)
        warnings = history.warnings
    else:
        market, history = download_history(msgspec.structs.replace(setup.market, venue=source))
        survivorship_warning = "the symbols were selected today, so delisted ones are missing"
        warnings = [*history.warnings, survivorship_warning]
    return backtest_history(market.name or source or "", history, setup, market, signals, warnings)
