"""Estimate the probability of a crash, and raise `CrashPrecursor` when it is high."""
