"""The state database: counts with their offsets, migrations and history."""
