"""Persistence: one SQLite file per state directory."""
