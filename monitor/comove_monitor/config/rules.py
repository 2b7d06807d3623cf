"""Validate the `[[rules]]` of the configuration, and convert them to the detectors' rules."""

import math
from collections.abc import Collection
from typing import Literal

from comove_detectors.pipeline import Pipeline
from comove_detectors.portfolio.fields import PORTFOLIO_FIELDS, get_field_name
from comove_detectors.registry import get_reading_fields
from comove_detectors.rules.rule import (
    AGREEMENT,
    CORRELATION,
    SUPERMOLECULE_MEMBER,
    SYMBOL_COUNTS,
    SYMBOL_RETURN,
    SYMBOL_VOLATILITY,
    Rule,
)
from comove_monitor.alerts.alert import ALERT_NAMES, NOTICE_NAMES
from comove_monitor.config.schema import Config, MarketConfig, RuleConfig, get_market_name
from comove_monitor.config.values import suggest_name
from comove_streams.errors import InputError
from comove_streams.times import format_duration, parse_duration

MAX_PERIOD_BLOCKS = 10_000

_WINDOW_MEASURES = (SYMBOL_VOLATILITY, CORRELATION, AGREEMENT)
# The range of each bounded measure. That of a field whose name ends in _share is also 0 to 1.
_BOUNDS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("risk", "base_rate", "drawdown", "alert", "skipped"), (0, 1)),
    **dict.fromkeys(("portfolio_coverage", AGREEMENT, SUPERMOLECULE_MEMBER), (0, 1)),
    **dict.fromkeys(("mean_agreement", "absorption_ratio"), (0, 1)),
    **dict.fromkeys(("mean_correlation", CORRELATION), (-1, 1)),
    SYMBOL_RETURN: (-1, math.inf),
    **dict.fromkeys(("index", "volatility", SYMBOL_VOLATILITY), (0, math.inf)),
    **dict.fromkeys(("portfolio_gross", "portfolio_volatility"), (0, math.inf)),
}


def create_rules(config: Config, market: MarketConfig, pipeline: Pipeline) -> list[Rule]:
    """Return the rules of `config` that apply to `market`, or raise `InputError` if invalid."""
    detector_names = [runner.detector.alert_name for runner in pipeline.runners.values()]
    reserved_names = {*ALERT_NAMES, *NOTICE_NAMES, *detector_names}
    rules: dict[str, Rule] = {}
    for rule in config.rules:
        if rule.markets and get_market_name(market) not in rule.markets:
            continue
        try:
            if rule.name in reserved_names or rule.name in rules:
                raise InputError("name is already that of another alert or rule; choose another")
            _validate_measure(rule, get_reading_fields(pipeline.settings))
            _validate_operands(rule, market)
            rules[rule.name] = _convert_rule(rule, pipeline.settings.block_length)
        except InputError as error:
            raise InputError(f"rule {rule.name!r}: {error}") from None
    return list(rules.values())


def _validate_measure(rule: RuleConfig, reading_fields: Collection[str]) -> None:
    measures = [*SYMBOL_COUNTS, *PORTFOLIO_FIELDS, *reading_fields]
    if rule.measure not in measures:
        raise InputError(
            f"measure cannot be {rule.measure!r}; did you mean "
            f"{suggest_name(rule.measure, measures)}? ({', '.join(measures)})"
        )


def _validate_operands(rule: RuleConfig, market: MarketConfig) -> None:
    """Check that `rule` has exactly the keys that its measure requires."""
    symbol_count = SYMBOL_COUNTS.get(rule.measure, 0)
    if symbol_count == 1 and not rule.symbol:
        raise InputError(f'{rule.measure} needs the key symbol, as symbol = "BTC"')
    if symbol_count == 2 and not len(rule.symbols) == len(set(rule.symbols)) == 2:
        raise InputError(f'{rule.measure} needs two different symbols, as symbols = ["BTC", "ETH"]')
    for key, value, measures in (
        ("symbol", rule.symbol, [name for name, count in SYMBOL_COUNTS.items() if count == 1]),
        ("symbols", rule.symbols, [name for name, count in SYMBOL_COUNTS.items() if count == 2]),
        ("window", rule.window, _WINDOW_MEASURES),
        ("portfolio", rule.portfolio, PORTFOLIO_FIELDS),
    ):
        if value and rule.measure not in measures:
            raise InputError(f"{key} applies to {', '.join(measures)}, not to {rule.measure}")
    if rule.measure in PORTFOLIO_FIELDS and not market.holdings:
        raise InputError(
            f"{rule.measure} needs holdings, and the market {get_market_name(market)} has none; "
            "set holdings, or limit the rule with markets"
        )
    if rule.relative and not (rule.over or rule.measure == SYMBOL_RETURN):
        raise InputError('relative needs the key over, as over = "1d"')


def _convert_rule(rule: RuleConfig, block_length: int) -> Rule:
    direction: Literal["above", "below"] = "below" if rule.above is None else "above"
    threshold = rule.below if rule.above is None else rule.above
    if threshold is None or None not in (rule.above, rule.below):
        raise InputError("set exactly one of the keys above and below")
    period = parse_duration(rule.over, "over") if rule.over is not None else 0
    if rule.over is not None and not block_length <= period <= MAX_PERIOD_BLOCKS * block_length:
        raise InputError(
            f"over must be from 1 to {MAX_PERIOD_BLOCKS:,} blocks of "
            f"{format_duration(block_length)}, not {rule.over}"
        )
    converted = Rule(
        rule.name,
        get_field_name(rule.measure, rule.portfolio or ""),
        direction,
        threshold,
        symbols=(rule.symbol,) if rule.symbol else tuple(rule.symbols),
        window=rule.window or "short",
        period=period,
        is_relative=rule.relative,
        duration=parse_duration(rule.duration, "duration") if rule.duration is not None else 0,
        resolve_at=rule.resolve_at,
        severity=rule.severity,
    )
    _validate_levels(converted, rule.measure)
    return converted


def _validate_levels(rule: Rule, measure: str) -> None:
    """Reject a level at which the rule could never fire, or never resolve."""
    unbounded = (-math.inf, math.inf)
    low, high = _BOUNDS.get(measure, (0, 1) if measure.endswith("_share") else unbounded)
    if rule.period and not rule.is_return:
        relative_bounds = (-1, math.inf) if low >= 0 else unbounded
        low, high = relative_bounds if rule.is_relative else (low - high, high - low)
    least_extreme, most_extreme = (low, high) if rule.direction == "above" else (high, low)
    for key, level in (rule.direction, rule.threshold), ("resolve_at", rule.resolve_at):
        if level is None:
            continue
        if not math.isfinite(level):
            raise InputError(f"{key} must be a finite number, not {level}")
        if not rule.is_beyond(most_extreme, level) or rule.is_beyond(least_extreme, level):
            raise InputError(
                f"{key} cannot be {level:g}, because the value ranges from {low:g} to {high:g}; "
                "write 15% as 0.15"
            )
    if rule.resolve_at is not None and rule.is_beyond(rule.resolve_at, rule.threshold):
        raise InputError(f"resolve_at cannot be {rule.direction} the threshold {rule.threshold:g}")
