"""The panels of the desk's dashboard: symbols, clusters, the portfolio and the user's rules."""

from deploy.grafana.operator_panels import create_status_panels
from deploy.grafana.panels import (
    PERCENT_UNIT,
    JsonObject,
    create_correlation_grid,
    create_row,
    create_stat,
    create_state_timeline,
    create_table,
    create_time_series,
)
from deploy.grafana.queries import build_reading_query

AMOUNT_UNIT = "short"
ALL_HOLDINGS = 'portfolio=""'
CLUSTER_LABELS = [
    ("None", "transparent"),
    ("Supermolecule", "red"),
    *(
        (f"Cluster {number}", color)
        for number, color in enumerate(("orange", "yellow", "green", "blue"), 2)
    ),
]


def create_desk_panels() -> list[JsonObject]:
    return [
        *create_status_panels(),
        *create_symbol_panels(),
        *create_portfolio_panels(),
        *create_rule_panels(),
    ]


def build_symbol_query(name: str, matcher: str = "") -> str:
    return build_reading_query(name, "symbol", matcher)


def build_total_query(name: str) -> str:
    """Return the query of a metric aggregated over all holdings."""
    return build_reading_query(f"portfolio_{name}", matcher=ALL_HOLDINGS)


def create_symbol_panels() -> list[JsonObject]:
    day_return = build_symbol_query("symbol_return", 'period="day"')
    # The leading symbols change often, so a chart of them would have hundreds of short series.
    is_followed = "and on (symbol) " + build_symbol_query("symbol_info", 'role!="leading"')
    return [
        create_row("Symbols of $market"),
        create_table(
            "Movers",
            "Held and named symbols, the day's largest moves and the market's leaders. Volatility "
            "is per block, and loading is the correlation with the market.",
            "symbol",
            {
                "Day": (day_return, PERCENT_UNIT),
                "Block": (build_symbol_query("symbol_return", 'period="block"'), PERCENT_UNIT),
                "Price": (build_symbol_query("symbol_price"), "none"),
                "Volatility": (build_symbol_query("symbol_volatility"), PERCENT_UNIT),
                "Loading": (build_symbol_query("symbol_loading"), "none"),
                "Cluster": (build_symbol_query("symbol_cluster"), "none"),
            },
        ),
        create_state_timeline(
            "Cluster membership",
            "Held and named symbols. Those in one cluster rise and fall together. Clusters are "
            "numbered again at each block, and those after the fifth are gray.",
            {"{{symbol}}": f"{build_symbol_query('symbol_cluster')} {is_followed}"},
            CLUSTER_LABELS,
        ),
        create_time_series(
            "Return over a day",
            "Held and named symbols.",
            {"{{symbol}}": f"{day_return} {is_followed}"},
            PERCENT_UNIT,
            width=12,
        ),
        create_time_series(
            "Pair correlation",
            "Over the short window, for the setting pairs and for rules on two symbols.",
            {"{{symbol}} and {{other}}": build_reading_query("pair_correlation", "symbol, other")},
            width=12,
        ),
    ]


def create_portfolio_panels() -> list[JsonObject]:
    figures = (
        ("Value at risk", "var", "The loss that is exceeded on 1% of days, by default."),
        ("Expected shortfall", "expected_shortfall", "The mean loss beyond the value at risk."),
        ("Stressed value at risk", "stressed_var", "At the worst past correlations."),
        ("Net value", "value", "Long positions minus short positions."),
        ("Profit over a day", "profit", "What the current positions gained."),
    )
    # Prometheus drops an empty label, so the legend of all holdings would be blank.
    var_by_portfolio = (
        f"label_replace({build_reading_query('portfolio_var', 'portfolio')}, "
        '"portfolio", "all holdings", "portfolio", "")'
    )
    return [
        create_row("Holdings in $market (requires --holdings)"),
        *(
            create_stat(title, description, build_total_query(name), AMOUNT_UNIT)
            for title, name, description in figures
        ),
        create_stat(
            "Coverage",
            "Share of the gross value that these figures include.",
            build_total_query("coverage"),
            PERCENT_UNIT,
            thresholds=[(0, "orange"), (0.95, "text")],
        ),
        create_correlation_grid(
            "Correlation of the holdings",
            "The 12 largest, over the short window.",
            build_reading_query("holding_correlation", "symbol, other"),
        ),
        create_table(
            "Risk by holding",
            "Share of the variance of all holdings; negative for a hedge. The 30 largest holdings.",
            "symbol",
            {
                "Share of risk": (build_symbol_query("holding_risk_share"), PERCENT_UNIT),
                "Position": (build_symbol_query("holding_value"), AMOUNT_UNIT),
            },
            width=10,
        ),
        create_time_series(
            "Value at risk by portfolio",
            "In the holdings' currency.",
            {"{{portfolio}}": var_by_portfolio},
            AMOUNT_UNIT,
            width=8,
        ),
        create_time_series(
            "Diversification",
            "The number of independent positions of equal risk that would be as diversified.",
            {"effective bets": build_total_query("effective_bets")},
            width=8,
        ),
        create_time_series(
            "Holdings in the supermolecule",
            "Their net value, as a share of the gross value.",
            {"share": build_reading_query("book_supermolecule_share")},
            PERCENT_UNIT,
            width=8,
        ),
    ]


def create_rule_panels() -> list[JsonObject]:
    value, threshold = (
        build_reading_query(name, "rule") for name in ("rule_value", "rule_threshold")
    )
    firing_by_name = build_reading_query("alert_firing", "name")
    firing = f'max by (rule) (label_replace({firing_by_name}, "rule", "$1", "name", "(.*)"))'
    rule_firing = f"{firing} and on (rule) {threshold}"
    return [
        create_row("Rules of $market"),
        create_table(
            "Rules",
            "Firing is 1 while the rule's alert is active.",
            "rule",
            {
                "Firing": (rule_firing, "none"),
                "Current": (value, "none"),
                "Threshold": (threshold, "none"),
            },
        ),
        create_state_timeline(
            "Rule alerts",
            "When each rule fired.",
            {"{{rule}}": rule_firing},
            [("OK", "green"), ("Firing", "red")],
        ),
    ]
