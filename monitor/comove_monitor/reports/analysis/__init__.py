"""The `analyze` report: loading one period, and presenting the results of its analysis."""
