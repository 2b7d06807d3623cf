"""`comove backup`: copy a state directory."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from comove_monitor.commands import options
from comove_monitor.commands.options import Flags, add_flags
lazy from comove_monitor.config.factories import get_state_directory
lazy from comove_monitor.config.loading import load_config
lazy from comove_monitor.output.console import print_status
lazy from comove_monitor.store.backup import create_backup


@add_flags(options.STATE, {"config": options.CONFIG["config"]})
def run_backup(
    flags: Flags,
    output_directory: Annotated[Path, Argument(metavar="DIR", help="A new or empty directory.")],
) -> None:
    """Copy the state directory, also while the monitor runs. The copy is a state directory too."""
    state_directory = get_state_directory(load_config(flags))
    path = create_backup(state_directory, output_directory)
    print_status(f"Copied {state_directory} to {path} ({path.stat().st_size / 1e6:,.1f} MB).")
