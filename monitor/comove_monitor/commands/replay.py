"""`comove replay`: run files through the engine."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from comove_monitor.commands import options
from comove_monitor.commands.options import Flags, add_flags
lazy from comove_monitor.config.loading import load_config
lazy from comove_monitor.market_setup import MarketSetup
lazy from comove_monitor.output.compilation import report_compilation
lazy from comove_monitor.output.console import escape_control_characters, print_status
lazy from comove_monitor.output.files import STANDARD_OUTPUT, open_output, validate_output_paths
lazy from comove_monitor.output.formatting import format_alert, format_reading
lazy from comove_monitor.output.rejected_moves import RejectedMoveWriter
lazy from comove_monitor.output.writers import ResultWriter
lazy from comove_monitor.replay import ReplayRun
lazy from comove_monitor.reports.analysis.prices import parse_time_range
lazy from comove_monitor.reports.html_renderer import render_html
lazy from comove_monitor.reports.replay import ReplayLog, build_replay_report
lazy from comove_streams.times import format_time


@add_flags(
    options.OUTPUTS,
    options.BLOCKS,
    options.FILES,
    options.DETECTORS,
    options.HOLDINGS,
    options.CONFIG,
)
def run_replay(
    flags: Flags,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Trades or bars.")],
    start: Annotated[
        str | None,
        Option("--from", metavar="TIME", help="Start of the output; earlier blocks warm up."),
    ] = None,
    stop: Annotated[
        str | None, Option("--to", metavar="TIME", help="End; a year, month or day is included.")
    ] = None,
    html_path: Annotated[
        Path | None, Option("--html", metavar="FILE", help="Write a self-contained HTML report.")
    ] = None,
) -> None:
    """Run history through the engine, and print its alerts."""
    time_range = parse_time_range(start, stop)
    setup = MarketSetup.from_config(load_config(flags))
    result_paths = (flags["readings"], flags["blocks"], flags["alerts"])
    output_paths = (*result_paths, flags["rejected"], html_path)
    table_paths = [Path(path) for path in (setup.market.holdings, setup.market.sectors) if path]
    validate_output_paths(output_paths, [*files, *table_paths])
    with (
        report_compilation(),
        ResultWriter(*result_paths, setup.list_extra_fields()) as writer,
        RejectedMoveWriter(flags["rejected"]) as rejected_writer,
        open_output(html_path) if html_path else nullcontext() as html_file,
    ):
        run = ReplayRun(files, setup, time_range)
        pipeline = run.engine.pipeline
        log = ReplayLog(run.engine.settings, retains_readings=html_file is not None)
        for result in run.iter_results():
            log.add_result(result)
            writer.write_block(result.block)
            writer.write_reading(result.block.end, result.reading)
            writer.write_alerts(result.alerts)
            rejected_writer.write_moves(pipeline.market.tracker.decided_moves)
            for alert in () if STANDARD_OUTPUT in output_paths else result.alerts:
                print(escape_control_characters(format_alert(alert)))
        rejected_writer.write_moves(pipeline.market.tracker.get_pending_moves())
        notes = list(run.iter_notes())
        if html_file:
            html_file.write(render_html(build_replay_report(run.engine.market_name, log, notes)))
    print_status(f"Replayed {log.describe_totals()}.")
    last_reading = format_reading(
        log.readings[-1], pipeline.warm_up_blocks_left, pipeline.get_state_labels()
    )
    print_status(f"At {format_time(log.ends[-1])}: {last_reading}.")
    for note in notes:
        print_status(note)
