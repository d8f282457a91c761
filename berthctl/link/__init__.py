"""`berthctl link` and `berthctl unlink`."""
