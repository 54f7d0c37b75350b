"""Runs a monitor's windows and alerts over a file of past events."""
