"""Alert records, deduplication and delivery."""
