"""Flags that several commands share. Each overrides the setting with the same name."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

Flags = Mapping[str, Any]
type Command = Callable[..., None]


def define_flag(
    value_type: Any, description: str, metavar: str | None = None, **option_arguments: Any
) -> Any:
    """Return the Typer annotation of a flag with a value, which is None when omitted."""
    option = Option(help=description, metavar=metavar, show_default=False, **option_arguments)
    return Annotated[value_type | None, option]


def define_switch(name: str, description: str) -> Any:
    """Return the Typer annotation of a Boolean flag, which is None when omitted."""
    return Annotated[bool | None, Option(name, help=description)]


CONFIG = {
    "config": define_flag(Path, "TOML configuration file; `comove init` writes one.", "FILE"),
    "market": define_flag(str, "Name of the market, or which of several to select.", "NAME"),
}
STATE = {"state": define_flag(str, "The state directory.", "DIR", envvar="COMOVE_STATE")}
BLOCKS = {
    "block": define_flag(str, "Block length, 1m to 1d. Default: 1h; 1d for daily bars.", "LENGTH"),
    "price_rule": define_flag(str, "A block's price: last (default), nearest or rmt.", "RULE"),
    "calendar": define_flag(str, "Follow an exchange's sessions, as XNYS.", "NAME"),
}
_SYMBOLS = define_flag(str, "Use only these symbols, as BTC-USD,ETH-USD.", "LIST")
FILES = {
    "timezone": define_flag(str, "Time zone of naive timestamps, as Asia/Kolkata.", "ZONE"),
    "date_order": define_flag(str, "How to parse 03/04/2021: dmy or mdy.", "ORDER"),
    "decimal_mark": define_flag(str, "How to parse 1,234 and 1.234: point or comma.", "MARK"),
    "time_column": define_flag(str, "Time column, by name or position; or DATE+TIME.", "COLUMN"),
    "symbol_column": define_flag(str, "Symbol column, or A+B; none uses the file name.", "COLUMN"),
    "price_column": define_flag(str, "Column of a trade's price.", "COLUMN"),
    "close_column": define_flag(str, "Column of a bar's close.", "COLUMN"),
    "bar_stamp": define_flag(str, "What a bar's timestamp marks: open (default) or close.", "EDGE"),
    "returns": define_flag(str, "Read the values as returns: simple, percent or log.", "KIND"),
    "symbols": _SYMBOLS,
    "extended_hours": define_switch("--extended-hours", "Let trades with condition T set prices."),
}
DETECTORS = {
    "short_window": define_flag(int, "Blocks in the short window. Default: 72, daily 60.", "N"),
    "long_window": define_flag(int, "Blocks in the long window. Default: 480, daily 250.", "N"),
    "sensitivity": define_flag(str, "How readily alerts fire: low, normal or high.", "LEVEL"),
    "detectors": Annotated[
        list[str] | None,
        Option("--detector", metavar="FILE.py:CLASS", help="Add your own detector. Repeatable."),
    ],
    "sectors": define_flag(str, "CSV of symbols and their sectors, to label the states.", "FILE"),
    "crash_depth": define_flag(float, "The fall that counts as a crash, as 0.15.", "SHARE"),
    "crash_horizon": define_flag(str, "The period of that fall, as 72h or 20d.", "LENGTH"),
    "prior": define_flag(str, "Initialize the risk model from this prior file.", "FILE"),
    "daily_history": define_flag(str, "Daily bars that warm up an intraday market's risk.", "FILE"),
}
HOLDINGS = {
    "holdings": define_flag(str, "CSV of your positions, to report their risk.", "FILE"),
    "var_level": define_flag(float, "Level of their value at risk. Default: 0.99.", "SHARE"),
    "var_days": define_flag(int, "Its horizon in trading days. Default: 1.", "N"),
}
VENUE = {
    "top": define_flag(int, "Use the N symbols with the highest traded value. Default: 40.", "N"),
    "symbols": _SYMBOLS,
    "quote": define_flag(str, "Quote currency for --top. Default: USD or USDT.", "NAME"),
    "history": define_flag(str, "Period to backfill. Default: 2y for 1h blocks.", "LENGTH"),
    "feed": define_flag(
        str, "Alpaca: iex, sip or delayed_sip. Massive: realtime or delayed.", "NAME"
    ),
    "channel": define_flag(str, "Alpaca's or Massive's channel: bars or trades.", "NAME"),
    "ws_url": define_flag(str, "Override the venue's WebSocket URL.", "URL"),
    "rest_url": define_flag(str, "Override the venue's REST URL.", "URL"),
}
SERVICE = {
    "notify": define_flag(
        list[str], "Send alerts here. Repeatable.", "URL", envvar="COMOVE_NOTIFY"
    ),
    "heartbeat": define_flag(str, "Request this while healthy.", "URL", envvar="COMOVE_HEARTBEAT"),
    "digest": define_flag(str, "Send a daily summary at this time, UTC.", "HH:MM"),
    "retention": define_flag(str, "Delete older blocks and readings. Default: never.", "LENGTH"),
    "listen": define_flag(
        str, "Address of the page and metrics. Default: 127.0.0.1:9808.", "HOST:PORT"
    ),
    "no_token": define_switch("--no-token", "Listen beyond loopback without COMOVE_TOKEN."),
    "public_url": define_flag(
        str, "The page's address, for links in messages.", "URL", envvar="COMOVE_PUBLIC_URL"
    ),
}
OUTPUTS = {
    "readings": define_flag(
        Path, "Write one reading a block as CSV; - is standard output.", "FILE"
    ),
    "blocks": define_flag(Path, "Write every price of every block as CSV.", "FILE"),
    "alerts": define_flag(Path, "Write the alerts as JSON Lines.", "FILE"),
    "rejected": define_flag(Path, "Write every move that was rejected as an outlier.", "FILE"),
}


def add_flags(*groups: Flags) -> Callable[[Command], Command]:
    """Add the flags in `groups` to a command, which receives their values as its first argument."""
    annotations = {name: annotation for group in groups for name, annotation in group.items()}

    def decorate_command(command: Command) -> Command:
        @wraps(command)
        def run_command(**values: Any) -> None:
            command({name: values.pop(name) for name in annotations}, **values)

        _, *parameters = inspect.signature(command).parameters.values()
        parameters += [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
            for name, annotation in annotations.items()
        ]
        vars(run_command)["__signature__"] = inspect.Signature(parameters)
        run_command.__annotations__ = {
            parameter.name: parameter.annotation for parameter in parameters
        }
        return run_command

    return decorate_command
