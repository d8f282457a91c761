"""`berthctl status`, `explain` and `doctor`. They change nothing in any cluster."""
