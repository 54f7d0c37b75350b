"""Turns files and data frames into columns."""
