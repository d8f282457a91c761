"""How a daemon's process starts, leads, keeps time and is removed."""
