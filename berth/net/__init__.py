"""Connections, listeners and certificates."""
