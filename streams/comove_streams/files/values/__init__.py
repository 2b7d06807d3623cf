"""Parsers for the values of a column: timestamps, prices and symbols."""
