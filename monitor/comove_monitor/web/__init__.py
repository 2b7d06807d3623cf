"""The HTTP server: the page, the JSON API, the probes and the metrics."""
