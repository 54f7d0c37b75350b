"""Declares each Prometheus metric once, and works out from that how many series a config can export."""
