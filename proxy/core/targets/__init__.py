"""What the proxy knows of its targets and their virtual nodes."""
