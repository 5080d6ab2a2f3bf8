"""Compare strategies through the HTTP API, with a simulated annotator, and report the results."""
