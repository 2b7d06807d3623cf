"""Count and format the user's sector labels."""

from collections import Counter
from collections.abc import Iterable, Mapping


def count_labels(symbols: Iterable[str], labels: Mapping[str, str]) -> dict[str, int]:
    """Count the `symbols` in each sector, in descending order."""
    return dict(Counter(labels[symbol] for symbol in symbols if symbol in labels).most_common())


def describe_labels(symbols: Iterable[str], labels: Mapping[str, str], limit: int = 3) -> str:
    """Format the `limit` most frequent sectors of `symbols`, as in "Energy (7), Utilities (2)"."""
    counts = list(count_labels(symbols, labels).items())[:limit]
    return ", ".join(f"{sector} ({count})" for sector, count in counts)
