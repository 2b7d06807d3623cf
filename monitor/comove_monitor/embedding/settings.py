"""Convert the keyword arguments of the Python API to the configuration, and its errors."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from comove_detectors.analysis.panel import DataError
from comove_detectors.portfolio.positions import Holdings, to_holdings
from comove_monitor.config.factories import load_holdings
from comove_monitor.config.loading import get_single_market, load_config
from comove_monitor.config.schema import MarketConfig
from comove_monitor.config.validation import SchemaError, validate_config
from comove_monitor.config.values import suggest_name
from comove_monitor.market_setup import MarketSetup
from comove_monitor.output.console import capture_status
from comove_streams.errors import InputError

_FEED_SETTINGS = frozenset(
    [
        "venue",
        "top",
        "quote",
        "ws_url",
        "rest_url",
        "feed",
        "channel",
        "history",
        "stale_after",
        "requests_per_second",
        "kafka",
    ]
)
_VALID_SETTINGS = {*MarketConfig.__struct_fields__, "config", "market", "rules"} - _FEED_SETTINGS
# The value of `MarketConfig.holdings` for holdings that are not in a file.
_INLINE_HOLDINGS = "<holdings>"


@contextmanager
def run_as_library() -> Iterator[list[str]]:
    """Collect the messages that a command prints, and raise its usage errors as `DataError`."""
    try:
        with capture_status() as messages:
            yield messages
    except InputError as error:
        raise DataError(str(error)) from error.__cause__


def create_setup(settings: Mapping[str, Any]) -> MarketSetup:
    """Apply `settings` to the file `settings["config"]`, if any. A value of None is ignored."""
    for name in settings.keys() - _VALID_SETTINGS:
        if name in _FEED_SETTINGS:
            raise InputError(f"{name} is a setting of a live feed, which only `comove watch` has")
        raise InputError(
            f"unknown setting {name}; did you mean {suggest_name(name, _VALID_SETTINGS)}?"
        )
    values = {name: value for name, value in settings.items() if value is not None}
    path = Path(values.pop("config")) if "config" in values else None
    config = load_config({"config": path, "market": values.pop("market", None)})
    holdings = None
    if not isinstance(values.get("holdings", ""), str | os.PathLike):
        holdings = _convert_holdings(values.pop("holdings"))
    detectors = values.pop("detectors", None)
    detectors = [detectors] if isinstance(detectors, str | type) else detectors
    if detectors is not None:
        values["detectors"] = [each for each in detectors if isinstance(each, str)]
    overrides = {name: _convert_value(name, value) for name, value in values.items()}
    raw_config = msgspec.to_builtins(config)
    raw_config["rules"] = overrides.pop("rules", raw_config["rules"])
    raw_config["markets"] = [msgspec.to_builtins(get_single_market(config)) | overrides]
    try:
        config = validate_config(raw_config)
    except SchemaError as error:
        raise InputError(error.format_message(error.location.removeprefix("markets[0]."))) from None
    (market,) = config.markets
    if holdings is None:
        holdings = load_holdings(market)
    else:
        market = replace(market, holdings=_INLINE_HOLDINGS if holdings else None)
    classes = [each for each in detectors or () if not isinstance(each, str)]
    return MarketSetup(config, market, holdings, classes)


def _convert_holdings(holdings: Any) -> Holdings:
    try:
        return to_holdings(dict(holdings))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"holdings must be a path, or a mapping from symbol to value ({error})"
        ) from None


def _convert_value(name: str, value: Any) -> Any:
    def convert_object(item: Any) -> Any:
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if isinstance(item, np.generic) or hasattr(item, "tolist"):
            return item.tolist()
        raise InputError(
            f"{name} cannot contain a {type(item).__name__}; write it as in the TOML file"
        )

    return msgspec.to_builtins(value, enc_hook=convert_object)
