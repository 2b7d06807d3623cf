"""Aggregation of fetched records into blocks, with no network I/O and no clock."""
