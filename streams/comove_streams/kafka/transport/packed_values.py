"""The values of many records in one buffer, with no Python object for each."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from comove_streams.jit import compile_kernel

_OPENING_BRACE, _CLOSING_BRACE, _NEWLINE = b"{}\n"
_WHITESPACE = tuple(b" \t\r\n")


class PackedValues:
    """A sequence of the values at `starts` in `data`. A negative length means a tombstone."""

    def __init__(self, data: bytes, starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> None:
        self._data = data
        self._starts = starts
        self._lengths = lengths

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: int) -> bytes | None:
        start, length = self._starts[index], self._lengths[index]
        return None if length < 0 else self._data[start : start + length]

    def __iter__(self) -> Iterator[bytes | None]:
        data, spans = self._data, zip(self._starts.tolist(), self._lengths.tolist(), strict=True)
        return iter([None if size < 0 else data[start : start + size] for start, size in spans])

    def join_objects(self, start: int, stop: int, max_bytes: int) -> memoryview | None:
        """Join a range of values with newlines, if each is in braces and within `max_bytes`.

        A JSON document cannot contain a newline directly between `}` and `{`, so none spans two
        values. If the result has as many documents as there are values, each value is one of them.
        """
        data = np.frombuffer(self._data, np.uint8)
        lines = _join_objects(data, self._starts[start:stop], self._lengths[start:stop], max_bytes)
        return lines.data if len(lines) else None


@compile_kernel()
def _join_objects(
    data: NDArray[np.uint8], starts: NDArray[np.int64], lengths: NDArray[np.int64], max_bytes: int
) -> NDArray[np.uint8]:
    for index in range(len(starts)):
        first, last = starts[index], starts[index] + lengths[index] - 1
        while last > first and data[last] in _WHITESPACE:
            last -= 1
        if not (
            0 < lengths[index] <= max_bytes
            and data[first] == _OPENING_BRACE
            and data[last] == _CLOSING_BRACE
        ):
            return np.empty(0, np.uint8)
    lines, position = np.empty(lengths.sum() + len(lengths), np.uint8), 0
    for index in range(len(starts)):
        # A loop over slices is vectorized, and faster than numba's slice assignment.
        source, target = data[starts[index] :], lines[position:]
        for column in range(lengths[index]):
            target[column] = source[column]
        target[lengths[index]] = _NEWLINE
        position += lengths[index] + 1
    return lines
