"""The configuration: its schema, loading from a TOML file and flags, and derived settings."""
