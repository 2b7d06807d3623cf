"""File formats. Each module opens one format as a `RawTable`."""
