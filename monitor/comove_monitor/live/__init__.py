"""The long-running service behind `comove watch` and `comove demo`."""
