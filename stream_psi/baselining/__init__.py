"""Makes a baseline from each kind of source: a data file, or a monitor's stored history."""
