"""Scenarios: what offline and live runs share, and their commands."""
