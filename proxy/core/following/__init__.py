"""Sends a winning target what its pods use, and what changes in them."""
