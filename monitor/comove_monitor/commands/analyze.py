"""The `analyze` command: the papers' full analysis of one period."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, echo

from comove_monitor.commands import options
from comove_monitor.commands.options import Flags, add_flags, define_flag
from comove_streams.errors import InputError
lazy from comove_monitor.config.factories import get_state_directory
lazy from comove_monitor.config.loading import get_single_market, load_config
lazy from comove_monitor.output.files import STANDARD_OUTPUT, open_output, validate_output_paths
lazy from comove_monitor.reports.analysis.directory_output import (
    create_output_directory,
    write_output_directory,
)
lazy from comove_monitor.reports.analysis.json_output import encode_analysis
lazy from comove_monitor.reports.analysis.report import build_analysis_report
lazy from comove_monitor.reports.analysis.result import AnalysisRequest
lazy from comove_monitor.reports.analysis.runner import run_analysis
lazy from comove_monitor.reports.html_renderer import render_html
lazy from comove_monitor.reports.terminal_renderer import print_report

# Limits on the rows of a table and on the symbols in one value.
MAX_TERMINAL_ITEMS, MAX_HTML_ITEMS = 8, 60

_ANALYSIS_FLAGS = {
    "start": Annotated[
        str | None,
        Option("--from", metavar="TIME", help="Start, as 2007, 2007-06-30 or 2007-06-30T14:00Z."),
    ],
    "stop": Annotated[
        str | None, Option("--to", metavar="TIME", help="End; a year, month or day is included.")
    ],
    "json": Annotated[bool | None, Option("--json", help="Print the result as JSON.")],
    "html": define_flag(Path, "Write a self-contained HTML report.", "FILE"),
    "out": define_flag(Path, "Write both matrices and every table as CSV.", "DIR"),
    "paper": define_flag(Literal["atoms", "states", "rmt"], "Preprocess as that paper does."),
    "tick": define_flag(Literal["block", "before"], "The RMT paper's price rule. Default: block."),
    "sectors": define_flag(str, "CSV of symbols and their sectors, to label the results.", "FILE"),
    "periods": define_flag(int, "Compare this many equal subperiods. Default: 4.", "N", min=1),
    "symbols": options.VENUE["symbols"],
}


@add_flags(
    _ANALYSIS_FLAGS, options.HOLDINGS, options.STATE, options.BLOCKS, options.FILES, options.CONFIG
)
def run_analyze(
    flags: Flags,
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE...]", help="Trades or bars. Default: the state directory."),
    ] = None,
    seed: Annotated[
        int, Option(metavar="N", min=0, help="Seed of the shuffles and the annealing.")
    ] = 0,
) -> None:
    """Show what moves together in a period: atoms, molecules, sectors, states and components."""
    config = load_config(flags)
    market, html_path, output_directory = get_single_market(config), flags["html"], flags["out"]
    if not files and flags["block"]:
        raise InputError(
            f"--block {flags['block']} does not apply to a state directory, whose block length is "
            "fixed; omit --block"
        )
    if flags["json"] and html_path == STANDARD_OUTPUT:
        raise InputError("--json and --html - both need standard output; name a file for --html")
    request = AnalysisRequest(
        files or [],
        get_state_directory(config),
        start=flags["start"],
        stop=flags["stop"],
        symbols=market.symbols if flags["symbols"] else [],
        paper=flags["paper"],
        tick=flags["tick"],
        sectors_path=Path(market.sectors) if market.sectors else None,
        period_count=flags["periods"],
        seed=seed,
    )
    input_paths = [
        Path(path) for path in (*request.files, request.sectors_path, market.holdings) if path
    ]
    validate_output_paths([html_path], input_paths)
    if output_directory:
        create_output_directory(output_directory)
    result = run_analysis(request, market)
    report = build_analysis_report(result, include_heat_maps=bool(html_path))
    if html_path:
        with open_output(html_path) as file:
            file.write(render_html(report, MAX_HTML_ITEMS))
    if output_directory:
        write_output_directory(output_directory, result, report, input_paths)
    if flags["json"]:
        echo(encode_analysis(result).encode())
    elif html_path != STANDARD_OUTPUT:
        print_report(report, max_items=MAX_TERMINAL_ITEMS)
