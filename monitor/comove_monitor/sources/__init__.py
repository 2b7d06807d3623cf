"""Create a live feed or a history from a market's configuration: venue, Kafka, files or state."""
