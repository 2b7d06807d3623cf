"""Trades as JSON Lines on standard input."""
