"""Reaches a person's clusters, as kubectl does."""
