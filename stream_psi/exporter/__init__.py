"""Serves the live results: Prometheus metrics, the page and its JSON."""
