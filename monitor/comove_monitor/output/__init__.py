"""Output to the console, to files and to Kafka topics."""
