"""Kafka network I/O. All use of aiokafka's internal modules is in this package."""
