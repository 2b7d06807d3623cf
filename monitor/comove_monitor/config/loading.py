"""Load the configuration file, and apply the command-line flags to it."""

import re
import tomllib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from comove_monitor.config.kafka import merge_kafka_settings, pop_kafka_flags
from comove_monitor.config.schema import (
    Config,
    MarketConfig,
    RouteConfig,
    RuleConfig,
    get_market_name,
)
from comove_monitor.config.validation import SchemaError, validate_config
from comove_monitor.config.values import read_text_file, suggest_name
from comove_streams.errors import InputError


def load_config(flags: Mapping[str, Any]) -> Config:
    """Load the file `flags["config"]`, and override its settings in every market by `flags`.

    `flags["market"]` selects one of several markets, or names the only one.
    """
    file_config = _load_file(flags.get("config"))
    config = _apply_flags(file_config, flags)
    _validate_market_filters("rule", config.rules, _list_market_names(config, file_config))
    return config


def load_service_config(flags: Mapping[str, Any]) -> Config:
    """Load the configuration, and also validate the market names and the routes' filters."""
    file_config = _load_file(flags.get("config"))
    config = _apply_flags(file_config, flags)
    _validate_unique_names([get_market_name(market) for market in config.markets])
    names = _list_market_names(config, file_config)
    _validate_market_filters("route", config.routes, names)
    _validate_market_filters("rule", config.rules, names)
    return config


def get_single_market(config: Config) -> MarketConfig:
    """Return the only market, or raise `InputError` if there are several."""
    if len(config.markets) > 1:
        names = ", ".join(map(get_market_name, config.markets))
        raise InputError(
            f"the configuration has several markets ({names}); select one with --market"
        )
    return config.markets[0]


def _list_market_names(config: Config, file_config: Config) -> list[str]:
    """Return the names that a filter may use, including those that --market did not select."""
    is_selection = len(config.markets) < len(file_config.markets)
    return list(map(get_market_name, config.markets + file_config.markets * is_selection))


def _validate_market_filters(
    kind: str, sections: Sequence[RouteConfig | RuleConfig], names: Sequence[str]
) -> None:
    for section_number, section in enumerate(sections, 1):
        for name in set(section.markets).difference(names):
            raise InputError(
                f"{kind} {section_number} names {name!r}; did you mean {suggest_name(name, names)}?"
            )


def _load_file(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        return validate_config(tomllib.loads(read_text_file(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: this is not valid TOML: {error}") from None
    except SchemaError as error:
        raise InputError(f"{path}: {error.format_message(error.location)}") from None


def _apply_flags(config: Config, flags: Mapping[str, Any]) -> Config:
    overrides = {name: value for name, value in flags.items() if _is_flag_set(value)}
    if "symbols" in overrides:
        overrides["symbols"] = re.findall(r"[^,\s]+", overrides["symbols"])
    elif "top" in overrides:
        overrides["symbols"] = []
    if name := overrides.get("market"):
        config = replace(config, markets=[_select_market(config.markets, name)])
    raw_config: dict[str, Any] = msgspec.to_builtins(config)
    if "notify" in overrides:
        raw_config["routes"] = [{"url": url} for url in overrides["notify"]]
    raw_config |= {name: overrides[name] for name in overrides.keys() & Config.__struct_fields__}
    kafka_overrides = pop_kafka_flags(overrides)
    for market in raw_config["markets"]:
        market["kafka"] = merge_kafka_settings(market["kafka"], kafka_overrides)
        if market["kafka"] and "venue" in overrides:
            raise InputError("name a venue or Kafka, not both; --seed VENUE loads its candles")
        market |= {
            name: overrides[name] for name in overrides.keys() & MarketConfig.__struct_fields__
        }
    try:
        return validate_config(raw_config)
    except SchemaError as error:
        # The file is already validated, so the invalid value came from a flag.
        flag = "--field" if "fields" in error.keys else f"--{error.keys[-1].replace('_', '-')}"
        advice = "; write 15% as 0.15" if flag == "--crash-depth" else ""
        raise InputError(error.format_message(flag) + advice) from None


def _is_flag_set(value: Any) -> bool:
    # Identity, because 0 and 0.0 equal False but are values.
    return value is not None and value is not False and value not in ([], ())


def _select_market(markets: Sequence[MarketConfig], name: str) -> MarketConfig:
    if len(markets) == 1:
        return replace(markets[0], name=name)
    names = [get_market_name(market) for market in markets]
    if name not in names:
        raise InputError(f"no market is called {name!r}; did you mean {suggest_name(name, names)}?")
    _validate_unique_names([other for other in names if other == name])
    return markets[names.index(name)]


def _validate_unique_names(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"two markets are called {name!r}; give each its own name")
