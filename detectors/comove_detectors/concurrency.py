"""Run the two independent halves of a refit on two cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


def call_concurrently[First, Second](
    first: Callable[[], First], second: Callable[[], Second]
) -> tuple[First, Second]:
    """Return the results of both functions, which must not modify anything that they share."""
    with ThreadPoolExecutor(1, "comove-refit") as executor:
        future = executor.submit(second)
        return first(), future.result()
