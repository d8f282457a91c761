"""Turns live clusters into a scenario's first step."""
