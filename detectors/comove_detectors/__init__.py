"""Compute readings and alert transitions from blocks of prices, without I/O or a clock."""
