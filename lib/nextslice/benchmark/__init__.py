"""A client of the HTTP API: simulated annotator, metrics, statistics and report."""
