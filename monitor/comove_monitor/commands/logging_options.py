"""The logging flags, which are accepted both before and after a command's name."""

import inspect
from functools import wraps
from typing import Annotated, Any, Literal

from typer import Option

from comove_monitor.commands.options import Command, define_flag
lazy from comove_monitor.output.logs import set_log_format, set_log_level

_FORMAT_HELP = "Format of standard error: text (default) or json."
_LEVEL_HELP = "Lowest level to log: debug, info (default), warning or error."
_Format = Literal["text", "json"]
_Level = Literal["debug", "info", "warning", "error"]

# Only the flags before the command read the environment, which must not override either flag.
LogFormatFlag = Annotated[
    _Format | None, Option(help=_FORMAT_HELP, metavar="FORMAT", envvar="COMOVE_LOG_FORMAT")
]
LogLevelFlag = Annotated[
    _Level | None,
    Option(help=_LEVEL_HELP, metavar="LEVEL", envvar="COMOVE_LOG_LEVEL", case_sensitive=False),
]
_COMMAND_FLAGS = {
    "log_format": define_flag(_Format, _FORMAT_HELP, "FORMAT"),
    "log_level": define_flag(_Level, _LEVEL_HELP, "LEVEL", case_sensitive=False),
}


def add_logging_flags(command: Command) -> Command:
    """Add `--log-format` and `--log-level` to `command`, and apply them before it runs."""

    @wraps(command)
    def run_command(log_format: str | None, log_level: str | None, **values: Any) -> None:
        if log_format:
            set_log_format(log_format)
        if log_level:
            set_log_level(log_level)
        command(**values)

    parameters = [
        *inspect.signature(command).parameters.values(),
        *(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
            for name, flag in _COMMAND_FLAGS.items()
        ),
    ]
    vars(run_command)["__signature__"] = inspect.Signature(parameters)
    run_command.__annotations__ = {each.name: each.annotation for each in parameters}
    return run_command
