"""Settings: their models, the YAML that holds them, and overrides from the environment."""
