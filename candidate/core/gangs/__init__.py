"""Reserves for all members of a gang, or for none."""
