"""Kafka clients behind one protocol, with their logins, start offsets and watermarks."""
