import itertools
from pathlib import Path

import pytest

from comove_streams.files import ReadOptions, read_history
from comove_streams.times import SECOND, format_time

NOW = 1_750_000_000 * SECOND  # 2025-06-15T15:06:40Z


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text, bytes or a Polars frame (as Parquet) to a new file."""
    file_numbers = itertools.count()

    def write_file(content, name=None):
        path = tmp_path / (name or f"file{next(file_numbers)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            content.write_parquet(path)
        return path

    return write_file


@pytest.fixture
def load_history(write_file):
    """Return a function that reads contents or paths. Its blocks are {end: {symbol: price}}."""

    def load_history(*inputs, block_length=None, calendar=None, **options):
        paths = [item if isinstance(item, Path) else write_file(item) for item in inputs]
        history = read_history(paths, NOW, block_length, "last", calendar, ReadOptions(**options))
        history.blocks = {
            format_time(block.end): dict(zip(block.symbols, block.prices.tolist(), strict=True))
            for block in history.blocks
        }
        return history

    return load_history
