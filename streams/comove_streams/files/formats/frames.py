"""Tables with typed columns: Parquet, Feather (Arrow IPC) and data frames."""

from collections.abc import Iterator

import polars as pl

from comove_streams.files.tables import (
    PREVIEW_ROWS,
    DtypesByIndex,
    RawTable,
    build_preview,
    get_chunk_row_count,
    select_by_index,
)


def open_frame(frame: pl.LazyFrame) -> RawTable:
    def read_chunks(skip_rows: int, dtypes: DtypesByIndex) -> Iterator[pl.DataFrame]:
        chunk_size = get_chunk_row_count(len(dtypes))
        return iter(select_by_index(frame, dtypes).collect_batches(chunk_size=chunk_size))

    head = frame.head(PREVIEW_ROWS).collect()
    head = head.with_columns(pl.selectors.temporal().exclude(pl.Duration).cast(pl.String))
    return RawTable([head.columns, *build_preview(head)], read_chunks, has_column_names=True)
