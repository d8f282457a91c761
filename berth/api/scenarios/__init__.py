"""The Scenario kind: its script, its results, and how a live run takes turns."""
