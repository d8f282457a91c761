"""The candidate's end of its links."""
