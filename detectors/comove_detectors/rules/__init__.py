"""The user's alert rules: comparisons of one measure with a threshold on every block."""
