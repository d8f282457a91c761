"""Reading the configuration file, the environment and durations."""
