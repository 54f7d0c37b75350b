"""Counts columns into time panes, and sums panes into windows."""
