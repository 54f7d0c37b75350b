"""Decides when somebody should look: counts and earlier state in, alerts out. It reads no clock and does no I/O."""
