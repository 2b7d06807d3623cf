"""Format rules and their values as text."""

from comove_detectors.portfolio.fields import PORTFOLIO_FIELDS
from comove_detectors.rules.rule import (
    AGREEMENT,
    CORRELATION,
    SUPERMOLECULE_MEMBER,
    SYMBOL_RETURN,
    SYMBOL_VOLATILITY,
    Rule,
)
from comove_detectors.settings import DAY, HOUR

_MEASURE_TEMPLATES = frozendict(
    {
        SYMBOL_RETURN: "the return of {symbols}",
        SYMBOL_VOLATILITY: "the {window}volatility of {symbols}",
        SUPERMOLECULE_MEMBER: "the supermolecule membership of {symbols}",
        CORRELATION: "the {window}correlation of {symbols}",
        AGREEMENT: "the {window}sign agreement of {symbols}",
    }
)
_TIME_UNITS = (("d", DAY), ("h", HOUR), ("m", HOUR // 60), ("s", 10**9))


def describe_value(rule: Rule) -> str:
    """Return what `rule` compares with its threshold, as a noun phrase."""
    field, _, portfolio = rule.measure.partition(".")
    text = f"{field} of {portfolio}" if field in PORTFOLIO_FIELDS and portfolio else rule.measure
    if rule.symbols:
        text = _MEASURE_TEMPLATES[rule.measure].format(
            symbols=" and ".join(rule.symbols), window="long-window " * (rule.window == "long")
        )
    if not rule.period:
        return text
    return f"{'' if rule.is_return else 'the change in '}{text} over {format_period(rule.period)}"


def describe_condition(rule: Rule) -> str:
    suffix = f" for {format_period(rule.duration)}" if rule.duration else ""
    threshold = format_value(rule, rule.threshold)
    return f"{describe_value(rule)} is {rule.direction} {threshold}{suffix}"


def format_value(rule: Rule, value: float) -> str:
    """Format `value` with enough digits to differ from the threshold, unless it equals it."""
    is_percentage = rule.is_relative or rule.measure in (SYMBOL_RETURN, SYMBOL_VOLATILITY)
    scale, unit = (100, "%") if is_percentage else (1, "")
    integer_digit_count = len(str(int(abs(value))))
    for digit_count in range(3, 13):
        rounded = float(f"{value:.{max(digit_count, integer_digit_count)}g}")
        if _compare_with_threshold(rounded, rule.threshold) == _compare_with_threshold(
            value, rule.threshold
        ):
            break
    return f"{scale * rounded:,.12g}{unit}"


def format_period(period: int) -> str:
    return next(f"{period // unit}{name}" for name, unit in _TIME_UNITS if not period % unit)


def _compare_with_threshold(value: float, threshold: float) -> int:
    return (value > threshold) - (value < threshold)
