"""The proxy's part in scenarios."""
