"""One module for each command. Expensive imports are lazy, so that `--help` starts quickly."""
