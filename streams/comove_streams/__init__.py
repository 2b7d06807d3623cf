"""Aggregate trades from files, venues and Kafka into closed blocks."""
