"""Numerical algorithms on arrays, shared by the detectors and the batch analysis."""
