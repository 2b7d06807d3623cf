"""The entry point of the `comove` command."""

import logging
import os
import sys
from collections.abc import Callable
from io import TextIOWrapper
from typing import Annotated

import typer

from comove_monitor import __version__
from comove_monitor.commands.analyze import run_analyze
from comove_monitor.commands.backtest import run_backtest_command
from comove_monitor.commands.backup import run_backup
from comove_monitor.commands.check import run_check
from comove_monitor.commands.demo import run_demo
from comove_monitor.commands.export import run_export
from comove_monitor.commands.feed import run_feed
from comove_monitor.commands.init import run_init
from comove_monitor.commands.logging_options import LogFormatFlag, LogLevelFlag, add_logging_flags
from comove_monitor.commands.reduce import run_reduce
from comove_monitor.commands.replay import run_replay
from comove_monitor.commands.simulate import run_simulate
from comove_monitor.commands.watch import run_watch
from comove_streams.errors import InputError, VenueError
lazy from comove_monitor.output.console import print_status
lazy from comove_monitor.output.logs import configure_logging

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": run_demo,
    "watch": run_watch,
    "feed": run_feed,
    "reduce": run_reduce,
    "replay": run_replay,
    "analyze": run_analyze,
    "backtest": run_backtest_command,
    "export": run_export,
    "backup": run_backup,
    "init": run_init,
    "check": run_check,
    "simulate": run_simulate,
}
EXIT_FAILURE, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for name, command in COMMANDS.items():
    app.command(name)(add_logging_flags(command))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"comove {__version__}")
        raise typer.Exit


@app.callback()
def _initialize_process(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    log_format: LogFormatFlag = None,
    log_level: LogLevelFlag = None,
) -> None:
    """A streaming monitor of market structure. To get started, run `comove demo`."""
    configure_logging(log_format, log_level)


def main() -> None:
    """Run a command, and convert an expected error to one message and an exit status."""
    # At these matrix sizes, synchronizing BLAS threads costs more than it saves.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # multiprocessing starts workers with `python -c`, which imports from the working directory.
    os.environ["PYTHONSAFEPATH"] = "1"
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="comove")
    except SystemError as error:
        # numba wraps a KeyboardInterrupt that is raised inside a kernel.
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if not isinstance(cause, KeyboardInterrupt):
            raise
        sys.exit(EXIT_INTERRUPTED)
    except (InputError, VenueError) as error:
        print_status(f"comove: {error}", logging.ERROR)
        sys.exit(EXIT_USAGE if isinstance(error, InputError) else EXIT_FAILURE)
