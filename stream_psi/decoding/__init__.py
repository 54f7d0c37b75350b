"""Turns messages of each format into columns."""
