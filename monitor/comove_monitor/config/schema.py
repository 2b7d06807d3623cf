"""Every setting, with its default. `template.toml` documents them for users."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from comove_monitor.config.kafka import KafkaConfig
from comove_streams.block_grid import PriceRule

Severity = Literal["info", "warning", "critical"]
Fraction = Annotated[float, Meta(gt=0, lt=1)]
WindowLength = Annotated[int, Meta(ge=10, le=5_000)]


class ConfigSection(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table of the TOML file."""


class MarketConfig(ConfigSection, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=64)] | None = None
    venue: str = "coinbase"
    symbols: list[str] = []
    top: Annotated[int, Meta(ge=1, le=5_000)] | None = None
    quote: str | None = None
    ws_url: str | None = None
    rest_url: str | None = None
    feed: str | None = None
    channel: str | None = None
    history: str | None = None
    stale_after: str = "60s"
    requests_per_second: Annotated[float, Meta(gt=0)] | None = None

    block: str | None = None
    price_rule: PriceRule = "last"
    calendar: str | None = None
    grace: str = "15s"

    timezone: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    decimal_mark: Literal["point", "comma"] | None = None
    time_column: str | None = None
    symbol_column: str | None = None
    price_column: str | None = None
    close_column: str | None = None
    bar_stamp: Literal["open", "close"] | None = None
    returns: Literal["simple", "percent", "log"] | None = None
    extended_hours: bool = False

    short_window: WindowLength | None = None
    long_window: WindowLength | None = None
    thresholds: dict[str, Annotated[float, Meta(gt=0, lt=100)]] = {}
    sensitivity: Literal["low", "normal", "high"] = "normal"
    detectors: list[str] = []
    sectors: str | None = None
    crash_depth: Fraction | None = None
    crash_horizon: str | None = None
    prior: str | None = None
    daily_history: str | None = None
    falling: Fraction | None = None
    pairs: Annotated[list[tuple[str, str]], Meta(max_length=20)] = []
    holdings: str | None = None
    var_level: Annotated[float, Meta(ge=0.9, le=0.999)] = 0.99
    var_days: Annotated[int, Meta(ge=1, le=20)] = 1
    fee: Annotated[float, Meta(ge=0, le=0.1)] = 0.001

    kafka: KafkaConfig | None = None


class RouteConfig(ConfigSection, frozen=True, kw_only=True):
    """A receiver of alerts. An empty filter list matches every alert."""

    url: str
    secret: str | None = None
    markets: list[str] = []
    names: list[str] = []
    severity: Severity = "info"


class RuleConfig(ConfigSection, frozen=True, kw_only=True):
    """A user's alert rule. `config/rules.py` validates the combination of its keys."""

    name: Annotated[str, Meta(pattern=r"^\w[\w .-]{0,63}\Z")]
    measure: str
    symbol: str | None = None
    symbols: list[str] = []
    portfolio: str | None = None
    window: Literal["short", "long"] | None = None
    above: float | None = None
    below: float | None = None
    over: str | None = None
    relative: bool = False
    duration: str | None = None
    resolve_at: float | None = None
    severity: Severity = "warning"
    markets: list[str] = []


class Config(ConfigSection, frozen=True, kw_only=True):
    state: str | None = None
    retention: str | None = None
    listen: str = "127.0.0.1:9808"
    no_token: bool = False
    public_url: str | None = None
    heartbeat: str | None = None
    digest: Annotated[str, Meta(pattern=r"^([01]\d|2[0-3]):[0-5]\d$")] | None = None
    markets: Annotated[list[MarketConfig], Meta(min_length=1)] = field(
        default_factory=lambda: [MarketConfig()]
    )
    routes: list[RouteConfig] = []
    rules: Annotated[list[RuleConfig], Meta(max_length=200)] = []


def get_market_name(market: MarketConfig) -> str:
    """Return the market's label in alerts, metrics and the store."""
    return market.name or (market.kafka and market.kafka.topic) or market.venue.lower()
