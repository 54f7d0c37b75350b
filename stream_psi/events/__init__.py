"""What a raw value means: columns, paths, times and filters."""
