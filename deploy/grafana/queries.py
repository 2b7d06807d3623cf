"""Build the PromQL queries of the dashboards, for the market that their variable selects."""


def select_metric(name: str, matcher: str = "") -> str:
    """Return the PromQL selector of a metric for the dashboard's market."""
    return f'comove_{name}{{market="$market"{matcher and f", {matcher}"}}}'


def build_reading_query(name: str, by: str = "market", matcher: str = "") -> str:
    """Merge the ready replicas and the imported history into one series."""
    unready = f"{select_metric('ready')} == 0"
    return f"max by ({by}) ({select_metric(name, matcher)} unless on (instance, market) {unready})"


def build_rate_query(name: str, by: str = "market") -> str:
    """Select the maximum rate over replicas. They read the same trades, so a sum would be wrong."""
    return f"max by ({by}) (rate({select_metric(name)}[$__rate_interval]))"


def build_provisional_queries(name: str, legend: str) -> dict[str, str]:
    """Return the queries of a reading and of its provisional value, by legend."""
    return {
        legend: build_reading_query(name),
        "provisional": build_reading_query(f"provisional_{name}"),
    }
