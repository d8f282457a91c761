"""What the proxy and the candidate share. A plugin imports nothing else of Berth."""
