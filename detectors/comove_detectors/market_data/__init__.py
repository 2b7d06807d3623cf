"""Derive returns, the universe of symbols and rolling matrices from blocks of prices."""
