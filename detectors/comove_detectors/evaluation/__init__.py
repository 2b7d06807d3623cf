"""Evaluate crash signals against the index's later values. Only this package looks ahead."""
