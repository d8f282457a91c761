"""Keeps each Target's link, virtual node and status."""
