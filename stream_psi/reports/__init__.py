"""A comparison or a stored period as HTML, CSV, JSON or a terminal table."""
