"""`comove init`: write the configuration template."""

from pathlib import Path
from typing import Annotated
lazy from importlib.resources import files

from typer import Argument

from comove_monitor import config
lazy from comove_monitor.output.files import create_new_file


def run_init(
    file: Annotated[Path, Argument(help="Path of the new file.")] = Path("comove.toml"),
) -> None:
    """Write a commented configuration file."""
    with create_new_file(file) as output:
        output.write(files(config).joinpath("template.toml").read_bytes())
    print(f"Wrote {file}. Use it with: comove watch --config {file}")
