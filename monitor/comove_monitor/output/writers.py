"""Write readings and blocks as CSV, and alerts as JSON Lines."""

import csv
import io
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import msgspec

from comove_detectors.base import Reading
from comove_detectors.portfolio.fields import PORTFOLIO_FIELDS
from comove_detectors.registry import READING_FIELDS
from comove_monitor.alerts.alert import Alert
from comove_monitor.output.files import escape_formula, open_output
from comove_streams.times import format_time
from comove_streams.types import Block


class ResultWriter(ExitStack):
    """Write the three outputs of `replay` and `export`. An output with no path is skipped.

    `extra_fields` are the columns of the readings that follow `READING_FIELDS`.
    """

    def __init__(
        self,
        readings_path: Path | None,
        blocks_path: Path | None,
        alerts_path: Path | None,
        extra_fields: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self._fields = [*READING_FIELDS, *extra_fields]
        with ExitStack() as files:
            self._readings_file, self._blocks_file, self._alerts_file = (
                files.enter_context(open_output(path)) if path else None
                for path in (readings_path, blocks_path, alerts_path)
            )
            self.push(files.pop_all())
        if self._readings_file:
            csv.writer(self._readings_file, lineterminator="\n").writerow(["time", *self._fields])
        if self._blocks_file:
            self._blocks_file.write("time,symbol,price\n")

    def write_reading(self, end: int, reading: Reading) -> None:
        if self._readings_file:
            values = map(reading.get, self._fields)
            row = ",".join("" if value is None else str(value) for value in values)
            self._readings_file.write(f"{format_time(end)},{row}\n")

    def write_block(self, block: Block) -> None:
        if self._blocks_file and block.symbols:
            time = format_time(block.end)
            # msgspec formats floats exactly, and several times as fast as `repr`.
            prices = msgspec.json.encode(block.prices.tolist())[1:-1].decode().split(",")
            rows = map(str.__add__, map(_format_symbol_field, block.symbols), prices, strict=True)
            self._blocks_file.write(time + f"\n{time}".join(rows) + "\n")

    def write_alerts(self, alerts: Sequence[Alert]) -> None:
        if self._alerts_file:
            self._alerts_file.write(msgspec.json.Encoder().encode_lines(alerts).decode())


def find_plugin_fields(last_readings: Sequence[tuple[int, Reading]]) -> list[str]:
    """Return the fields of the user's detectors, which every stored reading of a market shares."""
    return [
        name
        for _, reading in last_readings[-1:]
        for name in reading
        if name not in READING_FIELDS and name.partition(".")[0] not in PORTFOLIO_FIELDS
    ]


@cache
def _format_symbol_field(symbol: str) -> str:
    """Return the symbol as a CSV field, with a comma on each side."""
    row = io.StringIO()
    csv.writer(row).writerow(["", escape_formula(symbol), ""])
    return row.getvalue().removesuffix("\r\n")
