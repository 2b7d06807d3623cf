"""Sample every table before any is read in full, because the block length depends on all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path, PurePath

import polars as pl

from comove_streams.files.bars import BarSpacing, find_default_lengths
from comove_streams.files.consistency import check_single_symbol
from comove_streams.files.diagnostics import ReadDiagnostics
from comove_streams.files.errors import (
    EmptyFileError,
    FileError,
    MissingColumnError,
    attribute_errors_to,
)
from comove_streams.files.formats.detection import list_tables
from comove_streams.files.formats.frames import open_frame
from comove_streams.files.options import ReadOptions
from comove_streams.files.reader import FileReader, ParsedRows
from comove_streams.files.returns import check_value_kind
from comove_streams.files.schema.column_schema import MAJORITY_SAMPLE_SIZE, ColumnSchema
from comove_streams.files.schema.inference import infer_schema
from comove_streams.files.sources import find_sources
from comove_streams.files.tables import RawTable
from comove_streams.files.values.timestamps import validate_timezone
from comove_streams.times import DAY

MAX_SAMPLE_BARS = 1_000_000
# Samples are buffered for the full read until they total this many rows. Later files are reopened.
MAX_BUFFERED_ROWS = 2_000_000
FRAME_NAME = PurePath("frame")
_MAX_OPEN_FILES = 8
_OVERHEAD_ROWS_PER_FILE = 1_000

type TableInput = Path | pl.DataFrame


@dataclass
class InspectedFile:
    """One table of prices. `bar_length` is 0 if it contains trades.

    `buffered_read` is the read that inspection started, rewound to the first batch.
    """

    path: PurePath
    open_table: Callable[[], RawTable]
    schema: ColumnSchema
    buffered_read: tuple[FileReader, Iterator[ParsedRows]] | None
    spacing: BarSpacing
    has_bars: bool
    bar_length: int = 0

    def start_read(self, options: ReadOptions) -> tuple[FileReader, Iterator[ParsedRows]]:
        """Return a reader and all of its batches."""
        buffered_read, self.buffered_read = self.buffered_read, None
        if buffered_read:
            return buffered_read
        reader = FileReader(self.open_table(), self.schema, options)
        return reader, reader.read_batches()


def inspect_inputs(
    inputs: Sequence[TableInput],
    options: ReadOptions,
    block_length: int | None,
    diagnostics: ReadDiagnostics,
    exit_stack: ExitStack,
) -> list[InspectedFile]:
    """Return the tables that contain prices. `block_length` is the requested length, if any."""
    if options.timezone is not None:
        validate_timezone(options.timezone)
    files: list[InspectedFile] = []
    skipped_errors: list[FileError] = []
    buffered_rows = 0
    for tables in _list_tables_by_input(inputs, exit_stack):
        for path, open_table in tables.items():
            try:
                with attribute_errors_to(path):
                    file, row_cost = _inspect_table(path, open_table, options)
            except (EmptyFileError, MissingColumnError) as error:
                if isinstance(error, MissingColumnError) and len(tables) == 1:
                    raise
                skipped_errors.append(error)
                diagnostics.add_warning(path, f"skipped: {error.reason}")
                continue
            if buffered_rows >= MAX_BUFFERED_ROWS:
                file.buffered_read = None
            buffered_rows += row_cost
            files.append(file)
    if not files:
        raise skipped_errors[0] if skipped_errors else FileError("the input contains no table")
    _resolve_bar_lengths(files, block_length)
    return files


def _list_tables_by_input(
    inputs: Sequence[TableInput], exit_stack: ExitStack
) -> Iterator[dict[PurePath, Callable[[], RawTable]]]:
    """Yield the tables of each file, and then of each frame."""
    frames = [frame for frame in inputs if isinstance(frame, pl.DataFrame)]
    paths = [path for path in inputs if not isinstance(path, pl.DataFrame)]
    for source in find_sources(paths, exit_stack) if paths or not frames else ():
        with attribute_errors_to(source.path):
            tables = list_tables(source)
        yield tables
    for frame in frames:
        yield {FRAME_NAME: partial(open_frame, frame.lazy())}


def _inspect_table(
    path: PurePath, open_table: Callable[[], RawTable], options: ReadOptions
) -> tuple[InspectedFile, int]:
    """Read a sample. Return the file, and its cost in rows towards `MAX_BUFFERED_ROWS`."""
    raw_table = open_table()
    schema = infer_schema(raw_table, path, options)
    reader = FileReader(raw_table, schema, options)
    batches = reader.read_batches()
    sample: list[ParsedRows] = []
    for rows in batches:
        sample.append(rows)
        if not reader.has_bars or reader.row_count >= MAX_SAMPLE_BARS:
            # A partly read file stays open, so its minimum cost limits the number of such files.
            row_cost = max(reader.row_count, MAX_BUFFERED_ROWS // _MAX_OPEN_FILES)
            break
    else:
        row_cost = reader.row_count + _OVERHEAD_ROWS_PER_FILE
    trades = [rows.trades for rows in sample]
    check_value_kind(trades, options.returns)
    if trades and schema.file_symbol and not (reader.has_bars or options.symbol_column):
        check_single_symbol(trades[0])
    # The schema is retained for every file, so it must stay small.
    schema.sample_rows = [] if schema.wide_symbols else schema.sample_rows[:MAJORITY_SAMPLE_SIZE]
    spacing = BarSpacing(trades, schema.bar_length)
    buffered_read = (reader, chain(sample, batches))
    has_bars = reader.has_bars and bool(sample)
    return InspectedFile(path, open_table, schema, buffered_read, spacing, has_bars), row_cost


def _resolve_bar_lengths(files: Sequence[InspectedFile], block_length: int | None) -> None:
    default_lengths = find_default_lengths(file.spacing for file in files if file.has_bars)
    # Prices that are one day apart are daily closes, unless there are other trades or blocks.
    are_snapshots = block_length in (None, DAY) and all(
        file.spacing.is_daily for file in files if not file.has_bars
    )
    for file in files:
        if file.has_bars or are_snapshots:
            with attribute_errors_to(file.path):
                file.bar_length = file.spacing.resolve_length(default_lengths, block_length)
