"""Conversion between Kafka records and trades."""
