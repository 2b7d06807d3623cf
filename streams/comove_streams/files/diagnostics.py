"""Dropped-row counts and warnings, collected while files are read."""

from collections import Counter
from pathlib import PurePath


class ReadDiagnostics:
    """Row counts by drop reason, and warnings. Complete once all trades have been read."""

    def __init__(self) -> None:
        self.drop_counts: Counter[str] = Counter()
        self._paths_by_warning: dict[str, list[PurePath]] = {}

    def add_warning(self, path: PurePath | None, message: str) -> None:
        """Record a warning about `path`, or about all files if it is None."""
        self._paths_by_warning.setdefault(message, []).extend([path] if path else [])

    @property
    def warnings(self) -> list[str]:
        """Each distinct warning, prefixed with its first path and the number of other paths."""
        return [
            f"{paths[0]}{f' and {len(paths) - 1} more' if paths[1:] else ''}: {message}"
            if paths
            else message
            for message, paths in self._paths_by_warning.items()
        ]
