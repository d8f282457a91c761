"""The scheduling framework. The proxy runs it over targets, and the candidate over nodes."""
