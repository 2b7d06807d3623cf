"""The page's Plotly figures, rendered on demand in a worker process."""
