"""What the candidate knows of the cluster's nodes."""
