"""The diagnostics of `comove check`."""
