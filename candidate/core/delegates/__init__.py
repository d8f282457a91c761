"""From a commit to the delegate's end (steps 6 to 8)."""
