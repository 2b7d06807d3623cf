"""Schema inference: which columns of a `RawTable` contain the time, symbol and price."""
