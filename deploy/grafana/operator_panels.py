"""The panels of the operator's dashboard: the readings, and the health of the monitor."""

from deploy.grafana.panels import (
    PERCENT_UNIT,
    UNKNOWN_COLOR,
    JsonObject,
    create_row,
    create_stat,
    create_time_series,
)
from deploy.grafana.queries import (
    build_provisional_queries,
    build_rate_query,
    build_reading_query,
    select_metric,
)


def create_operator_panels() -> list[JsonObject]:
    return [
        *create_status_panels(),
        *create_structure_panels(),
        *create_pipeline_panels(),
        *create_process_panels(),
    ]


def create_status_panels() -> list[JsonObject]:
    is_warmed_up = f"{select_metric('warm_up_blocks_left')} == bool 0"
    firing_count = f"sum({build_reading_query('alert_firing', 'name')})"
    risk = build_reading_query("risk")
    return [
        create_stat(
            "Market $market",
            "Simulated data says nothing about real markets.",
            f"max({select_metric('simulated')})",
            value_labels=[("Real", "text"), ("SIMULATED", "orange")],
        ),
        create_stat(
            "Monitor",
            "Status of the healthiest replica.",
            f"max({select_metric('ready')} * (1 + ({is_warmed_up})))",
            value_labels=[
                ("STALE OR LOADING", UNKNOWN_COLOR),
                ("WARMING UP", "orange"),
                ("Watching", "green"),
            ],
        ),
        create_stat(
            "Alerts firing",
            "Shows None only while a risk estimate exists.",
            f"{firing_count} > 0 or {firing_count} and on () {risk}",
            value_labels=[("None", "green")],
            thresholds=[(1, "red")],
        ),
        create_stat("Crash risk", "Probability of a crash within the horizon.", risk, PERCENT_UNIT),
        create_stat(
            "Base rate",
            "Crash probability of the average block.",
            build_reading_query("base_rate"),
            PERCENT_UNIT,
        ),
        create_stat(
            "Feed lag",
            "Age of the newest data. It grows while a market is closed.",
            f"min({select_metric('feed_lag_seconds')})",
            "s",
        ),
    ]


def create_structure_panels() -> list[JsonObject]:
    base_rate = build_reading_query("base_rate")
    detector_keys = ("supermolecule", "eigenvalue", "state")
    return [
        create_row("Market structure of $market"),
        create_time_series(
            "Index",
            "Equal-weight index, starting at 100.",
            build_provisional_queries("index", "index"),
            width=12,
        ),
        create_time_series(
            "Crash risk",
            "A gap means that there was no risk estimate.",
            build_provisional_queries("risk", "risk") | {"base rate": base_rate},
            PERCENT_UNIT,
            width=12,
        ),
        create_time_series(
            "Supermolecule",
            "Share of the symbols whose returns agree in sign.",
            build_provisional_queries("supermolecule_share", "share"),
            PERCENT_UNIT,
            width=8,
        ),
        create_time_series(
            "Top eigenvalue",
            "Share of the variance that the first principal component explains.",
            build_provisional_queries("top_eigenvalue_share", "share"),
            PERCENT_UNIT,
            width=8,
        ),
        create_time_series(
            "State",
            "0 is the random state.",
            {"state": build_reading_query("state")},
            width=8,
            drawStyle="points",
            pointSize=3,
            showPoints="always",
        ),
        create_time_series(
            "Detector scores",
            "Each detector alerts at its threshold.",
            {key: build_reading_query(f"{key}_score") for key in detector_keys}
            | {"{{detector}} threshold": build_reading_query("detector_threshold", "detector")},
        ),
        create_time_series(
            "Your holdings in the supermolecule",
            "Requires --holdings.",
            {"share": build_reading_query("book_supermolecule_share")},
            PERCENT_UNIT,
        ),
        create_time_series(
            "Drawdown and volatility",
            "Inputs of the risk model.",
            {name: build_reading_query(name) for name in ("drawdown", "volatility")},
            PERCENT_UNIT,
        ),
        create_time_series(
            "Alerts",
            "1 while an alert fires.",
            {"{{name}}": f"max by (name) ({select_metric('alert_firing')})"},
            fillOpacity=30,
            stacking={"mode": "normal"},
        ),
    ]


def create_pipeline_panels() -> list[JsonObject]:
    # Without the lag metric, a ready market has no backlog, and an unready one has an unknown one.
    backlog = (
        f"max by (market) (sum without (partition) ({select_metric('kafka_lag_records')})) "
        f"or 0 * max by (market) ({select_metric('ready')} == 1)"
    )
    symbol_count = select_metric("symbols")
    excluded_count = (
        f"sum without (reason) ({select_metric('symbols_left_out')}) or 0 * {symbol_count}"
    )
    return [
        create_row("Pipeline of $market"),
        create_time_series(
            "Trades",
            "Received per second.",
            {"trades": build_rate_query("trades_total")},
            "cps",
            width=8,
        ),
        create_time_series(
            "Dropped trades",
            "By reason.",
            {"{{reason}}": build_rate_query("dropped_trades_total", "reason")},
            "cps",
            width=8,
        ),
        create_time_series(
            "Delays",
            "Maximum over the replicas.",
            {
                "feed lag": f"max({select_metric('feed_lag_seconds')})",
                "block overdue": f"max({select_metric('block_overdue_seconds')})",
                "block processing": f"max({select_metric('block_processing_seconds')})",
            },
            "s",
            width=8,
        ),
        create_time_series(
            "Blocks and reconnects per hour",
            "Backfilled blocks come from candles.",
            {
                "blocks from {{origin}}": build_rate_query("blocks_total", "origin") + " * 3600",
                "reconnects": build_rate_query("reconnects_total") + " * 3600",
            },
        ),
        create_time_series(
            "Kafka backlog",
            "Records that the slowest replica has not read; 0 without Kafka.",
            {"records": backlog},
            "short",
        ),
        create_time_series(
            "Symbols",
            "The monitor's page lists the excluded symbols.",
            {"watched": f"max({symbol_count})", "excluded": f"max({excluded_count})"},
        ),
        create_time_series(
            "Detectors up",
            "0 while warming up or failing.",
            {"{{detector}}": f"min by (detector) ({select_metric('detector_up')})"},
        ),
    ]


def create_process_panels() -> list[JsonObject]:
    deliveries = "sum by (route, result) (rate(comove_deliveries_total[$__rate_interval])) * 3600"
    return [
        create_row("All monitors"),
        create_time_series(
            "Deliveries per hour", "Sum over the replicas.", {"{{route}} {{result}}": deliveries}
        ),
        create_time_series(
            "Queued messages",
            "The outbox grows while a route fails.",
            {"{{route}}": "sum by (route) (comove_outbox_messages)"},
        ),
        create_time_series(
            "Replicas up", "1 while scrapes succeed.", {"{{instance}}": 'up{job="comove"}'}
        ),
        create_time_series(
            "Memory",
            "Resident memory; measured on Linux only.",
            {"{{instance}}": "comove_process_resident_memory_bytes"},
            "bytes",
        ),
    ]
