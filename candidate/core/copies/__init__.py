"""Keeps copies of the objects that delegates use, for as long as they do."""
