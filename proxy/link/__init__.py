"""The proxy's end of its links."""
