"""The implementation of the Python API, which `comove` exports."""
