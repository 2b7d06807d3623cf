"""A market's windows and portfolio, either live or replayed from its stored blocks."""
